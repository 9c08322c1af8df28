"""Converts Arrow columns to batches of tensors, and back."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from seqmill.columns.batch import ABSENT, Batch, Column, python_values
from seqmill.columns.casting import infer, kind_of
from seqmill.errors import RecordError, SpecError
from seqmill.records.field import Field

LINE = "text"  # the column of an element that is not a dict

_PARSED_TYPES = {"float32": pa.float32(), "string": pa.large_binary(), "bytes": pa.large_binary()}
_UNFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def uniform_groups(batch: Batch) -> Iterator[tuple[np.ndarray, pa.Array, Any]]:
    """Divides the batch into groups of rows whose values have the same types.

    Gives each group's rows, their values as a struct array, and the spec of one element. A dataset
    has one type and no null, so each row is typed by itself and its null fields are left out.
    Otherwise a row's result would depend on which other rows share its batch.
    """
    varying = [each for each in batch.columns.values() if not _is_uniform(each)]
    groups = collections.defaultdict(list)
    for row, types in enumerate(
        zip(*(map(_type_of, python_values(c)) for c in varying), strict=True)
    ):
        groups[types].append(row)
    for rows in map(np.array, groups.values()) if varying else [np.arange(len(batch))]:
        group = batch if len(rows) == len(batch) else batch.take(rows)
        arrays = {name: _fit(group, name) for name in batch.columns}
        array = pa.StructArray.from_arrays(list(arrays.values()), list(arrays))
        yield rows, array, element_spec_of(array)


def element_spec_of(array: pa.Array) -> Any:
    return tf.nest.map_structure(_element_spec, tensors_from(array[:1]))


def parsed_type(field: Field) -> pa.DataType:
    """The type of the field's values when TensorFlow parses them from a tf.Example."""
    return _PARSED_TYPES.get(field.dtype, pa.int64())


def tensors_from(array: pa.Array) -> Any:
    """The array as TFDS would give it, where a list of objects is a dict of lists."""
    if array.null_count:
        raise ValueError("a null among values")
    if pa.types.is_struct(array.type):
        children = zip(array.type.names, array.flatten(), strict=True)
        return {name: tensors_from(each) for name, each in children if not _is_absent(each)}
    match kind_of(array.type):
        case "a list":
            lengths = pc.list_value_length(array).to_numpy().astype(np.int64)
            return tf.nest.map_structure(
                lambda items: tf.RaggedTensor.from_row_lengths(items, lengths, validate=False),
                tensors_from(array.flatten()),
            )
        case "a float":
            return tf.constant(array.to_numpy().astype(np.float32))
        case "an integer" | "a boolean":
            return tf.constant(array.to_numpy(zero_copy_only=False))
    if kind_of(array.type) != "text" and not pa.types.is_null(array.type):
        raise TypeError(array.type)
    return tf.constant(array.cast(pa.large_binary()).to_numpy(zero_copy_only=False), tf.string)


def columns_from(examples: Any) -> dict[str, Column]:
    """Strings stay bytes, which the next step checks if it needs text."""
    named = examples if isinstance(examples, Mapping) else {LINE: examples}
    return {name: array_from(name, value) for name, value in named.items()}


def array_from(name: str, value: Any) -> pa.Array:
    if isinstance(value, Mapping):
        children = [array_from(f"{name}.{key}", each) for key, each in value.items()]
        return pa.StructArray.from_arrays(children, list(value))
    if isinstance(value, tf.Tensor) and value.shape.rank > 1:
        value = tf.RaggedTensor.from_tensor(value)
    if isinstance(value, tf.RaggedTensor):
        offsets = value.row_splits.numpy().astype(np.int64)
        return pa.LargeListArray.from_arrays(offsets, array_from(name, value.values))
    if not isinstance(value, tf.Tensor):
        raise SpecError(
            f"a step on tf.data left a {type(value).__name__} where a column was expected.\n"
            "Return a dict of dense or ragged tensors."
        )
    return pa.array(value.numpy(), pa.large_binary() if value.dtype == tf.string else None)


def _element_spec(batched: Any) -> Any:
    shape = [None] * (batched.shape.rank - 1)
    return (tf.RaggedTensorSpec if len(shape) > 1 else tf.TensorSpec)(shape, batched.dtype)


def _fit(group: Batch, name: str) -> pa.Array:
    try:
        array = infer(group.columns[name])
        if not _is_absent(array):
            tensors_from(array[:1])
    except _UNFIT:
        raise RecordError(
            int(group.files[0]),
            int(group.offsets[0]),
            f"field {name!r} has a value that no tensor can hold, such as a list with a null\n"
            "List the fields that the tf.data step uses under `columns`.",
        ) from None
    return array


def _is_absent(array: pa.Array) -> bool:
    return 0 < len(array) == array.null_count


def _is_uniform(column: Column) -> bool:
    if isinstance(column, list) or column.null_count:
        return False
    if pa.types.is_struct(column.type):
        return all(map(_is_uniform, column.flatten()))
    return kind_of(column.type) != "a list" or _is_uniform(column.flatten())


def _type_of(value: Any) -> Any:
    if isinstance(value, Mapping):
        return tuple((key, _type_of(each)) for key, each in value.items())
    if isinstance(value, list | tuple):
        return frozenset(map(_type_of, value))
    return None if value is ABSENT or value is None else type(value)
