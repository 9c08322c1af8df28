"""A pass over the train splits of some tasks: its plan, and the reading of one unit."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from seqmill.building.counting import count_ledger
from seqmill.building.failures import failing_task
from seqmill.building.inputs import check_unchanged
from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan, list_opened, plan_split
from seqmill.building.processing import UnitReport
from seqmill.building.tally import tally_split
from seqmill.building.unit_runner import (
    located_errors,
    new_ledger,
    preprocess,
    read_pieces,
)
from seqmill.building.units import Unit
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import DataError, SpecError, naming
from seqmill.spec.task import Task

TRAIN = "train"


def plan_pass(task: Task, definition: dict[str, Any] | None = None) -> TaskPlan:
    """A plan that holds no split but train, so that nothing can be learnt from another."""
    with naming(f"task {task.name}"):
        if TRAIN not in task.splits:
            raise SpecError(f"it has no {TRAIN} split to learn from. Add one to its source.")
        splits = {TRAIN: plan_split(task, TRAIN)}
        return TaskPlan(task, definition or {}, {}, splits, list_opened(task))


@dataclasses.dataclass
class UnitReading:
    """A unit's examples after the preprocessors. `report` is whole once they have been taken."""

    job: Job
    unit: Unit
    check: Callable[[Task, Batch, Ledger], Batch] = lambda task, batch, ledger: batch
    report: UnitReport = dataclasses.field(init=False)

    def __iter__(self) -> Iterator[Batch]:
        job, unit = self.job, self.unit
        if error := unit.error or job.failure_of(unit.task):
            self.report = UnitReport(unit.task, unit.split, unit.order, error=error)
            return
        plan = job.plans[unit.task]
        task, split = plan.task, plan.splits[TRAIN].split
        ledger, examples = new_ledger(task), 0
        with failing_task(job, unit.task) as failure, located_errors(task, split):
            for batch in read_pieces(task, split, unit.load_pieces(), ledger):
                batch = preprocess(task, split, batch, ledger, job.seed)
                if batch and (batch := self.check(task, batch, ledger)):
                    examples += len(batch)
                    yield batch
        self.report = UnitReport(
            unit.task,
            unit.split,
            unit.order,
            msgspec.structs.replace(count_ledger(ledger), examples=examples),
            ledger.first_bad,
            error=failure.message,
        )


def check_pass(job: Job, task: str, reports: Iterable[UnitReport]) -> None:
    """Raises unless the task was read as a build would accept it, from unchanged files."""
    if error := tally_split(job, reports).error or job.failure_of(task):
        raise DataError(error)
    check_unchanged(job.plans[task])
