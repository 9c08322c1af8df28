"""What travels through the pass, in arrays, and how the build's shuffle is made to sort it.

An entry is one key of one example. A match pairs an example to drop with the one that it repeats.
Items whose keys start with the same bits form a bucket. Each bucket of an array becomes one row of
a run, so the shuffle's cost is by the bucket and not by the item.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import xxhash

from seqmill.building.job import Job
from seqmill.building.runs import RUN_BYTES, Run
from seqmill.building.shuffle import Destination, SortedBlock
from seqmill.building.writing import regroup
from seqmill.columns.batch import Batch
from seqmill.hashing import Hashes, mix
from seqmill.ragged import Ragged

PLACE = np.dtype(
    [
        ("offset", "<i8"),
        ("file", "<u4"),
        ("row", "<u4"),  # within its unit. It orders the examples that one record has become.
        ("identity", "<u4"),
        ("corpus", "<u2"),
        ("check", "<u2"),  # see `Keys.checks`
    ]
)
ENTRY = np.dtype([("key", "<u8"), ("place", PLACE)])
MATCH = np.dtype([("key", "<u8"), ("place", PLACE), ("matched", PLACE)])

SOURCE_ORDER = ("file", "offset", "row")


def places_of(batch: Batch, corpus: int, rows_before: int) -> np.ndarray:
    places = np.zeros(len(batch), PLACE)
    places["offset"], places["file"], places["corpus"] = batch.offsets, batch.files, corpus
    places["row"], places["identity"] = rows_before + np.arange(len(batch)), batch.identities
    return places


def make_items(dtype: np.dtype, keys: Hashes, *places: np.ndarray) -> np.ndarray:
    """Copies places as whole words, which is several times as fast as field by field."""
    words = [np.ascontiguousarray(each).view(np.uint64).reshape(-1, 3) for each in places]
    return np.concatenate([keys[:, None], *words], axis=1).view(dtype).ravel()


def places_at(items: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`items["place"][rows]`, but fast."""
    words = items.take(rows).view(np.uint64).reshape(len(rows), items.itemsize // 8)
    return np.ascontiguousarray(words[:, 1:4]).view(PLACE).ravel()


def find_repeats(keys: Hashes, *ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are not the first with their key, and for each the row that is.

    The first is the one with the least of the first rank, then of the second, and so on.
    """
    order = np.argsort(keys)
    ordered = keys[order]
    repeats = np.concatenate([[False], ordered[1:] == ordered[:-1], [False]])
    tied = np.flatnonzero(repeats[:-1] | repeats[1:])
    rows, groups = order[tied], np.cumsum(~repeats[tied]) - 1
    best, best_groups = rows, groups
    for rank in (*ranks, np.arange(len(keys))):
        if len(best) == 0 or len(best) == groups[-1] + 1:
            break
        values = rank[best]
        least = np.minimum.reduceat(values, np.flatnonzero(np.diff(best_groups, prepend=-1)))
        is_least = values == least[best_groups]
        best, best_groups = best[is_least], best_groups[is_least]
    is_later = rows != best[groups]
    return rows[is_later], best[groups[is_later]]


def other_rows(count: int, rows: np.ndarray) -> np.ndarray:
    is_left = np.ones(count, bool)
    is_left[rows] = False
    return np.flatnonzero(is_left)


class Outbox:
    """Collects items, and sends them on in blocks of a good size."""

    def __init__(self, job: Job, origin: Destination, bucket_bits: int) -> None:
        self._job, self._origin, self._bucket_bits = job, origin, bucket_bits
        self._runs: list[Run] = []

    def add(self, items: np.ndarray) -> Iterator[SortedBlock]:
        if len(items):
            self._runs.append(_by_bucket(items, self._bucket_bits))
        if sum(run.size for run in self._runs) >= RUN_BYTES:
            yield from self.flush()

    def flush(self) -> Iterator[SortedBlock]:
        runs, self._runs = self._runs, []
        return regroup(self._job, self._origin, runs)


def whole_buckets(
    runs: Iterable[Run],
    dtype: np.dtype,
    bucket_bits: int,
    reduce: Callable[[np.ndarray], np.ndarray],
) -> Iterator[np.ndarray]:
    """The items of a shard's sorted runs, less those that `reduce` takes out, in whole buckets.

    A bucket is reduced as it arrives, so copies of one text take no memory however many they are.
    """
    shift, unfinished = np.uint64(64 - bucket_bits), np.zeros(0, dtype)
    for run, following in itertools.pairwise(itertools.chain(runs, [None])):
        assert run is not None
        items = reduce(np.concatenate([unfinished.view(np.uint8), run.records.values]).view(dtype))
        goes_on = items["key"] >> shift == following.keys[0] >> shift if following else []
        unfinished = items.take(rows := np.flatnonzero(goes_on))
        yield items.take(other_rows(len(items), rows)) if len(rows) else items


def _by_bucket(items: np.ndarray, bits: int) -> Run:
    shift = np.uint64(64 - bits)
    buckets = items["key"] >> shift
    order = (
        np.argsort(buckets.astype(np.uint16), kind="stable") if bits <= 16 else buckets.argsort()
    )
    items, buckets = items.take(order), buckets[order]
    starts = np.flatnonzero(np.concatenate([[True], buckets[1:] != buckets[:-1]]))
    # The rest of a row's key is random, so that the shuffle can divide a large bucket.
    rest = mix(buckets[starts], xxhash.xxh3_64_intdigest(items[:1].tobytes())) >> np.uint64(bits)
    rows = Ragged(items.view(np.uint8), np.append(starts, len(items)) * items.itemsize)
    return Run(buckets[starts] << shift | rest, rows)
