"""Gives a task's steps fewer records at a time if they make much more of them."""

from collections.abc import Callable, Iterator

import numpy as np

from seqmill.columns.batch import BATCH_BYTES, Batch, Column
from seqmill.preprocessors import Preprocessor

_TRIAL_BYTES = BATCH_BYTES // 16  # how much is tried while nothing is known about the steps
_MOST_MADE_BYTES = 4 * BATCH_BYTES
_ROW_BYTES = 100  # a row's place, and its share of what later stages keep for each row
_VALUES_SAMPLED = 32

# The most that each task's steps have made of one byte. It outlives a unit, to spare each a trial.
_growth: dict[str, float] = {}


def preprocess_in_portions(
    task: str, records: Batch, steps: Callable[[Batch], Iterator[tuple[Preprocessor, Batch]]]
) -> Iterator[Batch]:
    """What the steps leave of the records. Steps treat rows alone, so portions change no result."""
    start, row_bytes = 0, _estimated_bytes(records) / len(records)
    while start < len(records):
        size = _MOST_MADE_BYTES / _growth[task] if task in _growth else _TRIAL_BYTES
        rows = min(max(int(size / row_bytes), 1), len(records) - start)
        batch = records if rows == len(records) else records.take(np.arange(start, start + rows))
        largest = given = _estimated_bytes(batch)
        for _, made in steps(batch):
            batch, largest = made, max(largest, _estimated_bytes(made))
        _growth[task] = max(_growth.get(task, 1), largest / given)
        start += rows
        if batch:
            yield batch


def _estimated_bytes(batch: Batch) -> float:
    return _ROW_BYTES * len(batch) + sum(map(_column_bytes, batch.columns.values()))


def _column_bytes(column: Column) -> float:
    if not isinstance(column, list):
        return column.nbytes
    sample = column[:: len(column) // _VALUES_SAMPLED + 1]
    sizes = [len(value) if isinstance(value, str | bytes | list) else 8 for value in sample]
    return sum(sizes) * len(column) / max(len(sample), 1)
