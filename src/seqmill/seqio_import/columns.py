"""How the features of a dataset's elements are stored: in the form that seqio's own job writes."""

from collections.abc import Mapping
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from seqmill.errors import SpecError
from seqmill.records.field import Field, row_lengths_name

_DTYPES: dict[Any, Any] = {each: each.name for each in (tf.int32, tf.int64, tf.float32, tf.bool)}
_DTYPES[tf.string] = "bytes"


def fields_of(element_spec: Any, only_in: Mapping[str, tuple[str, ...]]) -> dict[str, Field]:
    """`only_in` gives the splits of each feature that some split lacks."""
    if not isinstance(element_spec, Mapping):
        raise SpecError("its examples are not dicts of features. Add a step that makes them so.")
    fields = {}
    for name, spec in element_spec.items():
        splits = only_in.get(name, msgspec.UNSET)
        fields[name] = msgspec.structs.replace(_field_of(name, spec), splits=splits)
        if None in (fields[name].inner or ()):
            fields[row_lengths_name(name)] = Field("int64", is_list=True, splits=())
    return fields


def _field_of(name: str, spec: Any) -> Field:
    is_tensor = isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec)
    if is_tensor and spec.dtype in _DTYPES and spec.shape.rank is not None:
        inner = tuple(spec.shape[1:])
        if 0 not in inner and None not in inner[1:]:
            return Field(_DTYPES[spec.dtype], spec.shape.rank > 0, inner or msgspec.UNSET)
    found = "a dict" if isinstance(spec, Mapping) else repr(spec).replace(", name=None", "")
    raise SpecError(
        f"feature {name!r} is {found}, and a cache holds tensors of int32, int64, float32, bool "
        "and string, whose sizes after the second are known.\nDrop, flatten or "
        "cast it before the cache (tf.ensure_shape gives it a shape), or leave the task out with "
        "--only."
    )


def spelt(field: Field) -> str:
    return f"list[{field.dtype}]" if field.is_list else field.dtype


def flattened(columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Each list of lists as one list, with a further column for the lengths of its rows."""
    flat: dict[str, pa.Array] = {}
    for name, column in columns.items():
        while _is_list(column) and _is_list(rows := column.values):
            lengths = pa.LargeListArray.from_arrays(column.offsets, pc.list_value_length(rows))
            flat.setdefault(row_lengths_name(name), lengths)
            column = pa.LargeListArray.from_arrays(rows.offsets.take(column.offsets), rows.values)
        flat[name] = column
    return flat


def unflattened(example: Mapping[str, Any], fields: Mapping[str, Field]) -> dict[str, Any]:
    """One stored example's tensors, in the shapes that they had before the cache."""
    shaped = dict(example)
    for name, field in fields.items():
        sizes = [size for size in field.inner or () if size]
        shaped[name] = tf.reshape(example[name], [-1, *sizes])
        if None in (field.inner or ()):
            lengths = shaped.pop(row_lengths_name(name))
            shaped[name] = tf.RaggedTensor.from_row_lengths(shaped[name], lengths)
    return shaped


def _is_list(column: pa.Array) -> bool:
    return pa.types.is_large_list(column.type)
