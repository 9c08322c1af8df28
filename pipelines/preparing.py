"""What has to exist before a build: the analyses of its tasks, and their vocabularies."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from seqmill.building.freshness import Verdict
from seqmill.building.plan import TaskPlan, plan_split
from seqmill.cache.layout import Layout
from seqmill.errors import JobError, SpecError
from seqmill.learning.analyses import analysis_title, with_saved_analysis
from seqmill.learning.training_requests import (
    TrainingRequest,
    find_requests,
    refresh_all,
    tasks_to_learn_from,
    vocabularies_of,
)
from seqmill.pipelines.analysis import run_analyses, stale_analyses
from seqmill.pipelines.runners import Runner
from seqmill.pipelines.vocabulary import run_training
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task


class Prepared(NamedTuple):
    ready: list[Task]  # to be planned
    waiting: list[Verdict]  # in a dry run, for the tasks that are not ready
    failed: dict[str, str]  # the message of each task whose analysis or vocabulary failed


def prepare_tasks(
    spec: Spec,
    tasks: Sequence[Task],
    layout: Layout,
    runner: Runner,
    *,
    seed: int,
    force: bool,
    dry_run: bool,
    announce: Callable[[str], None],
) -> Prepared:
    """`force` repeats a local build's analyses, but never replaces a vocabulary."""
    refresh_all(vocabularies_of(tasks))
    requests, _ = find_requests(spec, vocabularies_of(tasks))
    needed = {task.name: task for task in [*tasks, *tasks_to_learn_from(spec, requests)]}.values()
    stale = stale_analyses(layout, needed, seed, force=force and runner.is_local, amend=not dry_run)
    if dry_run:
        waiting = {task.name: _waiting(task, requests, task.name in stale) for task in tasks}
        ready = [with_saved_analysis(task, layout) for task in tasks if not waiting[task.name]]
        return Prepared(ready, list(filter(None, waiting.values())), {})
    if (stale or requests) and not runner.is_local:
        raise _refusal(layout, seed, list(stale), requests)

    # Each has a job of its own, so that a failure costs only the tasks that need its result.
    not_analysed, not_trained = {}, {}
    for name, plan in stale.items():
        announce(f"Analysing {name}")
        if message := _failure_of(run_analyses, runner, layout, [plan], seed):
            not_analysed[name] = message
    for request in requests:
        if not (message := _first_message(not_analysed, request.features)):
            announce(f"Training {request.path}")
            teachers = [with_saved_analysis(spec.tasks[name], layout) for name in request.features]
            message = _failure_of(run_training, runner, [request], teachers, seed)
        if message:
            not_trained[request.path] = message

    prepared = Prepared([], [], {})
    for task in tasks:
        if message := not_analysed.get(task.name) or _first_message(not_trained, _paths(task)):
            prepared.failed[task.name] = message
        else:
            prepared.ready.append(with_saved_analysis(task, layout))
    return prepared


def _failure_of(run: Callable[..., None], *arguments: Any) -> str | None:
    try:
        run(*arguments)
    except JobError as error:
        return str(error)
    return None


def _first_message(messages: Mapping[str, str], keys: Iterable[str]) -> str | None:
    return next((messages[key] for key in keys if key in messages), None)


def _paths(task: Task) -> list[str]:
    return [path for each in vocabularies_of([task]) if (path := getattr(each, "path", None))]


def _waiting(task: Task, requests: Sequence[TrainingRequest], is_stale: bool) -> Verdict | None:
    paths = _paths(task)
    reasons = [
        f"{request.title} has to be trained first" for request in requests if request.path in paths
    ]
    reasons += ["its analysis has to be run first"] if is_stale else []
    if not reasons:
        return None
    splits = {name: plan_split(task, name) for name in task.splits}
    return Verdict(TaskPlan(task, {}, {}, splits, []), reasons)


def _refusal(
    layout: Layout, seed: int, stale: Sequence[str], requests: Sequence[TrainingRequest]
) -> SpecError:
    options = f"--cache {shlex.quote(layout.root)}" + (f" --seed {seed}" if seed else "")
    commands = [f"`seqmill analyze SPEC {options}`"] if stale else []
    commands += [f"`seqmill vocab SPEC {options}`"] if requests else []
    missing = [*map(analysis_title, stale), *(request.title for request in requests)]
    return SpecError(
        f"this build needs {', '.join(missing)}, which only a local build makes by itself.\n"
        f"Run {' and then '.join(commands)} first."
    )
