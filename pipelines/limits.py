"""Names the limit that a job ran into, when the system refuses it a thread or memory."""

import contextlib
import resource
import threading
from collections.abc import Callable, Iterator

from seqmill.errors import JobError, SeqmillError

# From a worker process an exception arrives as text.
_SIGNS = (
    "can't start new thread",
    "MemoryError",
    "out of memory",
    "Cannot allocate memory",
    "Failed to launch worker thread",  # Arrow's
    "failed to map segment from shared object",
)
_MEMORY_LIMITS = {resource.RLIMIT_AS: "ulimit -v", resource.RLIMIT_DATA: "ulimit -d"}


def is_exhaustion(error: BaseException | None) -> bool:
    if error is None:
        return False
    text = f"{type(error).__name__}: {error}"
    return any(sign in text for sign in _SIGNS) or is_exhaustion(error.__cause__)


def limits_in_force() -> list[str]:
    soft = {command: resource.getrlimit(kind)[0] for kind, command in _MEMORY_LIMITS.items()}
    return [
        f"{size >> 20:,} MB for each process (`{command}`)"
        for command, size in soft.items()
        if size != resource.RLIM_INFINITY
    ]


def exhausted() -> JobError:
    if limits := limits_in_force():
        problem = f"its memory is limited to {' and '.join(limits)}, and threads count towards that"
    else:
        problem = "check the free memory, `ulimit -u`, and the container's limit on processes"
    return JobError(
        f"the system refused this job a thread or more memory: {problem}.\n"
        "Raise the limit or pass --workers 1, then run the same command again."
    )


@contextlib.contextmanager
def on_exhaustion(react: Callable[[], None]) -> Iterator[None]:
    """Reacts when any thread runs into a limit. Beam and gRPC would log that, and wait forever."""
    earlier_start, earlier_hook = threading.Thread.start, threading.excepthook

    def start(self: threading.Thread) -> None:
        try:
            earlier_start(self)
        except RuntimeError as error:
            if is_exhaustion(error):
                react()
            raise

    def hook(event: threading.ExceptHookArgs) -> None:
        if is_exhaustion(event.exc_value):
            react()
        else:
            earlier_hook(event)

    threading.Thread.start, threading.excepthook = start, hook  # type: ignore[method-assign]
    try:
        yield
    finally:
        threading.Thread.start = earlier_start  # type: ignore[method-assign]
        threading.excepthook = earlier_hook


@contextlib.contextmanager
def naming_limits() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Our own errors may quote the user's data, so their text counts only under a limit.
        is_doubtful = isinstance(error, SeqmillError) and not limits_in_force()
        if is_exhaustion(error.__cause__ if is_doubtful else error):
            raise exhausted() from None
        raise
