"""A run is rows of bytes with a 64-bit key each, such as records with their shuffle keys.

A block is what travels between the steps of a job: a run, or a reference to rows of a spilled one.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Self, TypeAlias

import msgspec
import numpy as np

from seqmill.building.spill_file import SpillFile
from seqmill.hashing import Hashes
from seqmill.ragged import Ragged
from seqmill.records.encoding import as_binary, from_binary

RUN_BYTES = 16 << 20  # how much is sorted in memory at once, give or take a factor of two


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    keys: Hashes
    records: Ragged

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def size(self) -> int:
        return len(self.records.values)

    def read_keys(self) -> Hashes:
        return self.keys

    def load(self) -> Self:
        return self

    def cut(self, edges: Sequence[int]) -> list[Self]:
        """The runs of the rows between each edge and the next."""
        values, offsets = self.records.values, self.records.offsets
        return [
            type(self)(
                self.keys[a:b],
                Ragged(values[offsets[a] : offsets[b]], offsets[a : b + 1] - offsets[a]),
            )
            for a, b in itertools.pairwise(edges)
        ]

    def sorted(self) -> Self:
        if len(self) == 1:  # perhaps a huge document, which is better not copied
            return self
        order = np.argsort(self.keys)
        keys = self.keys[order]
        # Equal keys do occur among billions of records. Their order must not depend on arrival.
        for key in np.unique(keys[1:][keys[1:] == keys[:-1]]):
            tied = order[np.searchsorted(keys, key) : np.searchsorted(keys, key, "right")]
            tied[:] = sorted(tied, key=lambda row: self.records[row].tobytes())
        return type(self)(keys, from_binary(as_binary(self.records).take(order)))

    def spill(self, prefix: str, *, durable: bool = False) -> "SpilledRun":
        """Writes the keys, then the offsets, then the records."""
        file = SpillFile.write(
            prefix, [self.keys, self.records.offsets, self.records.values], durable=durable
        )
        return SpilledRun(file, len(self), 0, len(self), self.size)


class SpilledRun(msgspec.Struct, frozen=True):
    """Rows `start` to `stop` of a spill file."""

    file: SpillFile
    rows_in_file: int
    start: int
    stop: int
    size: int

    def __len__(self) -> int:
        return self.stop - self.start

    def read_keys(self) -> Hashes:
        return self._read_words(self.start, self.stop).view(np.uint64)

    def load(self) -> Run:
        offsets = self._read_offsets()
        first = (2 * self.rows_in_file + 1) * 8 + int(offsets[0])
        values = self.file.read(first, first + self.size)
        return Run(self.read_keys(), Ragged(values, offsets - offsets[0]))

    def cut(self, edges: Sequence[int]) -> list[Self]:
        if list(edges) == [0, len(self)]:
            return [self]
        sizes = np.diff(self._read_offsets()[edges]).tolist()
        return [
            msgspec.structs.replace(self, start=self.start + a, stop=self.start + b, size=size)
            for (a, b), size in zip(itertools.pairwise(edges), sizes, strict=True)
        ]

    def _read_offsets(self) -> np.ndarray:
        return self._read_words(self.rows_in_file + self.start, self.rows_in_file + self.stop + 1)

    def _read_words(self, start: int, stop: int) -> np.ndarray:
        return self.file.read(start * 8, stop * 8).view(np.int64)


Block: TypeAlias = Run | SpilledRun


def concatenate(blocks: Sequence[Block]) -> Run:
    runs = [block.load() for block in blocks]
    if len(runs) == 1:
        return runs[0]
    values = np.concatenate([run.records.values for run in runs])
    lengths = np.concatenate([run.records.lengths for run in runs])
    return Run(np.concatenate([run.keys for run in runs]), Ragged.from_lengths(values, lengths))


def gather(blocks: Iterable[Block]) -> Iterator[Run]:
    """The blocks in the same order, joined into runs of about RUN_BYTES."""
    waiting: list[Block] = []
    size = 0
    for block in blocks:
        waiting.append(block)
        size += block.size
        if size >= RUN_BYTES:
            run, waiting, size = concatenate(waiting), [], 0
            yield run
    if waiting:
        yield concatenate(waiting)
