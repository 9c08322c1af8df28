"""Orders records by key: a shard owns a range of keys, and sorts it a bucket at a time."""

import dataclasses
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from seqmill import storage
from seqmill.building.runs import RUN_BYTES, Block, Run, concatenate, gather
from seqmill.columns.batch import Batch
from seqmill.hashing import Hashes, mix, salt_of

FAN_OUT = 256  # cutting a run into more blocks than this makes them too small to send well

_KEYS = 1 << 64


class Destination(NamedTuple):
    """The GroupByKey key of a block: a range of shards, or in the last round one shard."""

    task: str
    split: str
    shards: int  # of the whole split
    units: int = 1  # about how many send blocks to those shards
    group: int = 0
    slot: int = 0  # divides a group among workers, so that each gets about one run's worth


@dataclasses.dataclass(frozen=True)
class SortedBlock:
    """Rows sorted by key, on their way to the shards."""

    origin: Destination
    block: Block


def shuffle_keys(batch: Batch, seed: int) -> Hashes:
    return mix(batch.identities, salt_of("shuffle", seed))


def rounds_needed(units: int, shards: int) -> int:
    # With few units there are few blocks, however finely each is cut.
    rounds = 1
    while FAN_OUT**rounds < min(units, shards):
        rounds += 1
    return rounds


def route(item: SortedBlock, progress: float) -> Iterator[tuple[Destination, Block]]:
    """Cuts a sorted block into one part for each group of shards.

    `progress` is the share of the rounds that are over after this one. The groups get narrower with
    each round, and in the last, where `progress` is 1, each is a single shard.
    """
    origin, block, shards = item.origin, item.block, item.origin.shards
    groups = shards if progress == 1 else math.ceil(shards**progress)
    slot = 0 if progress == 1 else origin.slot % math.ceil(origin.units / groups)
    keys = block.read_keys()
    group_of_row = _shard_of(keys, shards) * np.uint64(groups) // np.uint64(shards)
    found, firsts = np.unique(group_of_row, return_index=True)
    parts: Sequence[Block] = block.cut([*firsts.tolist(), len(keys)])
    for group, part in zip(found.tolist(), parts, strict=True):
        yield origin._replace(group=group, slot=slot), part


def _shard_of(keys: Hashes, shards: int) -> Hashes:
    return (keys >> np.uint64(32)) * np.uint64(shards) >> np.uint64(32)


def merge_shard(blocks: Iterable[Block], shard: int, shards: int) -> Iterator[Run]:
    """All rows of a shard's sorted blocks, by key, in runs that fit in memory."""
    spilled: list[Block] = []

    def sent_by_value() -> Iterator[Run]:
        for block in blocks:
            if isinstance(block, Run):
                yield block
            else:
                spilled.append(block)

    with tempfile.TemporaryDirectory(prefix="seqmill-") as scratch:
        # A shard may be larger than memory, so what came by value waits on this worker's disk.
        for run in gather(sent_by_value()):
            spilled.append(run.sorted().spill(storage.join(scratch, "shard")))
        yield from _merge(spilled, _KEYS * shard // shards, _KEYS * (shard + 1) // shards)


def _merge(blocks: Sequence[Block], low: int, high: int) -> Iterator[Run]:
    size, rows = sum(block.size for block in blocks), sum(map(len, blocks))
    if size <= RUN_BYTES or rows == 1 or high - low <= 1:
        if blocks:
            yield concatenate(blocks).sorted()
        return
    # Buckets come from the real sizes, so no guess about the input can make one too large.
    count = min(FAN_OUT, math.ceil(1.5 * size / RUN_BYTES))
    bounds = [low + (high - low) * bucket // count for bucket in range(count + 1)]
    inner = np.array(bounds[1:-1], np.uint64)
    parts = [
        block.cut([0, *np.searchsorted(block.read_keys(), inner).tolist(), len(block)])
        for block in blocks
    ]
    for bucket in range(count):
        filled: list[Block] = [each[bucket] for each in parts if len(each[bucket])]
        yield from _merge(filled, bounds[bucket], bounds[bucket + 1])
