"""Runs a job that reads whole splits before a build, to learn something from them."""

import contextlib
import dataclasses
import os
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from seqmill.building.job import Job
from seqmill.building.plan import TaskPlan, unit_bytes_for
from seqmill.building.staging import new_job
from seqmill.cache.layout import Layout
from seqmill.cache.lock import JobLeftRunning
from seqmill.errors import JobError, SeqmillError, SpecError
from seqmill.pipelines.runners import Runner
from seqmill.preprocessors.tf_transform import FAILED_ON_A_VALUE

# A unit sends each of its distinct words once, so larger units mean less to shuffle.
_UNITS_OF_A_LARGE_JOB = 1024
_LARGEST_UNIT_BYTES = 64 << 20
_SPEED_WITH_USERS_CODE = 4

_BAD_VALUE_IN_TENSORFLOW = "errors_impl.InvalidArgumentError"


@dataclasses.dataclass(frozen=True)
class PassResult:
    """Paths of vocabularies, or names of analysed tasks."""

    made: list[str]
    kept: list[str]
    is_finished: bool  # False if the job was only submitted


class PassFailed(JobError):
    def __init__(self, messages: dict[str, str]) -> None:
        super().__init__("\n\n".join(sorted(set(messages.values()))))
        self.messages = messages  # by the title of a result, or the name of a task


def run_pass(
    runner: Runner,
    plans: list[TaskPlan],
    learners: Callable[[Job], list[Any]],
    *,
    titles: Sequence[str],
    folder: str,
    uses_tft: bool,
) -> None:
    """Runs one pipeline. `learners` is called with Beam imported, and makes a transform for each
    title. A job on other machines keeps its working files below `folder`."""
    _check_runner(runner, folder, uses_tft)

    def learn(job: Job) -> Any:
        from seqmill.transforms.full_pass import FullPass

        return FullPass(job, learners(job))

    with working_folder(runner, folder) as chosen:
        run_job(runner, plans, learn, titles, chosen, speed_over_a_build=16)


@contextlib.contextmanager
def working_folder(runner: Runner, shared: str, scratch: str | None = None) -> Iterator[str]:
    """`shared` on a cluster. Otherwise a temporary folder, which is made in `scratch` if given."""
    if not runner.is_local:
        yield shared
        return
    if scratch:
        os.makedirs(scratch, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix="seqmill-", dir=scratch, ignore_cleanup_errors=True
    ) as folder:
        yield folder


def run_job(
    runner: Runner,
    plans: list[TaskPlan],
    transform: Callable[[Job], Any],
    titles: Sequence[str],
    folder: str,
    speed_over_a_build: int = 32,
) -> None:
    """`transform` is called with Beam imported. The job notes its failures under the `titles`.

    A pass does not tokenize, so it takes `speed_over_a_build` times as much input as a build does
    to be worth starting worker processes. That is, unless the user's own code takes the time.
    """
    for plan in plans:
        paths = (file.path for files in plan.inputs.values() for file in files)
        runner.check_reachable(paths, f"task {plan.task.name}")
    size = sum(plan.size for plan in plans)
    unit_bytes = max(unit_bytes_for(plans), min(size // _UNITS_OF_A_LARGE_JOB, _LARGEST_UNIT_BYTES))
    job = new_job(Layout(folder), plans, spill=runner.is_local, unit_bytes=unit_bytes)
    if any(plan.code.functions for plan in plans):
        speed_over_a_build = min(speed_over_a_build, _SPEED_WITH_USERS_CODE)
    try:
        runner.run(lambda pipeline: pipeline | transform(job), size // speed_over_a_build)
    except JobLeftRunning:
        raise
    except Exception as error:
        explained = _explain(job, titles, error)
        job.clean_up()
        if explained is None:
            raise
        raise explained from None
    if runner.is_dry:
        job.clean_up()


def _check_runner(runner: Runner, folder: str, uses_tft: bool) -> None:
    if runner.name == "dask":
        raise SpecError(
            "Dask would run only part of this job's graph, and report success.\n"
            "Run this command without --runner, and then the build on Dask."
        )
    if uses_tft and not runner.is_local and folder.startswith("s3://"):
        raise SpecError(
            f"tensorflow-transform cannot keep its working files in {folder}.\n"
            "Use a path on gs://, or run this command without --runner."
        )


def _explain(job: Job, titles: Sequence[str], error: Exception) -> SeqmillError | None:
    """From a worker an exception arrives as text, so the messages are read from their files."""
    if isinstance(error, SpecError):
        return None
    if messages := {key: found for key in [*titles, *job.plans] if (found := job.failure_of(key))}:
        return PassFailed(messages)
    if _BAD_VALUE_IN_TENSORFLOW in "".join(traceback.format_exception(error)):
        return JobError(f"{' or '.join(titles)}: the function {FAILED_ON_A_VALUE}")
    return None
