"""Describes the features of foreign tf.Example records, and makes columns of them."""

import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pydantic

from seqmill.columns.casting import convert
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.records.field import Field
from seqmill.sources.wire import KINDS, ParsedExamples

_LISTS = {
    "string": "bytes_list",
    "bytes": "bytes_list",
    "float32": "float_list",
    "int32": "int64_list",
    "int64": "int64_list",
}


@options
class ExampleFeature:
    """A type such as `string` or `list[int64]`. A list without a `length` may be absent."""

    type: str
    length: pydantic.NonNegativeInt | None = None
    default: Any = None

    def __post_init__(self) -> None:
        if self.field.dtype not in _LISTS:
            raise SpecError(f"a tf.Example has no {self.type}. Use one of {', '.join(_LISTS)}.")
        if self.length is not None and not self.field.is_list:
            raise SpecError(f"`length` needs a list, such as list[{self.type}].")
        if convert([self.default], self.field.arrow_type)[1].any():
            raise SpecError(f"the `default` is not of type {self.type}.")

    @functools.cached_property
    def field(self) -> Field:
        return Field.parse(self.type)

    def read(self, examples: ParsedExamples, key: str) -> tuple[pa.Array, dict[int, str]]:
        """The key's column, null where it is absent without a default; and the problems by row."""
        kind = _LISTS[self.field.dtype]
        lists, kinds = examples.lists(key, kind)
        lengths = np.diff(lists.offsets.to_numpy())
        length = self.length if self.field.is_list else 1
        is_given = kinds == KINDS.index(kind)
        problems = {
            row: f"key {key!r} holds a {KINDS[kinds[row]]}, but is described as {self.type}."
            for row in np.flatnonzero(~is_given & (kinds > 0)).tolist()
        }
        if length is not None:
            for row in np.flatnonzero(is_given & (lengths != length)).tolist():
                problems[row] = f"key {key!r} holds {lengths[row]} values instead of {length}."
            is_given &= lengths == length

        values, positions = lists, np.arange(len(lists))
        if not self.field.is_list:
            values, positions = lists.values, lists.offsets.to_numpy()[:-1]
        if is_given.all():
            return values, problems
        default = [] if length is None and self.default is None else self.default
        filled = pa.concat_arrays([values, convert([default], values.type)[0]])
        return filled.take(np.where(is_given, positions, len(values))), problems


def _plain_form(description: Any) -> Any:
    """Takes a type's name, a mapping, or one of `tf.io`'s feature classes."""
    if isinstance(description, str):
        return ExampleFeature(description)
    if isinstance(description, Mapping):
        return ExampleFeature(**description)
    kind = type(description).__name__
    if kind in ("VarLenFeature", "FixedLenSequenceFeature"):
        return ExampleFeature(f"list[{description.dtype.name}]")
    if kind != "FixedLenFeature":
        return description
    dtype, shape, default = description.dtype.name, description.shape, description.default_value
    if default is not None:
        items = np.asarray(default, object).ravel().tolist()
        items = [item.decode() if isinstance(item, bytes) else item for item in items]
        default = items if len(shape) else items[0]
    if not len(shape):
        return ExampleFeature(dtype, default=default)
    return ExampleFeature(f"list[{dtype}]", math.prod(shape), default)


Described = Annotated[
    pydantic.InstanceOf[ExampleFeature],
    pydantic.BeforeValidator(_plain_form, json_schema_input_type=str | ExampleFeature),
]
