"""Keeps two builds out of one cache, and leaves nothing to remove after a crash."""

import contextlib
import dataclasses
import errno
import fcntl
import os
import random
import time
from collections.abc import Iterator

from seqmill import storage
from seqmill.cache.layout import Layout
from seqmill.cache.lease import CacheInUse, Lease

LOCAL_LEASE_SECONDS = 60
# Long enough for a cluster to start its workers, which then renew the lease.
CLUSTER_LEASE_SECONDS = 15 * 60

_RETRY_SECONDS = 0.5
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class JobLeftRunning(KeyboardInterrupt):
    """The user stopped waiting for a job that may still run. It keeps its files and its lease."""


@dataclasses.dataclass
class Lock:
    lease: Lease | None = None  # on a store, or on a mount without `flock`
    handed_over: bool = False  # to a job that outlives this process, and that releases the lease


@contextlib.contextmanager
def locked(
    layout: Layout,
    *,
    lease_seconds: int = LOCAL_LEASE_SECONDS,
    patience: float = 0,
    job_name: str = "",
) -> Iterator[Lock]:
    """Raises CacheInUse if another build still holds the cache after `patience` seconds."""
    deadline = time.monotonic() + patience
    lock = Lock()
    with contextlib.ExitStack() as held:
        while True:
            try:
                if not _take_flock(layout, held):
                    lease = Lease(layout, lease_seconds, job_name)
                    lock = held.enter_context(_leased(lease))
                break
            except CacheInUse:
                if time.monotonic() >= deadline:
                    raise
            # At random, since two that ask for a lease at the same moment are both refused.
            time.sleep(random.SystemRandom().uniform(0, 2 * _RETRY_SECONDS))
        yield lock


def _take_flock(layout: Layout, held: contextlib.ExitStack) -> bool:
    """False where there is no such lock: on a store, and on some mounts of Lustre, NFS or FUSE."""
    if not storage.is_local(layout.root):
        return False
    os.makedirs(layout.own_path(), exist_ok=True)
    with contextlib.ExitStack() as opened:
        file = opened.enter_context(open(layout.own_path("lock"), "a"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CacheInUse(
                f"another build is writing to {layout.root}.\nWait for it to end, then try again."
            ) from None
        except OSError as error:
            if error.errno in _NO_FLOCK:
                return False
            raise
        held.push(opened.pop_all())
    return True


@contextlib.contextmanager
def _leased(lease: Lease) -> Iterator[Lock]:
    lease.take()
    lock = Lock(lease)
    try:
        with lease.kept():
            yield lock
    except JobLeftRunning:
        raise
    except BaseException:
        lease.release()
        raise
    if lock.handed_over:
        lease.hold_while_queued()
    else:
        lease.release()
