"""Renders a chat template as transformers does. It may be a stranger's, so it is sandboxed."""

import datetime
import json
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox
import jinja2.utils
from jinja2 import nodes

from seqmill.errors import SpecError
from seqmill.vocabularies.chat.messages import BadConversation, Message

Span = tuple[int, int]  # where a stretch of the rendered text starts and stops

_ON_GENERATION = "on_generation"


class _GenerationMarks(jinja2.ext.Extension):
    """`{% generation %}` and `{% endgeneration %}` enclose what the assistant says."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        call = nodes.Call(nodes.Name(_ON_GENERATION, "load"), [], [], None, None)
        return nodes.CallBlock(call, [], [], body).set_lineno(line)


class _Namespace(jinja2.utils.Namespace):
    """Holds no private names, through which a template could pose as one of Python's protocols."""

    def __init__(self, /, *args: Any, **values: Any) -> None:
        super().__init__()
        for name, value in dict(*args, **values).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise jinja2.sandbox.SecurityError(f"a namespace cannot hold {name!r}")
        super().__setitem__(name, value)


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    """Jinja's own filter escapes HTML and sorts keys."""
    allowed = {name: options[name] for name in ("separators", "sort_keys") if name in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **allowed)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


_ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationMarks, jinja2.ext.loopcontrols]
)
_ENVIRONMENT.filters["tojson"] = _to_json
_ENVIRONMENT.globals.update(
    raise_exception=_raise,
    strftime_now=lambda format: datetime.datetime.now().strftime(format),
    namespace=_Namespace,
    # As a function, since the class would offer its methods that change a dict.
    dict=lambda *args, **values: dict(*args, **values),
)


class Template:
    def __init__(self, source: str, variables: Mapping[str, Any]) -> None:
        try:
            tree = _ENVIRONMENT.parse(source)
            self.has_marks = any(each.name == _ON_GENERATION for each in tree.find_all(nodes.Name))
            self._compiled = _ENVIRONMENT.from_string(tree)
            # Each rendering copies these, and Jinja's own chain of mappings is slow to copy.
            self._compiled.globals = dict(self._compiled.globals)
        except jinja2.TemplateSyntaxError as error:
            raise SpecError(
                f"the chat template is not valid Jinja: line {error.lineno}: {error.message}"
            ) from None
        self.shows_tool_calls = "tool_calls" in source
        self._variables = {"documents": None, **variables}

    def render(self, messages: list[Message], tools: Any, *, to_be_answered: bool = False) -> str:
        return self.render_marked(messages, tools, to_be_answered=to_be_answered)[0]

    def render_marked(
        self, messages: list[Message], tools: Any, *, to_be_answered: bool = False
    ) -> tuple[str, list[Span]]:
        """The text, and the stretches of it that are between generation marks."""
        pieces: list[str] = []
        generated: list[tuple[int, str]] = []

        def on_generation(caller: Callable[[], str]) -> str:
            generated.append((len(pieces), caller()))
            return generated[-1][1]

        given = {"messages": messages, "tools": tools, "add_generation_prompt": to_be_answered}
        try:
            for piece in self._compiled.generate(
                {**self._variables, **given, _ON_GENERATION: on_generation}
            ):
                pieces.append(piece)
        except Exception as error:  # a template can provoke any of Python's errors
            raise BadConversation(f"the chat template refuses it ({error})") from None
        text, spans = "".join(pieces), [(0, 0)]
        for pieces_before, answer in generated:
            # Inside a macro, output is held back, so the answer may come later than this.
            earliest = max(sum(map(len, pieces[:pieces_before])), spans[-1][1])
            if (start := text.find(answer, earliest)) < 0:
                raise BadConversation("the chat template changes what its generation marks enclose")
            spans.append((start, start + len(answer)))
        return text, spans[1:]
