"""Moves sorted blocks towards their shards, and writes each shard with its index."""

import dataclasses
import itertools
import tempfile
import uuid
from collections.abc import Iterable, Iterator

from seqmill import storage
from seqmill.building.job import Job
from seqmill.building.processing import SortedBlock
from seqmill.building.reports import SplitReport
from seqmill.building.runs import Block, Run, SpilledRun, gather
from seqmill.building.shuffle import Destination, merge_shard, route
from seqmill.cache.manifest import ShardEntry
from seqmill.cache.shard_writer import write_shard


@dataclasses.dataclass(frozen=True)
class ShardOrder:
    """Asks for a shard to be written, even an empty one."""

    runs: list[SpilledRun]  # of an unshuffled split. A shuffled one's blocks arrive by themselves.


@dataclasses.dataclass(frozen=True)
class WrittenShard:
    task: str
    split: str
    number: int
    entry: ShardEntry


def route_block(job: Job, round_: int, item: SortedBlock) -> Iterator[tuple[Destination, Block]]:
    split = job.plans[item.origin.task].splits[item.origin.split]
    units = job.units_of(item.origin.task, item.origin.split)
    progress = round_ / job.rounds
    return route(item.block, item.origin, units=units, shards=split.shards, progress=progress)


def regroup(job: Job, origin: Destination, blocks: Iterable[Block]) -> Iterator[SortedBlock]:
    """Joins the small blocks of one round into runs that are worth cutting again."""
    for run in gather(blocks):
        yield SortedBlock(origin, job.blocks_of(origin.task).send(run.sorted(), uuid.uuid4().hex))


def order_shards(job: Job, report: SplitReport) -> Iterator[tuple[Destination, ShardOrder]]:
    """Gives each shard of an unshuffled split an equal number of consecutive examples."""
    if report.error:
        return
    shards = job.plans[report.task].splits[report.split].shards
    total = sum(map(len, report.runs))
    by_shard: list[list[SpilledRun]] = [[] for _ in range(shards)]
    position = 0
    for run in report.runs:
        # Example i belongs to shard i * shards // total.
        first, last = (i * shards // total for i in (position, position + len(run) - 1))
        inner = [-(-shard * total // shards) - position for shard in range(first + 1, last + 1)]
        for shard, part in enumerate(run.cut([0, *inner, len(run)]), first):
            by_shard[shard] += [part] if len(part) else []
        position += len(run)
    for shard, runs in enumerate(by_shard):
        yield Destination(report.task, report.split, shard), ShardOrder(runs)


def stage_shard(
    job: Job, to: Destination, items: Iterable[Block | ShardOrder]
) -> Iterator[WrittenShard]:
    """Writes a shard into the staging folder, from where its task will be published."""
    if job.failure_of(to.task):
        return
    shards = job.plans[to.task].splits[to.split].shards
    folder = job.staged_folder(to.task)
    in_order: list[Block] = []
    to_merge: list[Block] = []

    def sent_by_value() -> Iterator[Run]:
        for item in items:
            if isinstance(item, Run):
                yield item
            elif isinstance(item, ShardOrder):
                in_order.extend(item.runs)
            else:
                to_merge.append(item)

    with tempfile.TemporaryDirectory(prefix="seqmill-") as scratch:
        # A shard may be larger than memory, so what came by value waits on this worker's disk.
        for number, run in enumerate(gather(sent_by_value())):
            to_merge.append(run.sorted().spill(storage.join(scratch, str(number))))
        loaded = (block.load() for block in in_order)
        runs = itertools.chain(loaded, merge_shard(to_merge, to.group, shards))
        records = (run.records for run in runs)
        entry = write_shard(folder, to.split, to.group, shards, records, durable=True)
    yield WrittenShard(to.task, to.split, to.group, entry)
