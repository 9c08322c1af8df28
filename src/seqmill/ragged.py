"""Rows of different lengths, held in two flat arrays."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa


def offsets_of(lengths: npt.ArrayLike) -> np.ndarray:
    """Where rows of these lengths start, followed by where the last one ends."""
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices `start, start + 1, ...` of each run, one run after another."""
    offsets = offsets_of(lengths)
    indices = np.repeat(starts - offsets[:-1], lengths)
    indices += np.arange(offsets[-1])
    return indices


def alternating(trues: np.ndarray, falses: np.ndarray) -> np.ndarray:
    """A mask whose runs of True and of False take turns and have these lengths."""
    return np.repeat(np.tile([True, False], len(trues)), np.column_stack([trues, falses]).ravel())


@dataclasses.dataclass(frozen=True, eq=False)
class Ragged:
    """Row i is `values[offsets[i]:offsets[i + 1]]`. Offsets run from 0 to `len(values)`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: npt.ArrayLike) -> Self:
        return cls(values, offsets_of(lengths))

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]], dtype: npt.DTypeLike = np.int32) -> Self:
        offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        return cls(np.fromiter(itertools.chain.from_iterable(rows), dtype, offsets[-1]), offsets)

    @classmethod
    def from_runs(cls, values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Self:
        """Row i is `values[starts[i]:starts[i] + lengths[i]]`."""
        return cls.from_lengths(values.take(ranges(starts, lengths)), lengths)

    @classmethod
    def empty(cls, rows: int, dtype: npt.DTypeLike = np.int32) -> Self:
        return cls(np.empty(0, dtype), np.zeros(rows + 1, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> Self:
        """The rows of each part, one part after another."""
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def to_lists(self) -> list[list[int]]:
        return [self[row].tolist() for row in range(len(self))]

    def take(self, rows: np.ndarray) -> Self:
        """The rows with these indices, or those of a mask."""
        rows = np.arange(len(self))[rows]
        if self.values.dtype.hasobject:
            return self.from_runs(self.values, self.offsets[rows], self.lengths[rows])
        if len(self) and (width := int(self.lengths[0])) and (self.lengths == width).all():
            # Rows of one length, as read-time steps make them, are quickest to copy as a matrix.
            taken = self.values.reshape(-1, width).take(rows, axis=0).ravel()
            return type(self)(taken, np.arange(len(rows) + 1) * width)
        # Arrow copies each row in one move, ten times faster than an index per value. Its arrays
        # are made from buffers because `pa.array` imports pandas.
        byte_offsets = self.offsets.astype(np.int64, copy=False) * self.values.itemsize
        buffers = [None, pa.py_buffer(byte_offsets), pa.py_buffer(self.values.ravel())]
        source = pa.Array.from_buffers(pa.large_binary(), len(self), buffers)
        indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
        offsets = offsets_of(self.lengths[rows])
        taken = np.frombuffer(source.take(indices).buffers()[2], self.values.dtype, offsets[-1])
        return type(self)(taken, offsets)

    def slice(self, start: int, stop: int) -> Self:
        """Rows `start` to `stop`, without a copy. Bounds are treated as Python treats them."""
        start, stop, _ = slice(start, stop).indices(len(self))
        offsets = self.offsets[start : max(start, stop) + 1]
        return type(self)(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def trim(self, longest: int | np.ndarray) -> Self:
        """Keeps the start of each row; an array gives one limit per row."""
        if not (self.lengths > longest).any():
            return self
        kept = np.minimum(self.lengths, longest)
        return self.from_lengths(self.values[alternating(kept, self.lengths - kept)], kept)

    def padded(self, width: int, fill: int | str = 0) -> np.ndarray:
        """The rows as a matrix. No row may be longer than `width`."""
        matrix = np.full((len(self), width), fill, self.values.dtype)
        matrix.ravel()[alternating(self.lengths, width - self.lengths)] = self.values
        return matrix

    def starts_with(self, value: int) -> np.ndarray:
        return self._holds(self.offsets[:-1], value)

    def ends_with(self, value: int) -> np.ndarray:
        return self._holds(self.offsets[1:] - 1, value)

    def shared_start(self, values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """How many of row i's first values are also those of `values[starts[i]:stops[i]]`."""
        own = self.trim(stops - starts)
        differing = np.flatnonzero(own.values != values.take(ranges(starts, own.lengths)))
        first = np.append(differing, len(own.values))[differing.searchsorted(own.offsets[:-1])]
        return np.minimum(first - own.offsets[:-1], own.lengths)

    def _holds(self, positions: np.ndarray, value: int) -> np.ndarray:
        holds = self.lengths > 0
        holds[holds] = self.values[positions[holds]] == value
        return holds

    def prepend(self, value: int | np.ndarray, where: np.ndarray) -> Self:
        """Puts a value in front of the rows of a mask; an array gives one value per such row."""
        values = np.insert(self.values, self.offsets[:-1][where], value)
        return self.from_lengths(values, self.lengths + where)

    def append(self, value: int | np.ndarray, where: np.ndarray) -> Self:
        values = np.insert(self.values, self.offsets[1:][where], value)
        return self.from_lengths(values, self.lengths + where)

    def drop_first(self, where: np.ndarray) -> Self:
        return self._drop(self.offsets[:-1], where)

    def drop_last(self, where: np.ndarray) -> Self:
        return self._drop(self.offsets[1:] - 1, where)

    def _drop(self, positions: np.ndarray, where: np.ndarray) -> Self:
        if not where.any():
            return self
        return self.from_lengths(np.delete(self.values, positions[where]), self.lengths - where)
