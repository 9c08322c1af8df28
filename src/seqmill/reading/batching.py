"""Turns rows into what an iterator yields: single examples, or batches of one size."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from seqmill.columns.examples import TASK_COLUMN, Column, Examples
from seqmill.columns.tokens import MASK_SUFFIX
from seqmill.converters.base import pad_id
from seqmill.errors import SpecError
from seqmill.ragged import Ragged
from seqmill.reading.plan import Plan

Item = dict[str, Any]

LENGTH_SUFFIX = "_length"


def single_examples(rows: Examples) -> Iterator[Item]:
    names = list(rows.columns)
    for values in zip(*map(_values, rows.columns.values()), strict=True):
        yield dict(zip(names, values, strict=True))


def _values(column: Column) -> Iterator[Any]:
    if not isinstance(column, Ragged):
        return iter(column)
    offsets = column.offsets.tolist()
    return map(column.values.__getitem__, map(slice, offsets, offsets[1:]))


class Batcher:
    def __init__(self, plan: Plan, size: int) -> None:
        self._size, self._lengths = size, plan.settings.lengths
        self._converter = converter = plan.settings.feature_converter
        self._fills = {name: pad_id(feature) for name, feature in plan.features.items()}
        self._fills |= converter.padding_values(plan.features) if converter else {}
        self._fills |= {TASK_COLUMN: -1} if plan.settings.task_ids else {}
        self._masks = {name + MASK_SUFFIX: name for name in plan.masked}
        self._no_rows = plan.convert(plan.sample)

    def batch(self, parts: Sequence[Examples]) -> Item:
        """The rows, and after them as many empty ones as complete a batch."""
        batch, columns = {}, Examples.concatenate(parts or [self._no_rows]).columns
        for name, column in columns.items():
            values = column.values if isinstance(column, Ragged) else column
            fill: Any = "" if values.dtype == object else self._fills.get(name, 0)
            if isinstance(column, Ragged):
                if name + LENGTH_SUFFIX in columns:
                    raise SpecError(
                        f"a batch holds the lengths of {name!r} as {name + LENGTH_SUFFIX!r}, and "
                        "a column has that name. Rename it, or read without `batch_size`."
                    )
                width = self._lengths.get(self._masks.get(name, name))
                width = width or int(column.lengths.max(initial=0))
                batch[name] = self._completed(column.padded(width, fill), fill)
                if name not in self._masks:
                    lengths = column.lengths.astype(np.int32)
                    batch[name + LENGTH_SUFFIX] = self._completed(lengths, 0)
            else:
                batch[name] = self._completed(column, fill)
        return self._converter.finish_batch(batch) if self._converter else batch

    def _completed(self, rows: np.ndarray, fill: Any) -> np.ndarray:
        if len(rows) == self._size:
            return rows
        padding = np.full((self._size - len(rows), *rows.shape[1:]), fill, rows.dtype)
        return np.concatenate([rows, padding])
