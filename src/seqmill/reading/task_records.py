"""Fetches one lane's records of a task by position, and asks for them ahead of the reader."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future

import numpy as np

from seqmill.cache.shard_file import ShardFile
from seqmill.columns.examples import Examples
from seqmill.ragged import Ragged, offsets_of
from seqmill.reading.order import BlockRange, Deal, Pool, TaskOrder
from seqmill.reading.threads import Threads
from seqmill.records.decoding import decode_records, split_blocks, split_records
from seqmill.records.field import Field


@dataclasses.dataclass(frozen=True, eq=False)
class StoredSplit:
    """What is to be read of one task."""

    task: str
    shards: Sequence[ShardFile]
    fields: Mapping[str, Field]
    wanted: Collection[str]
    ids_needed: Mapping[str, int]

    @functools.cached_property
    def size(self) -> int:
        return sum(shard.entry.size for shard in self.shards)


@dataclasses.dataclass(frozen=True, eq=False)
class _Requested:
    pool: Pool
    ranges: list[Future[bytes]]
    blocks: list[np.ndarray]  # the index rows of each range, with the row that ends it


class _Fetcher:
    """Works out pools and asks for their ranges. Works in the background, never twice at once."""

    def __init__(self, stored: StoredSplit, deal: Deal, threads: Threads, pool_bytes: int) -> None:
        self._shards, self._threads = stored.shards, threads
        entries = [shard.entry for shard in stored.shards]
        self._order = TaskOrder(stored.task, entries, deal, pool_bytes)
        self._indexes: dict[int, np.ndarray] = {}
        # A task that fits into one pool is fetched once, however many epochs follow.
        self.keeps = stored.size <= pool_bytes
        self._kept: dict[BlockRange, Future[bytes]] = {}

    def request(self, position: int) -> _Requested:
        pool = self._order.pool_at(position, self._read_indexes)
        requests = self._kept if self.keeps else {}
        for blocks in pool.ranges:
            if blocks not in requests:
                read, index = self._shards[blocks.shard].read_blocks, self._indexes[blocks.shard]
                requests[blocks] = self._threads.request(
                    read, index, blocks.first_block, blocks.stop_block
                )
        rows = [self._indexes[shard][first : stop + 1] for shard, first, stop in pool.ranges]
        return _Requested(pool, [requests[blocks] for blocks in pool.ranges], rows)

    def _read_indexes(self, shards: list[int]) -> list[np.ndarray]:
        """Forgets the indexes of all other shards."""
        self._indexes = {each: self._indexes[each] for each in shards if each in self._indexes}
        missing = [each for each in shards if each not in self._indexes]
        read = self._threads.map(ShardFile.read_index, [self._shards[each] for each in missing])
        self._indexes.update(zip(missing, read, strict=True))
        return [self._indexes[each] for each in shards]


class TaskRecords:
    """Reads forwards from `start`. Positions count this lane's examples over all epochs."""

    def __init__(
        self,
        stored: StoredSplit,
        deal: Deal,
        threads: Threads,
        pool_bytes: int,
        start: int,
        end: int | None,
        pools_ahead: int = 0,
    ) -> None:
        self._stored, self._threads, self._end = stored, threads, end
        self._fetcher = _Fetcher(stored, deal, threads, pool_bytes)
        self._pools_ahead = min(pools_ahead, 1) if self._fetcher.keeps else pools_ahead
        self._pool = Pool(start, [], np.empty(0, np.int64))
        self._records, self._buffer = split_records(b""), memoryview(b"")
        self._ahead: collections.deque[Future[_Requested]] = collections.deque()
        self._request(start)

    def read(self, start: int, stop: int) -> Examples:
        parts = []
        while start < stop:
            if start >= self._pool.stop:
                self._advance()
            rows = self._pool.rows[start - self._pool.start : stop - self._pool.start]
            parts.append(self._records.take(rows))
            start = self._pool.stop
        records = parts[0] if len(parts) == 1 else Ragged.concatenate(parts)
        stored = self._stored
        return decode_records(records, stored.fields, stored.wanted, stored.ids_needed)

    def _advance(self) -> None:
        if not self._ahead:
            self._request(self._pool.stop)
        for _ in range(len(self._ahead), 1 + self._pools_ahead):
            if not self._ahead[-1].exception():  # which is raised when its turn comes
                self._request(self._ahead[-1].result().pool.stop)
        requested = self._ahead.popleft().result()
        if requested.pool.ranges != self._pool.ranges:
            data = self._joined([each.result() for each in requested.ranges])
            sizes, counts = (
                np.concatenate([np.diff(rows[name]) for rows in requested.blocks]).astype(np.int64)
                for name in ("offset", "first_record")
            )
            self._records = split_blocks(data, sizes, counts)
        self._pool = requested.pool

    def _joined(self, parts: list[bytes]) -> memoryview:
        """In the memory of the last pool, since fresh memory takes longer to get than to fill."""
        edges = offsets_of(list(map(len, parts))).tolist()
        if len(self._buffer) < edges[-1]:
            self._buffer = np.empty(edges[-1] * 17 // 16, np.uint8).data
        for part, start in zip(parts, edges, strict=False):
            self._buffer[start : start + len(part)] = part
        return self._buffer[: edges[-1]]

    def _request(self, position: int) -> None:
        if self._end is None or position < self._end:
            self._ahead.append(self._threads.start(self._fetcher.request, position))
