"""Runs the analyzers of tasks' `tf_transform` steps over their train splits."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from seqmill import storage
from seqmill.api.loading import SpecLike, load_spec, select_tasks
from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan
from seqmill.cache.layout import Layout
from seqmill.cache.seeds import seeds_for
from seqmill.learning.analyses import analysis_title, judge_analysis, needs_analysis
from seqmill.pipelines.full_pass import PassResult, run_pass
from seqmill.pipelines.runners import Runner
from seqmill.preprocessors.tf_transform import require_tft
from seqmill.spec.task import Task


def analyze(
    spec: SpecLike,
    cache: str | os.PathLike[str],
    *,
    only: Sequence[str] = (),
    workers: int | None = None,
    seed: int | None = None,
    force: bool = False,
    beam_args: Sequence[str] = (),
) -> PassResult:
    """Runs the analyses that are missing or stale, in one pipeline, as `seqmill analyze` does."""
    runner, layout = Runner(beam_args, workers), Layout(storage.absolute(cache))
    selected = select_tasks(load_spec(spec), only)
    stale = stale_analyses(
        layout, selected, seeds_for(layout, seed), force=force, amend=not runner.is_dry
    )
    if stale:
        run_analyses(runner, layout, list(stale.values()))
    kept = [task.name for task in filter(needs_analysis, selected) if task.name not in stale]
    return PassResult(list(stale), kept, runner.waits)


def stale_analyses(
    layout: Layout,
    tasks: Iterable[Task],
    seed_of: Callable[[str], int],
    *,
    force: bool,
    amend: bool,
) -> dict[str, TaskPlan]:
    verdicts = [
        judge_analysis(layout, each, seed_of(each.name), amend=amend)
        for each in filter(needs_analysis, tasks)
    ]
    return {each.plan.task.name: each.plan for each in verdicts if each.reasons or force}


def run_analyses(runner: Runner, layout: Layout, plans: list[TaskPlan]) -> None:
    tasks = [plan.task.name for plan in plans]
    require_tft(analysis_title(tasks[0]))
    runner.check_reachable([layout.root], "the cache")

    def learners(job: Job) -> list[Any]:
        from seqmill.transforms.analysis import AnalyzeTask

        return [AnalyzeTask(job, layout, task) for task in tasks]

    run_pass(
        runner,
        plans,
        learners,
        titles=list(map(analysis_title, tasks)),
        folder=layout.own_path("analyses"),  # a build would clear the cache's own staging folder
        uses_tft=True,
    )
