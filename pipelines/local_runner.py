"""Runs a pipeline on Beam's FnApiRunner, safely. All use of Beam's private parts is here.

Left alone, that runner opens ports that anyone can reach, and hangs when a worker dies.
"""

import concurrent.futures
import contextlib
import functools
import re
import threading
import types
import urllib.parse
import uuid
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.runners.worker import sdk_worker
from apache_beam.transforms import environments

from seqmill.errors import JobError
from seqmill.pipelines.limits import exhausted, limits_in_force, on_exhaustion
from seqmill.pipelines.worker_pool import WorkerPool

_POOL_URN = "seqmill:env:worker_pool:v1"
_STREAM_THREADS = ("beam_control_read", "read_grpc_client_inputs", "read_state")
_WORKER_IS_GONE = "Channel closed prematurely"
_WATCH_SECONDS = 0.2
_WIND_DOWN_SECONDS = 5
_IO_ERROR = re.compile(r"^\w*Error: (\[Errno \d+\].*?)(?: \[while running .*)?$", re.MULTILINE)

_this_thread = threading.local()


def run_locally(
    construct: Callable[[beam.Pipeline], Any],
    options: PipelineOptions,
    pool: WorkerPool | None,
    workers: int,
    watch: Callable[[], None],
) -> None:
    """Runs on the pool's workers, or in this process without one. Calls `watch` meanwhile."""
    direct = options.view_as(DirectOptions)
    direct.direct_running_mode = "in_memory"  # any other mode would replace the environment
    direct.direct_num_workers = workers if pool else 1
    environment = _PoolEnvironment(str(id(pool))) if pool else None
    pipeline = beam.Pipeline(FnApiRunner(default_environment=environment), options)
    construct(pipeline)
    outcome: concurrent.futures.Future[None] = concurrent.futures.Future()

    def run() -> None:
        _this_thread.pool = pool
        try:
            pipeline.run().wait_until_finish()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    _ignore_broken_streams()
    hit_a_limit = threading.Event()
    with (
        on_exhaustion(hit_a_limit.set),
        _serving(pool, outcome) if pool else contextlib.nullcontext(),
    ):
        threading.Thread(target=run, name="seqmill-pipeline", daemon=True).start()
        while not concurrent.futures.wait([outcome], _WATCH_SECONDS).done:
            if hit_a_limit.is_set() or (pool and pool.is_needed and pool.has_died()):
                raise _breakdown(pool, hit_a_limit.is_set())
            watch()
        # Beam may notice the loss of a worker before we do.
        failure = outcome.exception()
        if pool and (
            isinstance(failure, grpc.RpcError) or str(failure).startswith(_WORKER_IS_GONE)
        ):
            raise _breakdown(pool, hit_a_limit.is_set())
    try:
        outcome.result()
    except RuntimeError as error:
        # From a worker process an exception arrives as the text of its traceback.
        if found := _IO_ERROR.findall(str(error)):
            raise OSError(found[-1]) from error
        raise


def _breakdown(pool: WorkerPool | None, hit_a_limit: bool) -> JobError:
    # Compiled code that runs into a limit just aborts its worker.
    if hit_a_limit or (pool and pool.hit_a_limit) or limits_in_force():
        return exhausted()
    return JobError(
        "a worker process died, perhaps killed for lack of memory.\n"
        "Run the same command again, with fewer --workers if so. Finished work is kept."
    )


def run_worker(worker_id: str, control_address: str) -> None:
    _ignore_broken_streams()
    sdk_worker.print = lambda *_, **__: None  # the launcher gets each traceback anyway
    sdk_worker.SdkHarness(
        control_address,
        worker_id=worker_id,
        runner_capabilities=worker_handlers.FNAPI_RUNNER_CAPABILITIES,
    ).run()


@environments.Environment.register_urn(_POOL_URN, bytes)
class _PoolEnvironment(environments.Environment):
    def __init__(self, pool_id: str) -> None:
        super().__init__(environments.python_sdk_capabilities())
        self._pool_id = pool_id

    def to_runner_api_parameter(self, context: Any) -> tuple[str, bytes]:
        return _POOL_URN, self._pool_id.encode()

    @staticmethod
    def from_runner_api_parameter(payload: bytes, *_: Any) -> "_PoolEnvironment":
        return _PoolEnvironment(payload.decode())


@worker_handlers.WorkerHandler.register_environment(_POOL_URN, bytes)
class _PoolWorker(worker_handlers.GrpcWorkerHandler):
    pools: ClassVar[dict[int, tuple[WorkerPool, list["_PoolWorker"]]]] = {}

    def __init__(self, payload: bytes, *args: Any) -> None:
        super().__init__(*args)
        self._pool, siblings = self.pools[int(payload)]
        siblings.append(self)

    def port_from_worker(self, port: str) -> str:
        return port  # a whole address, from `_private_server`

    def start_worker(self) -> None:
        self._pool.start_worker(self.worker_id, self.control_address)

    def close(self) -> None:
        self._pool.is_needed = False
        super().close()

    def stop_worker(self) -> None:
        pass


@functools.cache
def _ignore_broken_streams() -> None:
    """Beam's reading threads raise when the other side is gone, which is reported elsewhere."""
    earlier_hook = threading.excepthook

    def hook(event: threading.ExceptHookArgs) -> None:
        is_beams = event.thread and event.thread.name in _STREAM_THREADS
        if not (is_beams and isinstance(event.exc_value, grpc.RpcError)):
            earlier_hook(event)

    threading.excepthook = hook


def _private_server(*args: Any, **kwargs: Any) -> grpc.Server:
    """For a pool's job, a server on a Unix socket instead of a port. It takes code to run."""
    server = grpc.server(*args, **kwargs)
    if pool := getattr(_this_thread, "pool", None):
        path = urllib.parse.quote(f"{pool.socket_folder}/{uuid.uuid4().hex[:8]}")
        server.add_insecure_port(address := f"unix:{path}")
        server.add_insecure_port = lambda _: address
    return server


@contextlib.contextmanager
def _serving(pool: WorkerPool, outcome: concurrent.futures.Future) -> Iterator[None]:
    handlers: list[_PoolWorker] = []
    _PoolWorker.pools[id(pool)] = pool, handlers
    worker_handlers.grpc = types.SimpleNamespace(**vars(grpc) | {"server": _private_server})
    try:
        yield
    finally:
        del _PoolWorker.pools[id(pool)]
        for handler in handlers:
            # Frees the runner's thread, if it still waits for a worker.
            with contextlib.suppress(RuntimeError):
                handler.control_conn.abort(JobError("the job was stopped"))
        pool.close()
        # Beam logs errors as it winds down, which must happen while its logging is off.
        concurrent.futures.wait([outcome], _WIND_DOWN_SECONDS)
