"""The pass's two shuffles: entries go by key, and matches by the place of the example to drop."""

import dataclasses
import functools

import numpy as np

from seqmill.building.drop_list import OFFSET_BITS, REGION_BITS, region_hashes
from seqmill.building.job import Job
from seqmill.building.plan import MOST_SHARDS
from seqmill.building.shuffle import Destination, rounds_needed
from seqmill.hashing import Hashes, salt_of
from seqmill.learning.duplicates.items import MATCH, Outbox, make_items
from seqmill.learning.duplicates.search import Search

ENTRIES, MATCHES = "entries", "matches"

_INPUT_BYTES_PER_SHARD = 32 << 20
_FEWEST_SHARDS = 4
_INPUT_BYTES_PER_BUCKET = 1 << 20
_FEWEST_BUCKETS = 256
_BITS_WITHIN_A_REGION = 6  # which divide its matches into buckets

MATCH_BUCKET_BITS = REGION_BITS + _BITS_WITHIN_A_REGION


@dataclasses.dataclass(frozen=True)
class Shuffles:
    job: Job
    search: Search

    # Both are powers of two, so that no bucket lies in two shards.
    @property
    def shards(self) -> int:
        wanted = max(self.job.input_bytes // _INPUT_BYTES_PER_SHARD, _FEWEST_SHARDS)
        return min(1 << (wanted - 1).bit_length(), MOST_SHARDS)

    @property
    def entry_bucket_bits(self) -> int:
        wanted = max(self.job.input_bytes // _INPUT_BYTES_PER_BUCKET, _FEWEST_BUCKETS, self.shards)
        return (wanted - 1).bit_length()

    @property
    def rounds(self) -> int:
        return rounds_needed(self._units, self.shards)

    def outbox(self, kind: str, sender: int) -> Outbox:
        # Blocks are kept by task, and these are of no one task, so the first stands in for all.
        origin = Destination(
            self.search.corpora[0].task, kind, self.shards, self._units, slot=sender
        )
        bits = self.entry_bucket_bits if kind == ENTRIES else MATCH_BUCKET_BITS
        return Outbox(self.job, origin, bits)

    def matches(self, places: np.ndarray, matched: np.ndarray) -> np.ndarray:
        regions = region_hashes(self._salts[places["corpus"]], places["file"], places["offset"])
        within = places["offset"] % (1 << OFFSET_BITS) >> OFFSET_BITS - _BITS_WITHIN_A_REGION
        buckets = regions << np.uint64(_BITS_WITHIN_A_REGION) | within.astype(np.uint64)
        return make_items(MATCH, buckets << np.uint64(64 - MATCH_BUCKET_BITS), places, matched)

    @functools.cached_property
    def _salts(self) -> Hashes:
        return np.array([salt_of(each.task) for each in self.search.corpora], np.uint64)

    @property
    def _units(self) -> int:
        return self.job.input_bytes // self.job.unit_bytes + 1
