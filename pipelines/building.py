"""The build: plans in this process, and runs a pipeline for the tasks that are out of date."""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from seqmill import storage
from seqmill.api.loading import SpecLike, load_spec, tasks_to_build
from seqmill.building.block_store import LocalBlockStore
from seqmill.building.freshness import Verdict, bring_up_to_date, judge
from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan, plan_task
from seqmill.building.staging import clear_staging, new_job, store_vocabularies
from seqmill.building.units import divisible_bytes
from seqmill.building.uses import outdated_work
from seqmill.cache.layout import Layout
from seqmill.cache.lock import (
    CLUSTER_LEASE_SECONDS,
    LOCAL_LEASE_SECONDS,
    JobLeftRunning,
    Lock,
    locked,
)
from seqmill.cache.mixtures import forget_mixture, list_mixtures, namesake_of, record_mixtures
from seqmill.cache.publishing import is_published
from seqmill.cache.seeds import seeds_for
from seqmill.errors import JobError, SpecError
from seqmill.pipelines.preparing import prepare_tasks
from seqmill.pipelines.runners import Runner
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task


class BuildObserver:
    """Is told how a build goes."""

    def preparing(self, work: str) -> None:
        """Before a job that the build needs first, such as training a vocabulary."""

    def planned(self, verdicts: Sequence[Verdict]) -> None:
        """Before any work."""

    def resuming(self, task: str, units: int, outdated_by: Sequence[str]) -> None:
        """When an interrupted build has left finished units. They are reused unless outdated."""

    def progressed(self, input_bytes: int) -> None:
        """Several times a second during a local job, with the input tokenized so far."""


@dataclasses.dataclass(frozen=True)
class BuildResult:
    built: list[str]
    up_to_date: list[str]
    failed: dict[str, str]  # the message of each task that failed
    submitted: list[str] = dataclasses.field(default_factory=list)  # to a job not waited for


class TasksFailed(JobError):
    """Some tasks failed. The others were published."""

    def __init__(self, result: BuildResult) -> None:
        super().__init__("\n\n".join(dict.fromkeys(result.failed.values())))
        self.result = result


def build(
    spec: SpecLike,
    cache: str | os.PathLike[str],
    *,
    only: Sequence[str] = (),
    workers: int | None = None,
    seed: int | None = None,
    force: bool = False,
    dry_run: bool = False,
    beam_args: Sequence[str] = (),
    observer: BuildObserver | None = None,
    unit_bytes: int | None = None,
    shuffle_rounds: int | None = None,
    spill: bool | None = None,
) -> BuildResult:
    """Brings the cache up to date with the spec, as `seqmill build` does.

    Without a `seed`, each task keeps the one that it was built with, and a new task gets 0.
    The last three arguments override how the work is divided and sent. They never change a shard.
    """
    runner, observer = Runner(beam_args, workers), observer or BuildObserver()
    layout, spec = Layout(storage.absolute(cache)), load_spec(spec)
    runner.check_reachable([layout.root], "the cache")
    seed_of = seeds_for(layout, seed)
    selected, unopened = tasks_to_build(spec, only, layout, seed_of=seed_of, force=force)
    if unopened and (dry_run or not runner.waits):  # these have no summary to report them in
        raise SpecError("\n\n".join(unopened.values()))
    tasks, waiting, failed = prepare_tasks(
        spec,
        selected,
        layout,
        runner,
        seed=seed,
        force=force,
        dry_run=dry_run,
        announce=observer.preparing,
    )
    failed |= unopened
    plans = _plan(tasks, seed_of, runner)

    def judge_all() -> list[Verdict]:
        verdicts = storage.in_parallel(
            lambda plan: judge(layout, plan, force=force), plans, remote=is_remote
        )
        observer.planned([*verdicts, *waiting])
        return verdicts

    is_remote = not storage.is_local(layout.root)
    if dry_run:
        return BuildResult([], _up_to_date(judge_all()), {})

    lease_seconds = LOCAL_LEASE_SECONDS if runner.is_local else CLUSTER_LEASE_SECONDS
    with locked(layout, lease_seconds=lease_seconds, job_name=runner.job_name) as lock:
        verdicts = judge_all()
        _record_all_but_data(layout, spec, verdicts)
        spills = LocalBlockStore.of(layout)
        # Tasks that this build leaves out may have work from an interrupted one, which is kept.
        spared = spills.subfolders() if only or failed else set()
        if stale := [verdict.plan for verdict in verdicts if verdict.reasons]:
            job = new_job(
                layout,
                stale,
                spill=runner.is_local if spill is None else spill,
                unit_bytes=unit_bytes,
                rounds=shuffle_rounds,
                lock_holder="launcher" if runner.waits else "job",
                lease=lock.lease,
            )
            if not runner.waits:
                _submit(job, runner, lock)
                return BuildResult([], _up_to_date(verdicts), {}, [p.task.name for p in stale])
            own = {job.blocks_of(task).folder for task in job.plans}
            spared -= own
            # --force is for changes that seqmill cannot see, so it trusts no earlier work.
            spills.clear(keep=spared if force else spared | own)
            _review_earlier_work(job, observer)
            failed |= _run(job, runner, observer)
        spills.clear(keep=spared)

    built = [plan.task.name for plan in stale if plan.task.name not in failed]
    result = BuildResult(built, _up_to_date(verdicts), failed)
    if failed:
        raise TasksFailed(result)
    return result


def _plan(tasks: Sequence[Task], seed_of: Callable[[str], int], runner: Runner) -> list[TaskPlan]:
    def plan(task: Task) -> TaskPlan:
        planned = plan_task(task, seed_of(task.name))
        runner.check_reachable(_input_paths([planned]), f"task {task.name}")
        return planned

    # One task is planned alone. That shows whether the inputs are on a store, where threads help,
    # and loads the vocabularies once for the other tasks.
    first = list(map(plan, tasks[:1]))
    is_remote = not all(map(storage.is_local, _input_paths(first)))
    return first + storage.in_parallel(plan, tasks[1:], remote=is_remote)


def _input_paths(plans: Sequence[TaskPlan]) -> Iterator[str]:
    return (file.path for plan in plans for files in plan.inputs.values() for file in files)


def _record_all_but_data(layout: Layout, spec: Spec, verdicts: Sequence[Verdict]) -> None:
    """Brings up to date what needs no job."""
    clear_staging(layout)
    store_vocabularies(layout, [verdict.plan for verdict in verdicts])
    fresh = [verdict for verdict in verdicts if not verdict.reasons]
    is_remote = not storage.is_local(layout.root)
    storage.in_parallel(lambda each: bring_up_to_date(layout, each), fresh, remote=is_remote)
    storage.in_parallel(
        lambda each: record_mixtures(layout, [each]), spec.mixtures.values(), remote=is_remote
    )
    shadowing = {*spec.tasks, *map(namesake_of, spec.tasks)} - spec.mixtures.keys()
    for name in shadowing.intersection(list_mixtures(layout)):
        forget_mixture(layout, name)


def _up_to_date(verdicts: Sequence[Verdict]) -> list[str]:
    return [verdict.plan.task.name for verdict in verdicts if not verdict.reasons]


def _review_earlier_work(job: Job, observer: BuildObserver) -> None:
    for task in () if job.is_on_cluster else job.plans:
        store = job.blocks_of(task)
        units, outdated_by = store.count_finished(), outdated_work(job, task)
        if outdated_by:
            storage.remove_folder(store.folder)
        if units:
            observer.resuming(task, units, outdated_by)


def _construct(job: Job, pipeline: Any) -> None:
    from seqmill.transforms import CacheUnits, CutUnits

    _ = pipeline | CutUnits(job) | CacheUnits(job)


def _submit(job: Job, runner: Runner, lock: Lock) -> None:
    """Leaves the rest to the job: publishing, clearing up and releasing the cache."""
    try:
        runner.run(functools.partial(_construct, job), job.input_bytes)
        lock.handed_over = not runner.is_dry
    finally:
        if not lock.handed_over:
            job.clean_up()


def _run(job: Job, runner: Runner, observer: BuildObserver) -> dict[str, str]:
    """Returns the tasks that failed. If the job itself fails, its spills stay for the next one."""
    tasks, is_remote = list(job.plans), not storage.is_local(job.layout.root)

    def unpublished() -> list[str]:
        done = storage.in_parallel(
            lambda task: is_published(job.layout, task, job.id), tasks, remote=is_remote
        )
        return [task for task, is_done in zip(tasks, done, strict=True) if not is_done]

    construct = functools.partial(_construct, job)
    try:
        runner.run(
            construct, divisible_bytes(job), lambda: observer.progressed(job.blocks.progress())
        )
    except Exception:
        if job.lease:
            job.lease.check()  # losing it would be the cause
        missing = unpublished()
        messages = storage.in_parallel(job.failure_of, missing, remote=is_remote)
        if not missing or not all(messages):
            raise
        return dict(zip(missing, filter(None, messages), strict=True))
    else:
        if missing := unpublished():
            raise JobError(f"the runner ended without publishing {', '.join(missing)}.")
        return {}
    finally:
        if not isinstance(sys.exception(), JobLeftRunning):
            job.clean_up()
            if not job.lease:  # a lease can lapse, so another build may have taken over by now
                clear_staging(job.layout)
