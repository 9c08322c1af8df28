"""Lays the examples of a window out in rows of a fixed width."""

import dataclasses
import functools
from typing import Self

import numpy as np

from seqmill.ragged import Ragged, offsets_of


@dataclasses.dataclass(frozen=True)
class RowGrid:
    """Which examples share each row. All the features of a window are placed by one grid."""

    order: np.ndarray  # the numbers of the examples: those of the first row, then the second...
    counts: np.ndarray  # how many examples each row holds

    @classmethod
    def one_per_row(cls, examples: int) -> Self:
        return cls(np.arange(examples), np.ones(examples, np.int64))

    @classmethod
    def from_rows(cls, examples: np.ndarray, rows: np.ndarray) -> Self:
        """Puts each example in its row, where it keeps the order of the window."""
        return cls(examples[np.argsort(rows, kind="stable")], np.bincount(rows))


class Rows:
    """One feature, placed in the rows of a grid. Every array is int32, of shape [rows, width].

    A row is a series of runs: one for each of its examples, then one of padding.
    """

    def __init__(self, grid: RowGrid, ids: Ragged, width: int, pad_id: int = 0) -> None:
        self._grid, self._pad_id = grid, pad_id
        self._ids = ids.take(grid.order)
        self._shape = (len(grid.counts), width)
        self._row_offsets = offsets_of(grid.counts)
        self._is_example = np.ones(len(grid.order) + len(grid.counts), bool)
        self._is_example[offsets_of(grid.counts + 1)[1:] - 1] = False
        self._runs = np.empty(len(self._is_example), np.int64)
        self._runs[self._is_example] = self._ids.lengths
        self._runs[~self._is_example] = width - np.diff(self._ids.offsets[self._row_offsets])

    @functools.cached_property
    def tokens(self) -> np.ndarray:
        tokens = np.full(self._shape, self._pad_id, np.int32)
        tokens.ravel()[np.repeat(self._is_example, self._runs)] = self._ids.values
        return tokens

    def weights(self) -> np.ndarray:
        """1 on every token of an example, whatever its id, and 0 on padding."""
        return self._over_runs(self._is_example)

    def segment_ids(self) -> np.ndarray:
        """The number of each token's example in its row, from 1; 0 on padding."""
        row_starts = np.repeat(self._row_offsets[:-1], self._grid.counts)
        return self._over_examples(np.arange(1, len(row_starts) + 1) - row_starts)

    def positions(self) -> np.ndarray:
        """The position of each token in its example, from 0; 0 on padding."""
        width = self._shape[1]
        positions = self._over_runs(-(self._starts % width))
        positions += np.arange(width, dtype=np.int32)
        positions *= self.weights()
        return positions

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Each example's value on all of its tokens, and 0 on padding."""
        return self._over_examples(values[self._grid.order])

    def shifted(self, first_id: int, *, each_segment: bool) -> np.ndarray:
        """The tokens moved right by one, with `first_id` at the start of each row or segment."""
        shifted = np.roll(self.tokens, 1)
        shifted[:, 0] = first_id
        if each_segment:
            # As in seqio, the padding counts as a segment.
            shifted.ravel()[self._starts[self._runs > 0]] = first_id
        return shifted

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return offsets_of(self._runs)[:-1]

    def _over_examples(self, values: np.ndarray) -> np.ndarray:
        of_runs = np.zeros(len(self._runs), np.int32)
        of_runs[self._is_example] = values
        return self._over_runs(of_runs)

    def _over_runs(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values.astype(np.int32, copy=False), self._runs).reshape(self._shape)
