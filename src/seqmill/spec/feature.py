"""An output feature: which columns it is made from, and how they become ids."""

import dataclasses
import string
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic
from pydantic import InstanceOf

from seqmill import storage
from seqmill.columns.casting import TEXT
from seqmill.errors import SpecError
from seqmill.options import Location, options
from seqmill.vocabularies import HuggingFaceVocabulary, Vocabulary
from seqmill.vocabularies.special_tokens import Meaning

if TYPE_CHECKING:
    from seqmill.vocabularies.chat.encoding import ChatEncoder

_NEEDS = {
    "chat_template": "chat",
    "chat_variables": "chat",
    "tools": "chat",
    "completion": "prompt",
}
_EXCLUDE_EACH_OTHER = [
    ("chat", "loss_mask", "labels"),
    ("prompt", "loss_mask", "labels"),
    ("chat", "completion"),
    ("chat", "prefix_token"),
]


def _template_text(value: Any) -> Any:
    """A chat template is given as Jinja, or as the path of a file that holds it."""
    if value is None or (isinstance(value, str) and ("{{" in value or "{%" in value)):
        return value
    path = Location.of(value)
    if storage.stat(path) is None:
        raise ValueError(f"it is not Jinja, and there is no file {path}")
    return storage.read(path).decode("utf-8-sig")


@options
class Feature:
    """A column that is tokenized. It has the feature's name, unless an option names others."""

    vocabulary: InstanceOf[Vocabulary]
    add_eos: bool = True
    required: bool = True
    _: dataclasses.KW_ONLY
    add_bos: bool | None = None  # by default, as the model's own tokenizer does
    store_eos: bool = False  # for consumers that read the TFRecords directly
    prefix_token: str | None = None  # one token put before the ids, such as "2<{tgt_lang}>"
    special_tokens: Meaning | None = None  # what the data means where it spells one
    # Each of the next options names a column, and gives the feature a loss mask.
    chat: str | None = None  # messages
    prompt: str | None = None  # what comes first and is not trained on
    completion: str | None = None  # what follows the prompt
    loss_mask: str | None = None  # 1 for each id that is trained on, and 0 for the others
    labels: str | None = None  # the ids again, with -100 for those that are not trained on
    tools: str | None = None  # the column with the tools that a chat may call
    chat_template: Annotated[str | None, pydantic.BeforeValidator(_template_text)] = None
    chat_variables: dict[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.add_bos is None and type(self.vocabulary).adds_bos is Vocabulary.adds_bos:
            object.__setattr__(self, "add_bos", False)  # no file needs to be read to know that
        if self.store_eos and not self.add_eos:
            raise SpecError("`store_eos: true` contradicts `add_eos: false`. Remove one.")
        try:
            (self.prefix_token or "").format_map(dict.fromkeys(self.prefix_columns, ""))
        except (ValueError, LookupError, AttributeError) as error:
            raise SpecError(
                f"prefix_token: {error}. Write {{column}}, or {{{{ for a brace."
            ) from None
        for option, needed in _NEEDS.items():
            if getattr(self, option) and not getattr(self, needed):
                raise SpecError(f"`{option}` needs `{needed}`, which names a column. Add it.")
        for group in _EXCLUDE_EACH_OTHER:
            if len(given := [option for option in group if getattr(self, option)]) > 1:
                raise SpecError(f"`{given[0]}` cannot be combined with `{given[1]}`. Remove one.")
        if self.mask_kind and not self.required:
            raise SpecError("a feature with a loss mask cannot be optional. Remove `required`.")
        if (self.chat or self.special_tokens) and self.vocabulary.input_type != TEXT:
            option = "chat" if self.chat else "special_tokens"
            raise SpecError(f"`{option}` is for text, and this vocabulary takes ready ids.")

    @property
    def adds_bos(self) -> bool:
        if self.add_bos is None:
            return not self.chat and self.vocabulary.adds_bos  # a chat template writes its own
        return self.add_bos

    @property
    def adds_eos(self) -> bool:
        return self.add_eos and not self.chat

    @property
    def mask_kind(self) -> Literal["tokens", "turns"] | None:
        """What the loss mask consists of, or None if the feature has none."""
        if self.chat:
            return "turns"
        return "tokens" if self.prompt or self.loss_mask or self.labels else None

    @property
    def prefix_columns(self) -> tuple[str, ...]:
        parts = string.Formatter().parse(self.prefix_token or "")
        return tuple(name for _, name, _, _ in parts if name)

    def columns(self, name: str) -> list[str]:
        """The columns that a feature of this name is made from, its main one first."""
        others = [self.prompt, self.loss_mask, self.labels, self.tools]
        return [self.chat or self.completion or name, *filter(None, others)]

    def note(self) -> str | None:
        """Which special tokens were chosen, where the spec leaves that to a model's files."""
        if not isinstance(vocabulary := self.vocabulary, HuggingFaceVocabulary):
            return None
        roles = [("BOS", vocabulary.bos_id), ("EOS", vocabulary.eos_id), ("pad", vocabulary.pad_id)]
        tokens = ", ".join(
            f"no {role}" if id_ is None else f"{role} {vocabulary.id_to_token(id_)} ({id_})"
            for role, id_ in roles
        )
        added = " and ".join(["BOS"] * self.adds_bos + ["EOS"] * self.adds_eos)
        if not added:
            return f"{tokens}; {'the chat template places them' if self.chat else 'none is added'}"
        return f"{tokens}; each example gets {added}"

    def chat_settings(self) -> dict[str, Any]:
        """The templates and variables that decide how a chat is rendered."""
        own = self.chat_template
        offered = {"default": own} if own else self.vocabulary.chat_templates
        if "default" not in offered:
            raise SpecError(
                "`chat` needs a chat template, and the vocabulary has none.\nGive the folder or "
                "repository of an instruction-tuned model as its `path`, or set `chat_template`."
            )
        return {
            "templates": {
                name: offered[name] for name in ("default", "tool_use") if name in offered
            },
            "variables": self.vocabulary.tokens_by_role | self.chat_variables,
        }

    def chat_encoder(self) -> "ChatEncoder":
        """Raises SpecError if the template is broken, or no loss mask can be worked out for it."""
        from seqmill.vocabularies.chat.encoding import ChatEncoder

        return ChatEncoder(self.vocabulary, meaning=self.special_tokens, **self.chat_settings())
