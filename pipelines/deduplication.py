"""Finds the training examples that tasks' `deduplicate` and `remove_overlap` options drop."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from seqmill import storage
from seqmill.api.loading import SpecLike, load_spec, select_tasks
from seqmill.building.block_store import LocalBlockStore
from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan
from seqmill.cache.layout import Layout
from seqmill.cache.lock import locked
from seqmill.cache.seeds import seeds_for
from seqmill.learning.analyses import with_analysis
from seqmill.learning.duplicates.saved_lists import (
    list_folder,
    list_title,
    plan_reading,
    save_list,
    why_stale,
)
from seqmill.learning.duplicates.search import Search, check_sizes, search_for
from seqmill.pipelines.full_pass import PassFailed, PassResult, run_job, working_folder
from seqmill.pipelines.runners import Runner
from seqmill.spec.registry import Spec
from seqmill.spec.task import Task


def deduplicate(
    spec: SpecLike,
    cache: str | os.PathLike[str],
    *,
    only: Sequence[str] = (),
    workers: int | None = None,
    seed: int | None = None,
    force: bool = False,
    beam_args: Sequence[str] = (),
) -> PassResult:
    """Makes the lists that are missing or stale, in one pipeline, as `seqmill deduplicate` does."""
    runner, layout = Runner(beam_args, workers), Layout(storage.absolute(cache))
    spec = load_spec(spec)
    selected, seed_of = select_tasks(spec, only), seeds_for(layout, seed)
    lists = DropLists(
        spec, layout, seed_of, lambda task: with_analysis(task, layout, seed_of(task.name))
    )
    stale = lists.stale(selected, force=force, amend=not runner.is_dry)
    if stale:
        lists.make(runner, stale)
    kept = [task.name for task in selected if task.removes_duplicates and task.name not in stale]
    return PassResult(list(stale), kept, runner.waits)


@dataclasses.dataclass
class DropLists:
    """The lists of examples to drop that a cache keeps for the tasks of a spec."""

    spec: Spec
    layout: Layout
    seed_of: Callable[[str], int]
    runnable: Callable[[Task], Task]  # gives a task its analysis

    def stale(self, tasks: Iterable[Task], *, force: bool, amend: bool) -> dict[str, list[str]]:
        """The tasks whose lists have to be made, with the reasons."""
        search = search_for(self.spec, tasks)
        plans, reasons = self._plan(search), {}
        for target in search.targets:
            found = why_stale(self.layout, search, target, plans, amend=amend)
            reasons[search.corpora[target].task] = found or ["--force was given"] * force
        return {task: found for task, found in reasons.items() if found}

    def make(self, runner: Runner, tasks: Iterable[str]) -> None:
        """In one job, which reads each split once however many tasks compare with it."""
        layout = self.layout
        search = search_for(self.spec, [self.spec.tasks[name] for name in tasks])
        plans = self._plan(search)
        check_sizes(search, plans)
        runner.check_reachable([layout.root], "the cache")
        names = {target: search.corpora[target].task for target in search.targets}
        folders = {target: list_folder(layout, name) for target, name in names.items()}

        def find(job: Job) -> Any:
            from seqmill.transforms.duplicates import FindDuplicates

            return FindDuplicates(
                job, search, folders, functools.partial(save_list, job, search, layout)
            )

        with contextlib.ExitStack() as stack:
            scratch = None
            if runner.is_local:
                # Keys can outgrow the temporary folder, so they go where a build's records do.
                stack.enter_context(locked(layout))
                scratch = LocalBlockStore.of(layout).folder
            folder = stack.enter_context(
                working_folder(runner, layout.own_path("duplicates"), scratch)
            )
            titles = list(map(list_title, names.values()))
            run_job(runner, list(plans.values()), find, titles, folder)

    def make_what_can_be(self, runner: Runner, tasks: Sequence[str]) -> dict[str, str]:
        """Returns the message of each task whose list could not be made."""
        try:
            self.make(runner, tasks)
        except PassFailed as error:
            left = self.stale([self.spec.tasks[name] for name in tasks], force=False, amend=False)
            own = {name: error.messages.get(list_title(name)) for name in tasks}
            return {name: own[name] or str(error) for name in tasks if own[name] or name in left}
        return {}

    def _plan(self, search: Search) -> dict[str, TaskPlan]:
        return {
            name: plan_reading(self.runnable(self.spec.tasks[name]), splits, self.seed_of(name))
            for name, splits in search.splits_read().items()
        }
