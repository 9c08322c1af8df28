"""The threads that read ahead of one iterator."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_NAME = "seqmill-reader"
_MOST_JOBS = 32
_MOST_REQUESTS = 48


class Threads:
    """Jobs wait for requests, so each kind has threads of its own. They start when needed."""

    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self) -> None:
        self._process = os.getpid()
        self._jobs = ThreadPoolExecutor(_MOST_JOBS, _NAME)
        self._requests = ThreadPoolExecutor(_MOST_REQUESTS, _NAME)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_finalizing():
            return  # the threads have ended, and this module's names may be gone already
        if os.getpid() != self._process:
            return  # after a fork, the threads and their locks belong to the parent
        # The garbage collector may close an iterator in one of the threads being joined.
        can_wait = not threading.current_thread().name.startswith(_NAME)
        self._requests.shutdown(wait=False, cancel_futures=True)
        self._jobs.shutdown(wait=can_wait, cancel_futures=True)
        self._requests.shutdown(wait=can_wait)

    def start(self, job: Callable[[T], R], argument: T) -> Future[R]:
        return self._jobs.submit(job, argument)

    def request(self, request: Callable[..., R], *arguments: object) -> Future[R]:
        return self._requests.submit(request, *arguments)

    def map(self, request: Callable[[T], R], arguments: Sequence[T]) -> list[R]:
        if len(arguments) == 1:
            return [request(arguments[0])]
        return list(self._requests.map(request, arguments))


def map_in_threads(request: Callable[[T], R], arguments: Sequence[T]) -> list[R]:
    with Threads() as threads:
        return threads.map(request, arguments)
