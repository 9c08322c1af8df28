"""Runs one unit of a job and reports on it, and brings the reports of a split together."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from seqmill import compiling
from seqmill.building.counting import Tally, add_tallies, checked_total
from seqmill.building.drop_list import drop_list_of
from seqmill.building.failures import failing_split
from seqmill.building.job import Job
from seqmill.building.runs import SpilledRun
from seqmill.building.unit_runner import UnitRunner
from seqmill.building.units import Unit
from seqmill.cache.manifest import Counts, SkippedRecord
from seqmill.hashing import salt_of
from seqmill.sources.base import Piece
from seqmill.spec.task import TRAIN

MOST_REPORTS_AT_ONCE = 1000  # each holds histograms, of up to some tens of KB

T = TypeVar("T")


class UnitReport(msgspec.Struct, frozen=True):
    """How a unit went, or several units of one split."""

    task: str
    split: str
    order: tuple[int, ...]
    tally: Tally = Tally()
    # The records of a split that is not shuffled. Each run comes with the `order` of its unit.
    runs: list[tuple[tuple[int, ...], SpilledRun]] = []
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class SplitReport:
    task: str
    split: str
    counts: Counts
    first_skipped: list[SkippedRecord]
    runs: list[SpilledRun]  # in source order, if the split is not shuffled
    error: str | None


def run_unit(
    job: Job, unit: Unit, work: Callable[[UnitRunner, Sequence[Piece]], Iterable[T]]
) -> Iterator[T | UnitReport]:
    """What `work` makes of the unit's pieces, and then the unit's report, also after a failure."""
    if not (error := unit.error or job.failure_of(unit.task)):
        compiling.expect(job.input_bytes)
        plan = job.plans[unit.task]
        runner = UnitRunner(plan.task, plan.splits[unit.split].split, plan.seed)
        with failing_split(job, unit.task, runner.split) as failure:
            yield from work(runner, unit.load_pieces())
            tally = runner.tally()
        error = failure.message
    yield UnitReport(unit.task, unit.split, unit.order, Tally() if error else tally, error=error)


def report_group(job: Job, report: UnitReport) -> tuple[str, str, int]:
    """Where a split has too many reports for one worker, they are merged in these groups first."""
    groups = math.isqrt(job.units_of(report.task, report.split))
    return report.task, report.split, salt_of(*report.order) % groups


def merge_reports(job: Job, unit_reports: Iterable[UnitReport]) -> UnitReport:
    """One report for all of these, or that of the first unit in the source that failed."""
    reports = sorted(unit_reports, key=lambda report: report.order)
    if failed := next((report for report in reports if report.error), None):
        return failed
    first, tally = reports[0], Tally()
    with failing_split(job, first.task, job.plans[first.task].splits[first.split].split) as failure:
        tally = add_tallies([report.tally for report in reports])
    runs = sorted((run for report in reports for run in report.runs), key=lambda run: run[0])
    return msgspec.structs.replace(first, tally=tally, runs=runs, error=failure.message)


def report_split(job: Job, unit_reports: Iterable[UnitReport]) -> SplitReport:
    """Takes the reports of all of a split's units. Fails the task if their total shows a loss."""
    whole = merge_reports(job, unit_reports)
    plan, error = job.plans[whole.task], whole.error
    split, skipped = plan.splits[whole.split].split, list[SkippedRecord]()
    if not error:
        with failing_split(job, whole.task, split) as failure:
            _, skipped = checked_total(plan.task.source, split, [whole.tally])
            if split.name == TRAIN and (drop_list := drop_list_of(plan.task)):
                drop_list.check_counts(whole.tally.counts)
        error = failure.message
    runs = [run for _, run in whole.runs]
    return SplitReport(whole.task, whole.split, whole.tally.counts, skipped, runs, error)
