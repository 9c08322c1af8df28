"""Keeps each task's analysis in the cache, and tells when it is stale. Does not import TFT."""

import dataclasses
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from seqmill import storage
from seqmill.building.freshness import Verdict, compare
from seqmill.building.inputs import record_inputs
from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan
from seqmill.building.reports import UnitReport
from seqmill.building.uses import gather_uses
from seqmill.cache.layout import Layout
from seqmill.cache.manifest import Inputs, RelativePath
from seqmill.cache.seeds import seeds_for
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import CacheError, SpecError, naming
from seqmill.hashing import digest
from seqmill.learning.passes import check_pass, plan_pass
from seqmill.learning.results import failing_alone
from seqmill.options import Location
from seqmill.preprocessors import Preprocessor
from seqmill.preprocessors.tf_transform import TfTransform, read_folder
from seqmill.spec.definition import define
from seqmill.spec.task import Task


class _Record(msgspec.Struct, frozen=True):
    """Written last and in one step, so that it never names a transform that is not whole."""

    definition: dict[str, Any]
    inputs: Inputs
    folder: RelativePath
    digests: dict[str, str]


@dataclasses.dataclass(frozen=True)
class AnalyzerInputs(Preprocessor):
    """Stands in for the step while it is analysed: leaves the columns that its function gets."""

    step: TfTransform

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, inputs = self.step.read_inputs(batch, ledger)
        return batch.with_columns(inputs)

    def columns_needed(self, after: frozenset[str] | None) -> frozenset[str] | None:
        return after

    def opened_files(self) -> tuple[Location, ...]:
        return self.step.depends_on


def needs_analysis(task: Task) -> bool:
    return any(isinstance(step, TfTransform) for step in task.preprocessors)


def analysed_step(plan: TaskPlan) -> TfTransform:
    stand_in = plan.task.preprocessors[-1]
    assert isinstance(stand_in, AnalyzerInputs)
    return stand_in.step


def analysis_title(task: str) -> str:
    return f"the analysis of task {task}"


def judge_analysis(layout: Layout, task: Task, seed: int, *, amend: bool) -> Verdict:
    """With `amend`, notes files that were only touched, so that they are not hashed again."""
    plan, record = _plan(task, seed), _read_record(layout, task.name)
    if record is None:
        return Verdict(plan, ["it is new"])

    def damage() -> list[str]:
        is_whole = _digests(read_folder(_path(layout, task.name, record.folder))) == record.digests
        return [] if is_whole else ["the saved transform is damaged"]

    reasons, inputs = compare(plan, record.definition, record.inputs, damage)
    if amend and not reasons and inputs != record.inputs:
        _write_record(layout, task.name, msgspec.structs.replace(record, inputs=inputs))
    return Verdict(plan, reasons)


def with_analysis(task: Task, layout: Layout, seed: int = 0) -> Task:
    """The task, able to run on its source. Refuses if its analysis is missing or stale."""
    if needs_analysis(task) and (stale := judge_analysis(layout, task, seed, amend=False).reasons):
        raise CacheError(
            f"{analysis_title(task.name)} has to be run first: {'; '.join(stale)}.\n"
            f"Run `seqmill analyze SPEC --cache {shlex.quote(layout.root)}"
            f"{f' --seed {seed}' if seed else ''}`."
        )
    return with_saved_analysis(task, layout)


def runnable_tasks(
    tasks: Iterable[Task], layout: Layout | None, seed: int | None
) -> Iterator[tuple[Task, int]]:
    """Each task with its analysis and its seed, for a command to which a cache is optional."""
    seed_of = seeds_for(layout, seed) if layout else lambda _: seed or 0
    for task in tasks:
        if needs_analysis(task) and not layout:
            raise SpecError(
                f"task {task.name} has a `tf_transform` step, whose analysis a cache keeps.\n"
                "Run `seqmill analyze SPEC --cache DIR`, then give the same --cache here."
            )
        own_seed = seed_of(task.name)
        yield with_analysis(task, layout, own_seed) if layout else task, own_seed


def with_saved_analysis(task: Task, layout: Layout) -> Task:
    """As `with_analysis`, for a caller that knows it to be up to date."""
    if not needs_analysis(task) or not (record := _read_record(layout, task.name)):
        return task
    folder = _path(layout, task.name, record.folder)
    steps = [
        s.with_analysis(folder) if isinstance(s, TfTransform) else s for s in task.preprocessors
    ]
    return dataclasses.replace(task, preprocessors=tuple(steps))


def save_analysis(
    job: Job, layout: Layout, task: str, written: str, reports: Iterable[UnitReport]
) -> str | None:
    """Moves what TFT has written into the cache, or returns why the analysis failed."""
    with failing_alone(job, analysis_title(task)) as failure:
        inputs = record_inputs(job.plans[task], gather_uses(job, task))
        check_pass(job, task, reports)  # after hashing, so that the hashes are of what was read
        earlier, files = _read_record(layout, task), read_folder(written)
        for name, content in files.items():
            storage.write(_path(layout, task, job.id, name), content, durable=True)
        _write_record(
            layout, task, _Record(job.plans[task].definition, inputs, job.id, _digests(files))
        )
        if earlier and earlier.folder != job.id:
            storage.remove_folder(_path(layout, task, earlier.folder))
    return failure.message


def _plan(task: Task, seed: int) -> TaskPlan:
    """The plan of a task that ends at the step, so that later steps and features do not count."""
    with naming(f"task {task.name}"):
        found = [each for each in enumerate(task.preprocessors) if isinstance(each[1], TfTransform)]
        if len(found) > 1:
            raise SpecError(
                "it has more than one `tf_transform` step. Join their functions: there, one "
                "analyzer may use the result of another."
            )
        position, step = found[0]
        assert isinstance(step, TfTransform)
        steps = (*task.preprocessors[:position], AnalyzerInputs(step))
        shortened = Task(task.name, task.source, {}, steps, passthrough=step.columns)
        definition = define(shortened, seed)
    # The split is the whole task's, whose features say which columns a record may lack.
    return dataclasses.replace(
        plan_pass(shortened, seed, definition), splits=plan_pass(task, seed).splits
    )


def _path(layout: Layout, task: str, *names: str) -> str:
    return layout.own_path("analyses", digest(task.encode())[:32], *names)


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: digest(content) for name, content in files.items()}


def _read_record(layout: Layout, task: str) -> _Record | None:
    try:
        return msgspec.json.decode(storage.read(_path(layout, task, "record.json")), type=_Record)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def _write_record(layout: Layout, task: str, record: _Record) -> None:
    storage.write(_path(layout, task, "record.json"), msgspec.json.encode(record), durable=True)
