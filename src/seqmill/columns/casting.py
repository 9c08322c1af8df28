"""Gives a column an Arrow type without changing any value, however the rows are batched."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import ABSENT, Column

TEXT = pa.large_string()

_MISFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def convert(column: Column, target: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    """The column as `target`, and a mask of the rows that do not fit, which become null."""
    try:
        return _cast(infer(column), target), np.zeros(len(column), bool)
    except _MISFIT:
        if len(column) <= 1:
            return pa.nulls(len(column), target), np.ones(len(column), bool)
    middle = len(column) // 2
    arrays, misfits = zip(
        convert(column[:middle], target), convert(column[middle:], target), strict=True
    )
    return pa.concat_arrays(arrays), np.concatenate(misfits)


def infer(column: Column) -> pa.Array:
    """The column in the type that Arrow finds for it. Raises if its values have none in common."""
    if isinstance(column, list):
        values = [None if value is ABSENT else value for value in column]
        column = pa.array(values)
        if "double" in str(column.type) and any(map(_holds_boolean, values)):
            raise TypeError("booleans among floats")  # which Arrow takes for 0.0 and 1.0
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _holds_boolean(value: object) -> bool:
    return any(map(_holds_boolean, value)) if isinstance(value, list) else isinstance(value, bool)


def kind_of(type_: pa.DataType) -> str:
    """What a user would call values of this type."""
    if pa.types.is_integer(type_):
        return "an integer"
    if pa.types.is_floating(type_):
        return "a float"
    if pa.types.is_boolean(type_):
        return "a boolean"
    if "list<" in str(type_).partition(":")[0]:
        return "a list"
    return "text" if str(type_).removeprefix("large_").startswith(("string", "binary")) else "other"


# Arrow casts more than this, but not faithfully: 1.10 would become "1.1", and 7 true.
_FAITHFUL_FROM = {
    "text": {"text", "an integer"},
    "an integer": {"an integer", "a float", "text"},
    "a float": {"a float", "an integer", "text"},
    "a boolean": {"a boolean", "text"},
    "a list": {"a list"},
}


def _cast(array: pa.Array, target: pa.DataType) -> pa.Array:
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    kind = kind_of(target)
    if kind_of(array.type) not in _FAITHFUL_FROM[kind]:
        raise TypeError
    if kind == "a list":
        items = _cast(array.flatten(), target.value_type)
        if items.null_count:
            raise ValueError
        lengths = pc.list_value_length(array).fill_null(0).cast(pa.int64())
        offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
        return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null())
    if kind != "text" and kind_of(array.type) == "text":
        array = pc.utf8_trim_whitespace(array.cast(TEXT))  # as in a table typed as `1, 2`
    if kind == "a float":
        wide = array.cast(pa.float64(), safe=False)
        narrow = wide.cast(target)
        if not pc.is_inf(narrow).equals(pc.is_inf(wide)):
            raise OverflowError
        return narrow
    if kind == "an integer" and kind_of(array.type) == "text":
        # Arrow would take 0xFFFFFFFF for -1, and refuse the 3.0 that pandas writes.
        if not pc.all(pc.match_substring_regex(array, r"^-?\d+(\.0*)?$")).as_py():
            raise ValueError
        array = pc.replace_substring_regex(array, r"\.0*$", "")
    return array.cast(target)
