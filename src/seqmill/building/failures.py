"""Lets a task fail without failing the job: its error travels on as data."""

import contextlib
import dataclasses
import errno
from collections.abc import Iterator

from seqmill.building.inputs import check_unchanged
from seqmill.building.job import Job
from seqmill.building.unit_runner import located_errors
from seqmill.building.uses import recording_uses
from seqmill.errors import SeqmillError
from seqmill.sources.base import Split

_PASSING_ERRNOS = {errno.EIO, errno.ESTALE, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}


@dataclasses.dataclass
class Failure:
    message: str | None = None


@contextlib.contextmanager
def failing_task(job: Job, task: str) -> Iterator[Failure]:
    """Catches the task's own errors, and notes them so that its other units skip their work."""
    failure = Failure()
    try:
        try:
            yield failure
        except (SeqmillError, FileNotFoundError, EOFError):
            check_unchanged(job.plans[task])  # the likelier cause, if an input did change
            raise
    except SeqmillError as error:
        if job.is_on_cluster and _may_pass(error.__cause__):
            raise  # a cluster tries again; the local runner would only give up on every task
        failure.message = str(error)
        job.note_failure(task, failure.message)


@contextlib.contextmanager
def failing_split(job: Job, task: str, split: Split) -> Iterator[Failure]:
    """As `failing_task`, for work on a split's records: the message names the file and line."""
    with (
        failing_task(job, task) as failure,
        located_errors(job.plans[task].task, split),
        recording_uses(job, task),
    ):
        yield failure


def _may_pass(cause: BaseException | None) -> bool:
    """Whether the user's code met a failure of the network or a disk, which may not recur."""
    return isinstance(cause, ConnectionError | TimeoutError) or (
        isinstance(cause, OSError) and cause.errno in _PASSING_ERRNOS
    )
