"""What the pass knows of a task once all of its units have been read."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from seqmill.building.failures import failing_task
from seqmill.building.inputs import check_unchanged, record_inputs
from seqmill.building.job import Job
from seqmill.building.reports import UnitReport, report_split
from seqmill.building.uses import gather_uses
from seqmill.cache.manifest import Inputs
from seqmill.learning.duplicates.reading import PhrasesFound, UnitExtent
from seqmill.learning.duplicates.search import Search


@dataclasses.dataclass
class TaskOutcome:
    task: str
    error: str | None = None
    examples: dict[str, int] = dataclasses.field(default_factory=dict)  # by split
    extents: list[UnitExtent] = dataclasses.field(default_factory=list)
    inputs: Inputs | None = None  # not in a survey, which saves nothing
    phrases_found: np.ndarray | None = None  # only in a survey


def close_task(
    job: Job, search: Search, task: str, items: Iterable[UnitReport | UnitExtent | PhrasesFound]
) -> TaskOutcome:
    """The task fails unless it was read as a build would accept it, from unchanged files."""
    outcome, plan = TaskOutcome(task), job.plans[task]
    reports: dict[str, list[UnitReport]] = {split: [] for split in plan.splits}
    for item in items:
        if isinstance(item, UnitReport):
            reports[item.split].append(item)
        elif isinstance(item, UnitExtent):
            outcome.extents.append(item)
        else:
            so_far = item.positions if outcome.phrases_found is None else outcome.phrases_found
            outcome.phrases_found = np.union1d(so_far, item.positions)
    for split, each in reports.items():
        report = report_split(job, each)
        outcome.examples[split], outcome.error = (
            report.counts.examples,
            outcome.error or report.error,
        )
    if not outcome.error:
        with failing_task(job, task) as failure:
            if not search.is_survey:
                outcome.inputs = record_inputs(plan, gather_uses(job, task))
            check_unchanged(plan)  # after hashing, so that the hashes are of what was read
        outcome.error = failure.message or job.failure_of(task)
    return outcome
