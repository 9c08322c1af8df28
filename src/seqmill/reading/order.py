"""Which record a lane reads at each position of a task: arithmetic on seed, epoch and position.

The examples of all epochs are dealt out to the lanes in turn, which fixes how many each gets in
each epoch. Unshuffled, that also decides which. Shuffled, an epoch lays the shards out in a new
order, mixes the ranges of blocks within each group of shards, and gives every lane one piece of
that line. The lane reads its piece a pool of ranges at a time, and shuffles each pool in memory.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from seqmill.cache.index import BLOCK_BYTES
from seqmill.cache.manifest import ShardEntry
from seqmill.hashing import mix, salt_of
from seqmill.ragged import offsets_of
from seqmill.reading.settings import ShardInfo

_RANGES_PER_POOL = 16
_LEAST_RANGES_PER_LANE = 32  # since two lanes both read the range that lies across their border
_TINY_BYTES = 2 * BLOCK_BYTES  # every lane reads such a task whole
_TINY_POOL = 1024  # examples, over all lanes

ReadIndexes = Callable[[list[int]], list[np.ndarray]]  # the index of each of these shards


class Deal(NamedTuple):
    """Which lane's records are wanted, and in what order."""

    lane: ShardInfo
    seed: int
    shuffle: bool


class BlockRange(NamedTuple):
    """Neighbouring blocks of a shard, read in one request."""

    shard: int
    first_block: int
    stop_block: int


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """Position `start + i` is record `rows[i]` of the ranges laid end to end."""

    start: int
    ranges: list[BlockRange]
    rows: np.ndarray

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)


@dataclasses.dataclass(frozen=True, eq=False)
class _Group:
    """The ranges of some shards, in the order of one epoch."""

    epoch: int
    ranges: np.ndarray
    places: np.ndarray  # where in the epoch each range starts, and the last one ends
    pools: np.ndarray  # the pool of each range


class TaskOrder:
    def __init__(
        self, task: str, shards: Sequence[ShardEntry], deal: Deal, pool_bytes: int
    ) -> None:
        self._salt = salt_of(task, str(deal.seed))
        self._shuffle, self._lane = deal.shuffle, deal.lane
        self._pool_bytes = pool_bytes
        self._counts = np.array([shard.examples for shard in shards])
        self._examples, self._bytes = int(self._counts.sum()), sum(each.size for each in shards)
        own_bytes = self._bytes // self._lane.num_shards
        most = min(pool_bytes // _RANGES_PER_POOL, own_bytes // _LEAST_RANGES_PER_LANE)
        self._range_bytes = max(1, most // BLOCK_BYTES) * BLOCK_BYTES
        typical_range = min(self._range_bytes, self._bytes / len(shards))
        self._shards_per_group = math.ceil(pool_bytes / typical_range)
        self._group: _Group | None = None

    def pool_at(self, position: int, read_indexes: ReadIndexes) -> Pool:
        """The pool that holds this lane's example number `position`."""
        if self._bytes <= _TINY_BYTES:
            return self._many_epochs(position, read_indexes)
        epoch, place = divmod(position * self._lane.num_shards + self._lane.index, self._examples)
        if self._shuffle:
            return self._shuffled(epoch, position, read_indexes)
        group, first, stop = self._ranges_of_pool(epoch, place, read_indexes)
        low, high = int(group.places[first]), int(group.places[stop])
        skipped = (place - low) // self._lane.num_shards
        rows = np.arange((place - low) % self._lane.num_shards, high - low, self._lane.num_shards)
        return Pool(position - skipped, _as_ranges(group.ranges[first:stop]), rows)

    def _shuffled(self, epoch: int, position: int, read_indexes: ReadIndexes) -> Pool:
        lanes = self._lane.num_shards
        epoch_start = self._lane.count_before(epoch * self._examples)
        turn = (self._lane.index - epoch * self._examples) % lanes
        each, spare = divmod(self._examples, lanes)
        begin = turn * each + min(turn, spare)
        end = begin + each + (turn < spare)

        group, first, stop = self._ranges_of_pool(
            epoch, begin + position - epoch_start, read_indexes
        )
        low, high = max(begin, int(group.places[first])), min(end, int(group.places[stop]))
        first = int(np.searchsorted(group.places, low, "right")) - 1
        stop = int(np.searchsorted(group.places, high))
        base = int(group.places[first])
        rows = np.arange(group.places[stop] - base)
        for border in {first, stop - 1}:  # so that a range is divided among lanes at random
            range_start, range_stop = group.places[border : border + 2].tolist()
            mixed = self._permutation(range_stop - range_start, "run", epoch, range_start)
            rows[range_start - base : range_stop - base] = mixed + (range_start - base)
        rows = rows[low - base : high - base][self._permutation(high - low, "pool", epoch, low)]
        return Pool(epoch_start + low - begin, _as_ranges(group.ranges[first:stop]), rows)

    def _many_epochs(self, position: int, read_indexes: ReadIndexes) -> Pool:
        """An epoch of a tiny task is too little work for one step, and may skip this lane."""
        lanes = self._lane.num_shards
        length = max(16, _TINY_POOL // lanes)
        start = position - position % length
        dealt = np.arange(start, start + length) * lanes + self._lane.index
        epochs, rows = np.divmod(dealt, self._examples)
        if self._shuffle:
            distinct, which = np.unique(epochs, return_inverse=True)
            salts = mix(np.array([self._salt], np.uint64), distinct)
            rows = np.argsort(mix(salts[:, None], np.arange(self._examples)))[which, rows]
        indexes = read_indexes(list(range(len(self._counts))))
        ranges = [BlockRange(shard, 0, len(index) - 1) for shard, index in enumerate(indexes)]
        return Pool(start, ranges, rows)

    def _ranges_of_pool(
        self, epoch: int, place: int, read_indexes: ReadIndexes
    ) -> tuple[_Group, int, int]:
        """The group that holds a place of the epoch, and the ranges of that place's pool."""
        group = self._group
        if group is None or group.epoch != epoch or not group.places[0] <= place < group.places[-1]:
            group = self._group = self._group_at(epoch, place, read_indexes)
        pool = group.pools[np.searchsorted(group.places, place, "right") - 1]
        first, stop = np.searchsorted(group.pools, [pool, pool + 1]).tolist()
        return group, first, stop

    def _group_at(self, epoch: int, place: int, read_indexes: ReadIndexes) -> _Group:
        shards = self._permutation(len(self._counts), "shards", epoch)
        starts = offsets_of(self._counts[shards])
        first = int(np.searchsorted(starts, place, "right")) - 1
        first -= first % self._shards_per_group
        chosen = shards[first : first + self._shards_per_group].tolist()
        table = np.concatenate(list(map(self._ranges_of, chosen, read_indexes(chosen))))
        table = table[self._permutation(len(table), "runs", epoch, first)]
        ranges, records, sizes = table[:, :3], table[:, 3], table[:, 4]
        # Pools of equal size, since a small last one would be poorly mixed.
        total = int(sizes.sum())
        pools = offsets_of(sizes)[:-1] * math.ceil(total / self._pool_bytes) // total
        return _Group(epoch, ranges, starts[first] + offsets_of(records), pools)

    def _ranges_of(self, shard: int, index: np.ndarray) -> np.ndarray:
        """One row per range: its shard, first block, stop block, records and bytes."""
        offsets, records = index["offset"].astype(np.int64), index["first_record"].astype(np.int64)
        firsts = np.flatnonzero(np.diff(offsets[:-1] // self._range_bytes, prepend=-1))
        edges = np.append(firsts, len(index) - 1)
        counts, sizes = np.diff(records[edges]), np.diff(offsets[edges])
        return np.column_stack([np.full(len(firsts), shard), firsts, edges[1:], counts, sizes])

    def _permutation(self, size: int, *label: str | int) -> np.ndarray:
        if not self._shuffle:
            return np.arange(size)
        # Unlike NumPy's generators, these hashes stay the same from one release to the next.
        salt = np.array([salt_of(self._salt, *label)], np.uint64)
        return np.argsort(mix(salt, np.arange(size)))


def _as_ranges(table: np.ndarray) -> list[BlockRange]:
    return [BlockRange(*row) for row in table.tolist()]
