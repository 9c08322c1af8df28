"""The lock of a cache where `flock` is not to be had: a claim that lapses unless it is renewed.

A build writes a claim file once. Each of its processes then keeps rewriting a heartbeat file beside
it. A second build may take over only if all these files are old, and does so by deleting the claim.
Each build writes its own file before it looks for the other's, so at least one of the two sees the
other, without any conditional write. Ages come from the store's clock alone.
"""

import contextlib
import dataclasses
import math
import os
import re
import threading
import time
import uuid
from collections.abc import Iterator

from seqmill import storage
from seqmill.cache.layout import Layout
from seqmill.errors import CacheError
from seqmill.hashing import digest
from seqmill.storage import object_stores

_CLAIM = "claim"
_FILE = re.compile(r".*/(?P<id>[0-9a-f]{32})\.(?P<seconds>\d+)\.[^/]+")
_QUEUED = "queued"
_QUEUE_SECONDS = 7 * 3600  # Dataflow's flexible scheduling delays a job by up to six hours
_RENEWALS_PER_TERM = 5
_MACHINE = uuid.uuid4().hex  # process ids repeat between machines

_renewed_at: dict[str, float] = {}


class CacheInUse(CacheError):
    """Another build holds the cache."""


@dataclasses.dataclass(frozen=True)
class Lease:
    layout: Layout
    seconds: int  # how long it outlives its last renewal
    job_name: str = ""  # on Dataflow, where only one job of a name can be active
    id: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    def take(self) -> None:
        storage.write(self._path(_CLAIM), b"")
        try:
            if lapsed := self._lapsed_files():
                self._remove([path for path in lapsed if path.endswith(_CLAIM)])
                # Their holder may have renewed just before it lost its claim.
                self._remove(self._lapsed_files())
        except BaseException:
            storage.remove(self._path(_CLAIM))
            raise
        _renewed_at[self.id] = time.time()

    def check(self) -> None:
        """Raises if the lease is lost. Otherwise it now lasts for most of `seconds` again."""
        if self._is_due():
            started = time.time()
            storage.write(self._heartbeat, b"")
            if self.job_name and self.id not in _renewed_at:
                storage.remove(self._queued)  # this is a worker, so the job has started
            _renewed_at[self.id] = started
        if not storage.exists(self._path(_CLAIM)):
            _renewed_at.pop(self.id, None)
            storage.remove(self._heartbeat)
            raise CacheError(
                f"this build no longer holds {self.layout.root}: it was stopped, or it stood still "
                f"for over {self.seconds} s and another build took over.\nBuild again."
            )

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Renews the lease for as long as the block runs. Costs no request until that is due."""
        if self._is_due():
            self.check()
        done = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(done,), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()

    def hold_while_queued(self) -> None:
        """Covers the time between a launcher's end and the first worker's start."""
        _renewed_at.pop(self.id, None)
        if self.job_name:
            storage.write(self._queued, b"")

    def release(self) -> None:
        storage.remove(self._path(_CLAIM))
        _renewed_at.pop(self.id, None)
        self._remove([path for path in self._write_times() if f"/{self.id}." in path])

    def _renew_until(self, done: threading.Event) -> None:
        # A lost lease is reported by the holder's next check.
        with contextlib.suppress(CacheError):
            while not done.wait(self.seconds / _RENEWALS_PER_TERM / 2):
                with contextlib.suppress(OSError):
                    if self._is_due():
                        self.check()

    def _is_due(self) -> bool:
        # Wall time, since the monotonic clock stops while a laptop sleeps.
        age = time.time() - _renewed_at.get(self.id, 0)
        return not 0 <= age < self.seconds / _RENEWALS_PER_TERM

    def _lapsed_files(self) -> list[str]:
        """The files of other leases. Raises if one of them still counts."""
        times = self._write_times()
        now = times.get(self._path(_CLAIM), 0)
        ends = {
            # If a job of our own name was queued, it has ended, or ours could not have started.
            path: times[path] + (0 if path.endswith(self._queued_name) else int(name["seconds"]))
            for path in times
            if (name := _FILE.fullmatch(path)) and name["id"] != self.id
        }
        if ends and ends[last := max(ends, key=ends.__getitem__)] > now:
            lapse = f"its lease lapses by itself in {math.ceil(ends[last] - now)} s"
            if f".{_QUEUED}-" in os.path.basename(last):
                raise CacheInUse(
                    f"another build of {self.layout.root} waits in Dataflow's queue.\nWait for it "
                    f"to end. If it was cancelled or failed to start, {lapse}; to go on sooner, "
                    f"launch under the same job name, or delete {last}."
                )
            raise CacheInUse(
                f"another build is writing to {self.layout.root}.\nWait for it to end, then try "
                f"again. If it has crashed, {lapse}."
            )
        return list(ends)

    def _write_times(self) -> dict[str, float]:
        folder, times = self.layout.own_path("leases"), {}
        if storage.is_local(folder):
            for file in storage.list_files(folder):
                with contextlib.suppress(FileNotFoundError):
                    times[file.path] = os.path.getmtime(file.path)
            return times
        found = object_stores.list_objects(folder, recursive=True)
        return {path: object_stores.written_at(info) for path, info in found.items()}

    def _remove(self, paths: list[str]) -> None:
        storage.in_parallel(storage.remove, paths, remote=True)

    @property
    def _heartbeat(self) -> str:
        # One for each process, since a store limits how often one object can be rewritten.
        return self._path(f"{_MACHINE}-{os.getpid()}")

    @property
    def _queued(self) -> str:
        return self.layout.own_path("leases", f"{self.id}.{_QUEUE_SECONDS}.{self._queued_name}")

    @property
    def _queued_name(self) -> str:
        return f"{_QUEUED}-{digest(self.job_name.encode())[:16]}"

    def _path(self, name: str) -> str:
        return self.layout.own_path("leases", f"{self.id}.{self.seconds}.{name}")
