"""What has to exist before a build: its tasks' analyses, vocabularies and lists of duplicates."""

import functools
import itertools
import shlex
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from seqmill.building.freshness import Verdict
from seqmill.building.plan import TaskPlan, plan_split
from seqmill.cache.layout import Layout
from seqmill.cache.seeds import seeds_for
from seqmill.errors import JobError, SpecError
from seqmill.learning.analyses import analysis_title, with_saved_analysis
from seqmill.learning.duplicates.saved_lists import list_title, with_drop_list
from seqmill.learning.duplicates.search import tasks_compared
from seqmill.learning.training_requests import (
    TrainingRequest,
    find_requests,
    refresh_all,
    vocabularies_of,
)
from seqmill.pipelines.analysis import run_analyses, stale_analyses
from seqmill.pipelines.deduplication import DropLists
from seqmill.pipelines.runners import Runner
from seqmill.pipelines.vocabulary import run_training
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task


class Prepared(NamedTuple):
    ready: list[Task]  # to be planned
    waiting: list[Verdict]  # in a dry run, for the tasks that are not ready
    failed: dict[str, str]  # the message of each task for which something could not be made


def prepare_tasks(
    spec: Spec,
    tasks: Sequence[Task],
    layout: Layout,
    runner: Runner,
    *,
    seed: int | None,
    force: bool,
    dry_run: bool,
    announce: Callable[[str], None],
) -> Prepared:
    """`force` repeats a local build's analyses and lists, but never replaces a vocabulary."""
    seed_of, force = seeds_for(layout, seed), force and runner.is_local
    analysed = functools.partial(with_saved_analysis, layout=layout)
    lists, reads = DropLists(spec, layout, seed_of, analysed), tasks_compared(spec, tasks)
    refresh_all(vocabularies_of(tasks))
    requests, _ = find_requests(spec, vocabularies_of(tasks))
    given = {task.name: task for task in tasks}
    names = itertools.chain(*reads.values(), *(request.features for request in requests))
    needed = [given.get(name) or spec.tasks[name] for name in dict.fromkeys(names)]
    stale = stale_analyses(layout, needed, seed_of, force=force, amend=not dry_run)

    def ready(names: Container[str]) -> list[Task]:
        return [with_drop_list(analysed(task), layout) for task in tasks if task.name in names]

    if dry_run:
        reasons = {
            task.name: _awaited(task, requests, stale.keys() & reads[task.name]) for task in tasks
        }
        unblocked = [task for task in tasks if not reasons[task.name]]
        for name, why in lists.stale(unblocked, force=force, amend=False).items():
            reasons[name] = [f"its duplicates have to be found first ({'; '.join(why)})"]
        waiting = [_waiting(task, reasons[task.name]) for task in tasks if reasons[task.name]]
        return Prepared(ready({name for name in reasons if not reasons[name]}), waiting, {})
    if (stale or requests) and not runner.is_local:
        missing = [*map(analysis_title, stale), *(request.title for request in requests)]
        raise _refusal(
            layout, seed, missing, ["analyze"] * bool(stale) + ["vocab"] * bool(requests)
        )

    # Each has a job of its own, so that a failure costs only the tasks that need its result.
    messages = {}  # by the name of a task whose analysis failed, or the path of a vocabulary
    for name, plan in stale.items():
        announce(f"Analysing {name}")
        messages[name] = _failure_of(run_analyses, runner, layout, [plan])
    for request in requests:
        if not (message := _first_message(messages, request.features)):
            announce(f"Training {request.path}")
            teachers = [(analysed(spec.tasks[name]), seed_of(name)) for name in request.features]
            message = _failure_of(run_training, runner, [request], teachers)
        messages[request.path] = message
    failed = {
        task.name: message
        for task in tasks
        if (message := _first_message(messages, [*reads[task.name], *_paths(task)]))
    }

    healthy = [task for task in tasks if task.name not in failed]
    if unlisted := lists.stale(healthy, force=force, amend=True):
        if not runner.waits:
            raise _refusal(layout, seed, map(list_title, unlisted), ["deduplicate"])
        for name, why in unlisted.items():
            announce(f"Finding the duplicates of {name}, because {why[0]}")
        failed |= lists.make_what_can_be(runner, list(unlisted))
    return Prepared(ready(reads.keys() - failed.keys()), [], failed)


def _failure_of(run: Callable[..., None], *arguments: Any) -> str | None:
    try:
        run(*arguments)
    except JobError as error:
        return str(error)
    return None


def _first_message(messages: Mapping[str, str | None], keys: Iterable[str]) -> str | None:
    return next(filter(None, map(messages.get, keys)), None)


def _paths(task: Task) -> list[str]:
    return [path for each in vocabularies_of([task]) if (path := getattr(each, "path", None))]


def _awaited(task: Task, requests: Sequence[TrainingRequest], unanalysed: set[str]) -> list[str]:
    paths = _paths(task)
    reasons = [f"{each.title} has to be trained first" for each in requests if each.path in paths]
    titles = (
        "its analysis" if name == task.name else analysis_title(name) for name in sorted(unanalysed)
    )
    return reasons + [f"{title} has to be run first" for title in titles]


def _waiting(task: Task, reasons: list[str]) -> Verdict:
    splits = {name: plan_split(task, name) for name in task.splits}
    return Verdict(TaskPlan(task, {}, {}, splits, []), reasons)


def _refusal(
    layout: Layout, seed: int | None, missing: Iterable[str], commands: Sequence[str]
) -> SpecError:
    options = f"--cache {shlex.quote(layout.root)}" + ("" if seed is None else f" --seed {seed}")
    runs = " and then ".join(f"`seqmill {command} SPEC {options}`" for command in commands)
    return SpecError(
        f"this build needs {', '.join(missing)}, which only a local build makes by itself.\n"
        f"Run {runs} first."
    )
