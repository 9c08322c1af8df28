"""What the build and the readers need from a vocabulary."""

import abc
import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pydantic

from seqmill.columns.casting import TEXT
from seqmill.ragged import Ragged

ExtraIds = Annotated[int, pydantic.Field(ge=0, le=1_000_000)]

NO_TOKEN = "\N{REPLACEMENT CHARACTER}"  # how an id outside the vocabulary decodes
ID_TAG = "\ufdd1\ufdee"  # see `encode_tagged`; Unicode reserves these characters for internal use


class UnencodableRows(Exception):
    """Raised by `encode_batch`. The build treats these rows as bad records."""

    def __init__(self, problems: dict[int, str], remedy: str) -> None:
        super().__init__(problems, remedy)
        self.problems, self.remedy = problems, remedy

    def __str__(self) -> str:
        return f"{next(iter(self.problems.values()))}. {self.remedy}."


def refuse_marked(rows: Ragged, marked: np.ndarray, problem: str, remedy: str) -> None:
    """Raises UnencodableRows for each row in which `marked` is true of some value.

    `{}` in `problem` becomes the position of the row's first such value, counted from 1.
    """
    if marked.any():
        positions = np.flatnonzero(marked)
        bad, first = np.unique(rows.offsets.searchsorted(positions, "right") - 1, return_index=True)
        places = positions[first] - rows.offsets[bad] + 1
        problems = dict(zip(bad.tolist(), map(problem.format, places), strict=True))
        raise UnencodableRows(problems, remedy)


class Vocabulary(abc.ABC):
    """Turns text into ids and back. Making one reads no file, since it may not be trained yet."""

    input_type: ClassVar[pa.DataType] = TEXT

    @functools.cached_property
    def content(self) -> bytes:
        """The model, as the cache keeps it. With `settings`, it decides every id."""
        return b""

    @property
    def settings(self) -> dict[str, Any]:
        """The options that change ids and are not in `content`, as JSON data."""
        return {}

    @property
    def library_versions(self) -> dict[str, str]:
        """Libraries whose next release might give other ids."""
        return {}

    @property
    @abc.abstractmethod
    def vocab_size(self) -> int: ...

    @property
    def pad_id(self) -> int | None:
        return 0

    @property
    def eos_id(self) -> int | None:
        return 1

    @property
    def bos_id(self) -> int | None:
        return None

    @property
    def unk_id(self) -> int | None:
        return None

    @property
    def adds_bos(self) -> bool:
        """Whether the model's own tokenizer starts each text with BOS."""
        return False

    @property
    def tokens_found_in_text(self) -> Mapping[str, int]:
        """The special tokens that `encode_batch` gives their ids wherever a text spells them."""
        return {}

    @property
    def tokens_by_role(self) -> dict[str, str]:
        """Such as `{"eos_token": "</s>"}`, for a chat template."""
        ids = {"bos_token": self.bos_id, "eos_token": self.eos_id, "pad_token": self.pad_id}
        return {role: self.id_to_token(id_) for role, id_ in ids.items() if id_ is not None}

    @property
    def chat_templates(self) -> Mapping[str, str]:
        """The model's own, by name."""
        return {}

    @property
    def named_sentinels(self) -> tuple[int, ...]:
        """The ids of `<extra_id_0>`, `<extra_id_1>` and so on, if the model's file has them."""
        return ()

    def _find_sentinels(self) -> tuple[int, ...]:
        ids = (self.token_to_id(f"<extra_id_{number}>") for number in itertools.count())
        return tuple(itertools.takewhile(lambda id_: id_ is not None, ids))  # type: ignore[arg-type]

    def encode_tagged(self, texts: list[str]) -> Ragged:
        """Like `encode_batch`, but a special token is text unless it follows `ID_TAG`."""
        raise NotImplementedError

    @abc.abstractmethod
    def encode_batch(self, texts: pa.Array) -> Ragged:
        """The int32 ids of each row of an `input_type` array without nulls; no BOS or EOS added."""

    @abc.abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """The text of the ids, up to the first EOS."""

    @abc.abstractmethod
    def id_to_token(self, id_: int) -> str: ...

    @abc.abstractmethod
    def token_to_id(self, token: str) -> int | None:
        """The id of exactly this token, or None."""

    def refresh(self) -> None:  # noqa: B027
        """Forgets a model that has changed since it was read. Each build starts with this."""

    def encode(self, text: str) -> list[int]:
        return self.encode_batch(pa.array([text], self.input_type)).values.tolist()

    def spell(self, ids: Sequence[int]) -> str:
        """The text of all the ids. Unlike `decode`, it shows BOS, EOS and padding, and goes on."""
        special = {self.bos_id, self.eos_id, self.pad_id}
        return "".join(
            "".join(map(self.id_to_token, run)) if is_special else self.decode(list(run))
            for is_special, run in itertools.groupby(np.asarray(ids).tolist(), special.__contains__)
        )

    def _text_ids(self, ids: Sequence[int]) -> list[int]:
        """What `decode` spells out: the ids after any BOS, up to the first EOS or the padding."""
        kept = np.asarray(ids).tolist()
        # BOS goes before EOS is looked for, because some vocabularies have one id for both.
        if kept[:1] == [self.bos_id]:
            del kept[0]
        if self.eos_id in kept:
            return kept[: kept.index(self.eos_id)]
        while kept[-1:] == [self.pad_id]:
            kept.pop()
        return kept

    def __getstate__(self) -> dict[str, Any]:
        # A worker is sent the bytes of the model, not a loaded tokenizer, and reads no file
        # itself. So it tokenizes with exactly the content that the task's fingerprint covers.
        if not dataclasses.is_dataclass(self):
            return vars(self)
        kept = {"content", *(field.name for field in dataclasses.fields(self))}
        return {name: value for name, value in vars(self).items() if name in kept}
