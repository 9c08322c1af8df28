"""Writes what a pass has learnt, or notes why there is nothing to write."""

import contextlib
from collections.abc import Callable, Iterator

from seqmill import storage
from seqmill.building.failures import Failure
from seqmill.building.job import Job
from seqmill.errors import SeqmillError
from seqmill.learning.texts import TextSizes
from seqmill.learning.training_requests import TrainingRequest


@contextlib.contextmanager
def failing_alone(job: Job, title: str) -> Iterator[Failure]:
    """Lets one vocabulary or analysis fail while the job's others are finished."""
    failure = Failure()
    try:
        yield failure
    except SeqmillError as error:
        failure.message = str(error)
        job.note_failure(title, failure.message)


def write_vocabulary(
    job: Job, request: TrainingRequest, text_sizes: TextSizes, make: Callable[[], bytes]
) -> str | None:
    """Returns why it could not be made, if so."""
    with failing_alone(job, request.title) as failure:
        text_sizes.check(job, request)
        content = make()
        # Another job may have written the file meanwhile, and a build may have used it since.
        if request.replaces or not storage.exists(request.path):
            storage.write(request.path, content, durable=True)
    return failure.message
