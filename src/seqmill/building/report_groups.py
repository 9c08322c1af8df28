"""Adds up units' reports in groups first, where a split has too many for one worker."""

import math
from collections.abc import Iterable, Iterator

from seqmill.building.counting import add_counts
from seqmill.building.failures import failing_task
from seqmill.building.job import Job
from seqmill.building.processing import UnitReport
from seqmill.building.unit_runner import located_errors
from seqmill.columns.ledger import BAD_RECORDS_KEPT
from seqmill.hashing import salt_of

MOST_REPORTS_AT_ONCE = 1000  # each holds histograms, of up to some tens of KB


def report_group(job: Job, report: UnitReport) -> tuple[str, str, int]:
    groups = math.isqrt(job.units_of(report.task, report.split))
    return report.task, report.split, salt_of(*report.order) % groups


def merge_reports(job: Job, group: Iterable[UnitReport]) -> Iterator[UnitReport]:
    """Reports that tally to the same result as those of the group."""
    reports = sorted(group, key=lambda report: report.order)
    if failed := next((report for report in reports if report.error), None):
        yield failed
        return
    task, split, order = reports[0].task, reports[0].split, reports[0].order
    plan = job.plans[task]
    with failing_task(job, task) as failure, located_errors(plan.task, plan.splits[split].split):
        counts = add_counts([report.counts for report in reports])
    if failure.message:
        yield UnitReport(task, split, order, error=failure.message)
        return
    bad = sorted(each for report in reports for each in report.first_bad)[:BAD_RECORDS_KEPT]
    yield UnitReport(task, split, order, counts, bad)
    # The runs of an unshuffled split must keep their places in the order.
    yield from (UnitReport(task, split, r.order, runs=r.runs) for r in reports if r.runs)
