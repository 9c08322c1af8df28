"""Moves sorted blocks towards their shards, and writes each shard with its index."""

import dataclasses
import itertools
import uuid
from collections.abc import Iterable, Iterator

from seqmill import storage
from seqmill.building.job import Job
from seqmill.building.reports import SplitReport
from seqmill.building.runs import Block, SpilledRun, gather
from seqmill.building.shuffle import Destination, SortedBlock, merge_shard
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
    folder: str  # where the shard and its index wait to be published


def regroup(job: Job, origin: Destination, blocks: Iterable[Block]) -> Iterator[SortedBlock]:
    """Joins the small blocks of one round into runs that are worth cutting again."""
    for run in gather(blocks):
        yield SortedBlock(origin, job.blocks_of(origin.task).send(run.sorted(), "joined"))


def order_shards(job: Job, report: SplitReport) -> Iterator[tuple[Destination, ShardOrder]]:
    """Gives each shard of an unshuffled split an equal number of consecutive examples."""
    if report.error:
        return
    whole = job.destination(report.task, report.split)
    shards = whole.shards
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
        yield whole._replace(group=shard), ShardOrder(runs)


def stage_shard(
    job: Job, to: Destination, items: Iterable[Block | ShardOrder]
) -> Iterator[WrittenShard]:
    """Writes a shard into the staging folder, from where its task will be published."""
    if job.failure_of(to.task):
        return
    # Another attempt at this step may have been given other records, so each has its own folder.
    folder = storage.join(job.staged_folder(to.task), uuid.uuid4().hex)
    in_order: list[Block] = []

    def shuffled() -> Iterator[Block]:
        for item in items:
            if isinstance(item, ShardOrder):
                in_order.extend(item.runs)
            else:
                yield item

    # Only one of the two has any runs. The second is known once the first has taken all items.
    runs = itertools.chain(merge_shard(shuffled(), to.group, to.shards), in_order)
    records = (run.load().records for run in runs)
    entry = write_shard(folder, to.split, to.group, to.shards, records, durable=True)
    yield WrittenShard(to.task, to.split, to.group, entry, folder)
