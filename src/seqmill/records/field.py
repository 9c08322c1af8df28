"""The types that a tf.Example feature can hold and give back unchanged."""

from typing import Literal, Self, get_args

import msgspec
import pyarrow as pa

from seqmill.columns.casting import TEXT
from seqmill.errors import SpecError

DType = Literal["int32", "int64", "float32", "bool", "string", "bytes"]

_ALIASES = {"int": "int64", "float": "float32", "str": "string"}
_ARROW_TYPES = {"string": TEXT, "bytes": pa.large_binary()}


class Field(msgspec.Struct, frozen=True):
    dtype: DType
    is_list: bool = False
    # The two below arise only in tasks from seqio, and a manifest leaves them out when unset.
    # The sizes after the first of a tensor that is stored flat; None for ragged rows.
    inner: tuple[int | None, ...] | msgspec.UnsetType = msgspec.UNSET
    # The only splits that have the field. The records of others hold a filler that nobody sees.
    splits: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET

    def is_in(self, split: str) -> bool:
        return self.splits is msgspec.UNSET or split in self.splits

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads a type such as `int64` or `list[string]`."""
        item = text.removeprefix("list[").removesuffix("]") if text.startswith("list[") else text
        dtype = _ALIASES.get(item, item)
        if dtype not in get_args(DType):
            raise SpecError(
                f"a TFRecord cannot give back a value of type {text!r}. "
                f"Use one of {', '.join(get_args(DType))}, or a list of one, such as list[int64]."
            )
        return cls(dtype, is_list=item != text)  # type: ignore[arg-type]

    @property
    def arrow_type(self) -> pa.DataType:
        item = _ARROW_TYPES.get(self.dtype) or pa.type_for_alias(self.dtype)
        return pa.large_list(item) if self.is_list else item


def row_lengths_name(name: str) -> str:
    """The field in which seqio keeps the row lengths of a ragged feature."""
    return f"_rl:0:{name}"


IDS = Field("int32", is_list=True)
