"""The texts by which examples are compared."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import ABSENT, Batch, Column, python_values
from seqmill.columns.casting import TEXT
from seqmill.spec.task import Task

_BETWEEN_ITEMS = "\N{INFORMATION SEPARATOR TWO}"


def texts_of(task: Task, batch: Batch, features: Sequence[str] = ()) -> list[pa.Array]:
    """One text for each column behind these features, or behind all, by the features' names."""
    names = sorted(features or task.stored_features)
    columns = [column for name in names for column in task.stored_features[name].columns(name)]
    return [_as_text(batch.column(column)) for column in columns]


def joined(texts: Sequence[pa.Array]) -> pa.Array:
    if len(texts) == 1:
        return texts[0]
    return pc.binary_join_element_wise(*texts, pa.scalar("\n", TEXT))


def _as_text(column: Column) -> pa.Array:
    """Ready ids and conversations are written out, so that they compare as text does."""
    if not isinstance(column, list):
        if pa.types.is_large_list(column.type) and pa.types.is_integer(column.type.value_type):
            column = pc.binary_join(column.cast(pa.large_list(TEXT)), pa.scalar(" ", TEXT))
        if column.type == TEXT:
            return column.fill_null("") if column.null_count else column
    written = (_written_out(each).encode(errors="replace") for each in python_values(column))
    return pa.array(list(written), TEXT)


def _written_out(value: Any) -> str:
    if isinstance(value, Mapping):
        keys = sorted((key for key in value if value[key] is not None), key=str)
        value = [f"{key}: {_written_out(value[key])}" for key in keys]
    elif hasattr(value, "tolist"):  # an array, whose `str` would leave items out
        value = value.tolist()
    if isinstance(value, list | tuple):
        return _BETWEEN_ITEMS.join(map(_written_out, value))
    return "" if value is None or value is ABSENT else str(value)
