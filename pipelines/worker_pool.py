"""The worker processes of a local job.

One clean process imports Beam while the launcher does the same, then forks the workers. It watches
them, and ends them all when one dies or when the launcher does, however that ends.
"""

import contextlib
import gc
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from seqmill.pipelines.limits import is_exhaustion, on_exhaustion

_POLL_SECONDS = 0.05
_HIT_A_LIMIT = "hit-a-limit"  # a file beside the sockets
_LONGEST_TMPDIR = 60
_WORKER_ENVIRONMENT = {
    # Workers are the parallelism; threads within each would only fight over the cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # Batches are a few MB each. By default their memory goes back to the system every time.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class WorkerPool:
    """The launcher's side."""

    def __init__(self) -> None:
        self.is_needed = True  # until the job has no more work, after which workers may exit
        # Only this user can enter it. The path of a socket may have about 100 bytes.
        is_short = len(os.fsencode(tempfile.gettempdir())) < _LONGEST_TMPDIR
        self.socket_folder = tempfile.mkdtemp(prefix="seqmill-", dir=None if is_short else "/tmp")
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                f"from {__name__} import serve; serve()",
                self.socket_folder,
            ],
            stdin=subprocess.PIPE,
            env=_WORKER_ENVIRONMENT | os.environ,
            start_new_session=True,  # Ctrl-C is for the launcher alone
            bufsize=0,
        )

    def start_worker(self, worker_id: str, control_address: str) -> None:
        assert self._process.stdin
        request = json.dumps([worker_id, control_address, list(map(str, sys.path))])
        with contextlib.suppress(BrokenPipeError):  # `has_died` reports it
            self._process.stdin.write(request.encode() + b"\n")

    def has_died(self) -> bool:
        # Not reaped until `close`, so that the group's id cannot go to another process.
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        if hasattr(os, "waitid"):
            return os.waitid(os.P_PID, self._process.pid, flags) is not None
        return self._process.poll() is not None

    @property
    def hit_a_limit(self) -> bool:
        return os.path.exists(os.path.join(self.socket_folder, _HIT_A_LIMIT))

    def close(self) -> None:
        assert self._process.stdin
        if self._process.stdin.closed:
            return
        self._process.stdin.close()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        shutil.rmtree(self.socket_folder, ignore_errors=True)


def _requests() -> Iterator[list]:
    """Ends when the launcher is gone, or when a worker is."""
    with open(0, "rb", buffering=0, closefd=False) as launcher:
        while not _a_worker_died():
            if select.select([launcher], [], [], _POLL_SECONDS)[0]:
                if not (line := launcher.readline()):
                    return
                yield json.loads(line)


def _a_worker_died() -> bool:
    try:
        return os.waitpid(-1, os.WNOHANG)[0] != 0
    except ChildProcessError:
        return False


def serve() -> None:
    """The pool's own side."""
    socket_folder = sys.argv[1]
    marker = os.path.join(socket_folder, _HIT_A_LIMIT)

    def give_up() -> None:
        os.close(os.open(marker, os.O_CREAT))
        os._exit(1)

    try:
        with on_exhaustion(give_up):
            _fork_workers()
    except Exception as error:
        if is_exhaustion(error) or isinstance(error, BlockingIOError):  # from a refused fork
            give_up()
        raise
    if not os.path.exists(marker):
        shutil.rmtree(socket_folder, ignore_errors=True)  # the launcher may have been killed
    os.killpg(0, signal.SIGKILL)


def _fork_workers() -> None:
    from seqmill.pipelines.quiet import quiet_libraries

    with quiet_libraries():
        gc.disable()  # it would take a third of the imports' time, and find nothing
        import seqmill.transforms  # noqa: F401 (once, for all workers)
        from seqmill.pipelines.local_runner import run_worker

        gc.freeze()  # or each worker would copy the pages that it looks through
        gc.enable()

        for worker_id, control_address, import_path in _requests():
            if os.fork() == 0:
                try:
                    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                    sys.path[:] = import_path
                    run_worker(worker_id, control_address)
                    signal.pause()  # to the pool, a worker that exits has died
                finally:
                    os._exit(1)
