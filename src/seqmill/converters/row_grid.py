"""Lays the examples of a window out in rows of a fixed width."""

import dataclasses
import functools
from typing import Self

import numpy as np

from seqmill.columns.tokens import Tokens
from seqmill.ragged import offsets_of, ranges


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


@dataclasses.dataclass(frozen=True)
class Segments:
    """One feature of a window's examples, cut into the parts that a model must keep apart."""

    ids: Tokens  # a row for each segment
    counts: np.ndarray  # how many segments each example has

    @classmethod
    def of_examples(cls, ids: Tokens) -> Self:
        return cls(dataclasses.replace(ids, starts=None), np.ones(len(ids), np.int64))

    @classmethod
    def of_documents(cls, ids: Tokens) -> Self:
        return cls(*ids.documents())

    @property
    def example_lengths(self) -> np.ndarray:
        if len(self.ids) == len(self.counts):
            return self.ids.lengths
        return np.diff(self.ids.offsets[offsets_of(self.counts)])


class Rows:
    """One feature, placed in the rows of a grid. Every array is int32, of shape [rows, width].

    A row is a series of runs: one for each of its segments, then one of padding.
    """

    def __init__(self, grid: RowGrid, segments: Segments, width: int, pad_id: int = 0) -> None:
        self._pad_id, self._shape = pad_id, (len(grid.counts), width)
        # For each placed segment, its number in `segments` and the number of its example.
        self._order = self._examples = grid.order
        self._row_offsets = offsets_of(grid.counts)  # the first segment of each row
        if len(segments.ids) > len(segments.counts):
            counts = segments.counts[grid.order]
            self._order = ranges(offsets_of(segments.counts)[grid.order], counts)
            self._examples = np.repeat(grid.order, counts)
            self._row_offsets = offsets_of(counts)[self._row_offsets]
        is_in_order = np.array_equal(self._order, np.arange(len(segments.ids)))
        self._ids = segments.ids if is_in_order else segments.ids.take(self._order)
        self._is_segment = np.ones(len(self._order) + len(grid.counts), bool)
        self._is_segment[self._row_offsets[1:] + np.arange(len(grid.counts))] = False
        self._runs = np.empty(len(self._is_segment), np.int64)
        self._runs[self._is_segment] = self._ids.lengths
        self._runs[~self._is_segment] = width - np.diff(self._ids.offsets[self._row_offsets])

    @functools.cached_property
    def tokens(self) -> np.ndarray:
        return self._placed(self._ids.values, self._pad_id)

    def filled(self) -> np.ndarray:
        """1 on every token of a segment, whatever its id, and 0 on padding."""
        return self._over_runs(self._is_segment)

    def weights(self) -> np.ndarray:
        """1 on every token that is trained on."""
        return self.filled() if self._ids.mask is None else self._placed(self._ids.mask, 0)

    def segment_ids(self) -> np.ndarray:
        """The number of each token's segment in its row, from 1; 0 on padding."""
        row_starts = np.repeat(self._row_offsets[:-1], np.diff(self._row_offsets))
        return self._over_segments(np.arange(1, len(row_starts) + 1) - row_starts)

    def positions(self) -> np.ndarray:
        """The position of each token in its segment, from 0; 0 on padding."""
        width = self._shape[1]
        positions = self._over_runs(-(self._starts % width))
        positions += np.arange(width, dtype=np.int32)
        positions *= self.filled()
        return positions

    def spread(self, values: np.ndarray, padding: int = 0) -> np.ndarray:
        """Each example's value on all of its tokens."""
        return self._over_segments(values[self._examples], padding)

    def shifted(self, first_ids: np.ndarray, on_padding: int | None) -> np.ndarray:
        """The tokens moved right by one, with each segment's own first id at its start.

        As in seqio, the padding of a packed row counts as a segment, and starts with `on_padding`.
        """
        shifted = np.roll(self.tokens, 1)
        firsts = np.full(len(self._runs), on_padding or 0, np.int32)
        firsts[self._is_segment] = first_ids[self._order]
        starting = self._is_segment if on_padding is None else self._runs > 0
        shifted.ravel()[self._starts[starting]] = firsts[starting]
        return shifted

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return offsets_of(self._runs)[:-1]

    def _placed(self, values: np.ndarray, padding: int) -> np.ndarray:
        if len(values) == self._shape[0] * self._shape[1]:  # as rows of joined text are
            return values.astype(np.int32).reshape(self._shape)
        placed = np.full(self._shape, padding, np.int32)
        placed.ravel()[np.repeat(self._is_segment, self._runs)] = values
        return placed

    def _over_segments(self, values: np.ndarray, padding: int = 0) -> np.ndarray:
        of_runs = np.full(len(self._runs), padding, np.int32)
        of_runs[self._is_segment] = values
        return self._over_runs(of_runs)

    def _over_runs(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values.astype(np.int32, copy=False), self._runs).reshape(self._shape)
