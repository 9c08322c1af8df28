"""A vocabulary for data that is tokenized already."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
from pydantic import NonNegativeInt

from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.ragged import Ragged
from seqmill.vocabularies.base import Vocabulary, refuse_marked


@options
class PassThroughVocabulary(Vocabulary):
    """Takes lists of ids as they are, and checks that each is below `size`."""

    input_type: ClassVar[pa.DataType] = pa.large_list(pa.int64())

    size: Annotated[int, pydantic.Field(gt=0, le=2**31)]
    eos_id: NonNegativeInt | None = None
    _: dataclasses.KW_ONLY
    pad_id: NonNegativeInt | None = 0
    bos_id: NonNegativeInt | None = None
    unk_id: NonNegativeInt | None = None

    def __post_init__(self) -> None:
        for name, id_ in self.settings.items():
            if name != "size" and id_ is not None and id_ >= self.size:
                raise SpecError(f"`{name}` is {id_}, but must be below `size`, {self.size}.")

    @property
    def settings(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def vocab_size(self) -> int:
        return self.size

    def encode_batch(self, texts: pa.Array) -> Ragged:
        rows = Ragged.from_lengths(texts.flatten().to_numpy(), pc.list_value_length(texts))
        refuse_marked(
            rows,
            (rows.values < 0) | (rows.values >= self.size),
            f"item {{}} is not an id from 0 to {self.size - 1}",
            "Correct the ids, or the vocabulary's `size`",
        )
        return Ragged(rows.values.astype(np.int32), rows.offsets)

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(map(str, self._text_ids(ids)))

    def spell(self, ids: Sequence[int]) -> str:
        return " ".join(map(str, ids))

    def id_to_token(self, id_: int) -> str:
        return str(id_)

    def token_to_id(self, token: str) -> int | None:
        return int(token) if token.isdecimal() and int(token) < self.size else None
