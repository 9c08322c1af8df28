"""Publishing and pruning in a process that gets SIGKILL, so that no handler tidies up."""

import functools
import itertools
import multiprocessing
import os
import shutil
import signal
import sys

import pytest

from seqmill import open_cache, pipelines, storage
from seqmill.building import completion
from seqmill.cache.earlier_builds import list_builds
from seqmill.cache.publishing import publish
from tests.small_tasks import all_files, numbered, text_task, texts, write_lines

OLD, NEW = numbered(20, "old"), numbered(30, "new")
CHANGES = {"os.link", "os.rename", "os.remove", "os.rmdir"}


def was_killed(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def killed_before_change(number, work):
    changes = itertools.count()

    def kill(event, _):
        if event in CHANGES and next(changes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    return was_killed(lambda: (sys.addaudithook(kill), work()))


@pytest.fixture
def task(tmp_path):
    def task(lines):
        return text_task("t", write_lines(tmp_path / f"{len(lines)}.txt", lines), shuffle=False)

    return task


@pytest.fixture
def about_to_publish(build, task, tmp_path, monkeypatch):
    """Builds NEW. Gives a function that puts the cache back to just before it was published."""
    cache, saved, calls = tmp_path / "cache", tmp_path / "saved", []

    def save(*arguments):
        shutil.copytree(cache, saved)
        calls.append(functools.partial(publish, *arguments))
        calls[0]()

    def rewind():
        shutil.rmtree(cache)
        shutil.copytree(saved, cache)
        return calls[0]

    def about_to_publish():
        with monkeypatch.context() as patch:
            patch.setattr(completion, "publish", save)
            build(task(NEW))
        return rewind

    return about_to_publish


@pytest.mark.full
def test_a_run_and_new_readers_outlive_a_kill_at_any_step_of_publishing(
    build, task, about_to_publish, cli
):
    cache = build(task(OLD))
    dataset = open_cache(cache).get_dataset("t", shuffle=False)
    with iter(dataset) as running:
        next(running)
        state = running.get_state()

    def check_the_run():
        opened_anew = open_cache(cache).get_dataset("t", shuffle=False)
        for each in (dataset, opened_anew):
            assert [e["targets_pretokenized"] for e in each.continue_from([state])] == OLD[1:]

    rewind, seen = about_to_publish(), []
    while killed_before_change(len(seen), attempt := rewind()):
        seen.append(texts(cache, "t"))
        check_the_run()
        assert cli("prune", cache, "--keep", 1).exit_code == 0
        check_the_run()
        attempt()
        assert texts(cache, "t") == NEW
        check_the_run()
        pipelines.verify(cache)
    assert [lines for lines, _ in itertools.groupby(seen)] == [OLD, NEW]


@pytest.mark.full
@pytest.mark.parametrize("is_rebuild", [False, True])
def test_a_second_attempt_that_dies_leaves_a_finished_task_readable(
    build, task, about_to_publish, tmp_path, is_rebuild
):
    cache, remove = tmp_path / "cache", storage.remove
    if is_rebuild:
        build(task(OLD))
    attempt = about_to_publish()()

    def overtaken_then_killed(path):
        if path != str(cache / "t/COMPLETED"):
            return remove(path)
        storage.remove = remove
        attempt()
        remove(path)
        return os.kill(os.getpid(), signal.SIGKILL)

    def slow_attempt():
        storage.remove = overtaken_then_killed
        attempt()

    assert was_killed(slow_attempt) == is_rebuild  # a first build has no COMPLETED to remove
    assert texts(cache, "t") == NEW
    build(task(NEW))
    assert (cache / "t/COMPLETED").exists()


@pytest.mark.full
def test_a_prune_that_is_killed_is_finished_by_the_next(build, task, cli, tmp_path):
    build(task(OLD))
    start, outcomes = build(task(NEW)), set()
    for number in itertools.count():
        cache = shutil.copytree(start, tmp_path / f"cache{number}")
        if not killed_before_change(number, functools.partial(cli, "prune", cache)):
            break
        pipelines.verify(cache)  # so no half of a build passes for a whole one
        assert (cli("prune", cache).exit_code, texts(cache, "t")) == (0, NEW)
        assert not list_builds(open_cache(cache).layout)
        outcomes.add(frozenset(all_files(cache)))
    assert number > 5
    assert outcomes == {frozenset(all_files(cache))}
