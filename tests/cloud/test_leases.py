import concurrent.futures
import errno
import fcntl
import threading
import time

import pytest

import seqmill
from seqmill import pipelines, storage
from seqmill.cache.layout import Layout
from seqmill.cache.lease import Lease
from seqmill.cache.lock import locked
from seqmill.storage import object_stores
from tests.cloud.projects import data_in, leftovers, names_in, write_project


@pytest.fixture
def skip_ahead(monkeypatch):
    """Makes everything that is on the store by now look older."""
    ages, written_at = {}, object_stores.written_at

    def aged(info):
        moment = written_at(info)
        return moment - sum(seconds for when, seconds in ages.items() if moment <= when)

    monkeypatch.setattr(object_stores, "written_at", aged)
    return lambda seconds: ages.update({time.time(): seconds})


def test_a_second_build_is_refused_and_changes_nothing(memory, vocabulary, tmp_path):
    with locked(Layout(memory)):
        before = names_in(memory)
        with pytest.raises(seqmill.CacheError, match=r"(?s)another build.*lapses by itself in \d+"):
            pipelines.build(write_project(tmp_path, vocabulary), memory)
        assert names_in(memory) == before
    assert names_in(memory) == []


def test_a_crashed_build_leaves_nothing_to_remove(
    memory, vocabulary, tmp_path, expected, skip_ahead
):
    spec = write_project(tmp_path, vocabulary)
    Lease(Layout(memory), seconds=60).take()
    storage.write(f"{memory}/_seqmill/staging/crashed/plan.pickle", b"")
    skip_ahead(50)
    with pytest.raises(seqmill.CacheError, match="another build"):
        pipelines.build(spec, memory)
    skip_ahead(11)
    pipelines.build(spec, memory)
    assert data_in(memory) == expected
    assert leftovers(memory) == []


def test_a_lease_that_is_kept_outlives_its_term(memory, skip_ahead):
    with locked(Layout(memory), lease_seconds=5):
        skip_ahead(60)
        deadline = time.monotonic() + 30
        while len(leftovers(memory)) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        with pytest.raises(seqmill.CacheError, match="another build"), locked(Layout(memory)):
            pass


def test_a_build_that_was_taken_over_publishes_nothing(memory, vocabulary, tmp_path, skip_ahead):
    newcomer = Lease(Layout(memory), seconds=60)

    class StandsStill(pipelines.BuildObserver):
        def planned(self, verdicts):
            skip_ahead(61)
            newcomer.take()

    with pytest.raises(seqmill.CacheError, match="another build took over"):
        pipelines.build(write_project(tmp_path, vocabulary), memory, observer=StandsStill())
    assert all(name.startswith("_seqmill/") for name in names_in(memory))
    newcomer.check()


def test_a_holder_that_renews_during_a_takeover_keeps_the_newcomer_out(
    memory, skip_ahead, monkeypatch
):
    holder, remove = Lease(Layout(memory), seconds=60), storage.remove
    holder.take()
    skip_ahead(61)

    woken = time.time() + 61

    def renew_first(path):
        if holder.id in path:
            with monkeypatch.context() as later:
                later.setattr(time, "time", lambda: woken)
                holder.check()
        remove(path)

    monkeypatch.setattr(storage, "remove", renew_first)
    with pytest.raises(seqmill.CacheError, match="another build"):
        Lease(Layout(memory), seconds=60).take()


def test_a_queued_job_keeps_its_lease_until_a_worker_starts(memory, skip_ahead):
    with locked(Layout(memory), job_name="first") as lock:
        lock.handed_over = True
    skip_ahead(6 * 3600)
    with pytest.raises(seqmill.CacheError, match="waits in Dataflow's queue"):
        Lease(Layout(memory), 60, "second").take()
    lock.lease.check()  # a worker starts, and then crashes
    skip_ahead(61)
    Lease(Layout(memory), 60, "second").take()


def test_a_launch_of_the_same_name_takes_over_from_a_job_that_never_started(memory, skip_ahead):
    with locked(Layout(memory), job_name="first") as lock:
        lock.handed_over = True
    skip_ahead(61)
    with locked(Layout(memory), job_name="first"):
        pass
    assert leftovers(memory) == []


def test_a_mount_without_flock_is_locked_by_a_lease(tmp_path, vocabulary, expected, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    spec, cache = write_project(tmp_path, vocabulary), tmp_path / "cache"
    with locked(Layout(str(cache))), pytest.raises(seqmill.CacheError, match="another build"):
        pipelines.build(spec, cache)
    pipelines.build(spec, cache)
    assert (data_in(cache), leftovers(cache)) == (expected, [])


def test_of_many_that_ask_at_once_one_holds_the_cache_at_a_time(memory):
    inside, start = [], threading.Barrier(4)

    def hold(number):
        start.wait()
        with locked(Layout(memory), patience=60):
            inside.append(number)
            time.sleep(0.02)
            return inside == [number] and inside.pop() == number

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(hold, range(4))) == [True] * 4
