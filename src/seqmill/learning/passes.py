"""A pass over the train splits of some tasks: its plan, and the check at its end."""

from collections.abc import Iterable, Sequence
from typing import Any

from seqmill.building.inputs import check_unchanged
from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan, list_opened, plan_split
from seqmill.building.reports import UnitReport, report_split
from seqmill.errors import DataError, SpecError, naming
from seqmill.spec.definition import survey
from seqmill.spec.task import TRAIN, Task


def plan_pass(
    task: Task,
    seed: int,
    definition: dict[str, Any] | None = None,
    splits: Sequence[str] = (TRAIN,),
) -> TaskPlan:
    """By default the plan holds no split but train, so that nothing can be learnt from another."""
    with naming(f"task {task.name}"):
        if TRAIN in splits and TRAIN not in task.splits:
            raise SpecError(f"it has no {TRAIN} split to learn from. Add one to its source.")
        planned = {name: plan_split(task, name) for name in splits}
        return TaskPlan(task, definition or {}, {}, planned, list_opened(task), survey(task), seed)


def check_pass(job: Job, task: str, reports: Iterable[UnitReport]) -> None:
    """Raises unless the task was read as a build would accept it, from unchanged files."""
    if error := report_split(job, reports).error or job.failure_of(task):
        raise DataError(error)
    check_unchanged(job.plans[task])
