"""The verify job."""

import concurrent.futures
import os
from collections.abc import Iterable, Sequence
from typing import Any

from seqmill import storage
from seqmill.cache.layout import Layout
from seqmill.cache.verifying import Check, Finding, mixture_checks, task_checks
from seqmill.errors import CacheError
from seqmill.pipelines.runners import Runner

_PROBLEMS_SHOWN = 100
_THREADS = 16


def verify(
    cache: str | os.PathLike[str], *, workers: int | None = None, beam_args: Sequence[str] = ()
) -> list[str]:
    """Raises unless every file matches its manifest. Returns the tasks that were checked."""
    layout, runner = Layout(storage.absolute(cache)), Runner(beam_args, workers)
    runner.check_reachable([layout.root], "the cache")
    if not (tasks := layout.list_tasks()):
        raise CacheError(f"{layout.root} holds no task.\nGive the folder that --cache named.")

    def construct(pipeline: Any) -> None:
        from seqmill.transforms.verifying import VerifyCache

        _ = pipeline | VerifyCache(layout, tasks, _conclude)

    if not runner.is_local:
        runner.run(construct, input_bytes=0)
        return tasks
    # On one machine the time goes to reading, which threads do as well and without Beam's start-up.
    with concurrent.futures.ThreadPoolExecutor(workers or _THREADS) as pool:
        by_task = pool.map(lambda task: list(task_checks(layout, task)), tasks)
        checks = [*mixture_checks(layout), *(check for each in by_task for check in each)]
        _conclude(pool.map(Check.run, checks))
    return tasks


def _conclude(findings: Iterable[Finding]) -> None:
    problems = sorted((each.task, each.problem) for each in findings if each.problem)
    if not problems:
        return
    lines = [f"task {task}: {problem}" if task else problem for task, problem in problems]
    if len(lines) > _PROBLEMS_SHOWN:
        lines[_PROBLEMS_SHOWN:] = [f"and {len(lines) - _PROBLEMS_SHOWN:,} more"]
    remedy = "Rebuild a damaged task with `seqmill build SPEC --cache DIR --force --only TASK`."
    if any("/_seqmill/builds/" in problem for _, problem in problems):
        remedy += " A damaged earlier build cannot be mended; `seqmill prune` removes it."
    raise CacheError("\n".join(["the cache is damaged.", *lines, remedy]))
