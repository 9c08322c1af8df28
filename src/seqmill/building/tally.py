"""Collects the reports of a split's units, and orders its shards to be written."""

import dataclasses
from collections.abc import Iterable, Iterator

from seqmill.building.failures import failing_task
from seqmill.building.job import Job
from seqmill.building.processing import UnitReport
from seqmill.building.runs import SpilledRun
from seqmill.building.shuffle import Destination
from seqmill.building.totals import checked_total
from seqmill.building.unit_runner import located_errors
from seqmill.cache.manifest import Counts, SkippedRecord


@dataclasses.dataclass(frozen=True)
class Tally:
    task: str
    split: str
    counts: Counts
    first_skipped: list[SkippedRecord]
    runs: list[SpilledRun]  # in source order, if the split is not shuffled
    error: str | None


@dataclasses.dataclass(frozen=True)
class ShardOrder:
    """Asks for a shard, even an empty one. Shuffled records arrive beside it, not in it."""

    runs: list[SpilledRun]


def tally_split(job: Job, unit_reports: Iterable[UnitReport]) -> Tally:
    reports = sorted(unit_reports, key=lambda report: report.order)
    task, split_name = reports[0].task, reports[0].split
    if error := next((report.error for report in reports if report.error), None):
        return Tally(task, split_name, Counts(), [], [], error)
    plan = job.plans[task]
    source, split = plan.task.source, plan.splits[split_name].split
    counts, skipped = Counts(), list[SkippedRecord]()
    with failing_task(job, task) as failure, located_errors(plan.task, split):
        bad = (each for report in reports for each in report.first_bad)
        counts, skipped = checked_total(source, split, [each.counts for each in reports], bad)
    runs = [run for report in reports for run in report.runs]
    return Tally(task, split_name, counts, skipped, runs, failure.message)


def order_shards(job: Job, tally: Tally) -> Iterator[tuple[Destination, ShardOrder]]:
    """Gives each shard of an unshuffled split an equal stretch of its examples."""
    if tally.error:
        return
    shards = job.plans[tally.task].splits[tally.split].shards
    total = sum(map(len, tally.runs))
    stretches: list[list[SpilledRun]] = [[] for _ in range(shards)]
    position = 0
    for run in tally.runs:
        # Example i belongs to shard i * shards // total.
        first, last = (i * shards // total for i in (position, position + len(run) - 1))
        inner = [-(-shard * total // shards) - position for shard in range(first + 1, last + 1)]
        for shard, part in enumerate(run.cut([0, *inner, len(run)]), first):
            stretches[shard] += [part] if len(part) else []
        position += len(run)
    for shard, runs in enumerate(stretches):
        yield Destination(tally.task, tally.split, shard), ShardOrder(runs)
