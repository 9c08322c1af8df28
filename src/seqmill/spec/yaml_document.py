"""Reads YAML as people mean it: `no` is a language, `1e6` a number, a repeated key a mistake."""

import dataclasses
import re
from typing import Any

import yaml

from seqmill.errors import SpecError

_BOOLEAN, _FLOAT, _MERGE, _DATE = (
    f"tag:yaml.org,2002:{name}" for name in ("bool", "float", "merge", "timestamp")
)

MOST_VALUES = 2_000_000
MOST_LEVELS = 100


class Entries(dict[str, Any]):
    """A mapping that knows the line of each key."""

    lines: dict[Any, int]


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    pass


def _construct_entries(loader: _Loader, node: yaml.MappingNode) -> Entries:
    lines: dict[Any, int] = {}
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            if key.value in lines:
                problem = f"{key.value!r} is given twice, first on line {lines[key.value]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[key.value] = key.start_mark.line + 1
    entries = Entries(loader.construct_mapping(node, deep=True))
    entries.lines = lines
    return entries


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag not in (_BOOLEAN, _DATE)]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver(_BOOLEAN, re.compile(r"^(?:[Tt]rue|[Ff]alse|TRUE|FALSE)$"), "tTfF")
_Loader.add_implicit_resolver(_FLOAT, re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")
_Loader.add_constructor("tag:yaml.org,2002:map", _construct_entries)


@dataclasses.dataclass
class _Extent:
    """How large a value is once its aliases are written out."""

    values: int = 1
    levels: int = 1


def _check_extent(content: bytes, path: str) -> None:
    """Measures the document without building it: a few aliases can stand for billions of values."""
    anchored: dict[str, _Extent] = {}
    unclosed = [_Extent()]
    for event in yaml.parse(content, _Loader):
        extent, problem = _Extent(), None
        if isinstance(event, yaml.AliasEvent):
            extent = anchored.get(event.anchor or "", extent)
            if any(extent is each for each in unclosed):
                problem = f"the alias *{event.anchor} stands inside its own anchor. Remove it."
        elif isinstance(event, yaml.CollectionEndEvent):
            extent = unclosed.pop()
        elif isinstance(event, yaml.NodeEvent) and event.anchor:
            anchored[event.anchor] = extent
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append(extent)
        else:
            unclosed[-1].values += extent.values
            unclosed[-1].levels = max(unclosed[-1].levels, extent.levels + 1)
        if unclosed[-1].values > MOST_VALUES:
            problem = (
                f"with its aliases written out, the spec has more than {MOST_VALUES:,} values, "
                "which is the limit. Nest fewer aliases."
            )
        elif len(unclosed) - 1 + extent.levels > MOST_LEVELS:
            problem = f"values are nested over {MOST_LEVELS} deep, which is the limit. Nest less."
        if problem:
            assert event.start_mark
            raise SpecError(f"{path} line {event.start_mark.line + 1}: {problem}")


def parse_yaml(content: bytes, path: str) -> Any:
    try:
        _check_extent(content, path)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SpecError(
            f"{path}{line}: {error.problem}\nFix the YAML. Indent with spaces, not tabs. "
            "Text that starts with * or {, or that holds a colon, needs quotes."
        ) from None
    except ValueError as error:
        raise SpecError(f"{path}: {error}\nPut that value in quotes.") from None
    except yaml.YAMLError as error:
        raise SpecError(f"{path}: {error}\nSave the file as UTF-8.") from None
