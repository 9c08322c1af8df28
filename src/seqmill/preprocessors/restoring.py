"""Undoes what Arrow does to Python values that a `map_batches` function leaves unchanged.

An Arrow array has one type, so it makes `{"a": 1}` beside `{"a": 2.5, "b": "x"}` into
`{"a": 1.0, "b": None}`, and a missing field into a null. That would depend on the batching.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from seqmill.columns.batch import ABSENT, Column, python_values


def restored(
    made: Mapping[str, Column],
    parents: np.ndarray,
    originals: Mapping[str, Column],
    shown: pa.RecordBatch,
) -> dict[str, Column]:
    """The function's columns, with the original of each value that it did not change."""
    result = dict(made)
    for name, original in originals.items():
        if not isinstance(original, list) or not _may_differ(original, shown[name]):
            continue
        before, given = [original[row] for row in parents.tolist()], shown[name].take(parents)
        # Whole columns are compared first, which is quick and also finds a renamed one.
        same = [
            new
            for new, column in made.items()
            if (new == name or new not in originals) and _is_equal(column, given)
        ]
        result |= dict.fromkeys(same, before)
        if name in made and name not in same:
            result[name] = list(map(_value, before, given.to_pylist(), python_values(made[name])))
    return result


def _may_differ(original: list[Any], shown: pa.Array) -> bool:
    return pa.types.is_nested(shown.type) or bool(
        shown.null_count and any(v is ABSENT for v in original)
    )


def _is_equal(column: Column, given: pa.Array) -> bool:
    return isinstance(column, pa.Array) and column.equals(given)


def _value(original: Any, given: Any, new: Any) -> Any:
    if type(original) is type(given) is type(new) is dict:
        values = {
            key: _value(original.get(key, ABSENT), given[key], each) if key in given else each
            for key, each in new.items()
        }
        return {key: each for key, each in values.items() if each is not ABSENT}
    if type(original) is type(given) is type(new) is list and len(new) == len(given):
        return list(map(_value, original, given, new))
    # The type counts, since a function that makes 1.0 of 1 means it.
    return original if type(new) is type(given) and new == given else new
