import itertools
import shutil

import pytest

import seqmill
from seqmill import CacheError, pipelines, storage
from seqmill.building import completion
from seqmill.cache.earlier_builds import list_builds
from seqmill.cache.layout import Layout
from seqmill.reading.cached_task import find_task
from tests.small_tasks import all_files, numbered, text_task, texts, write_lines

OLD, NEW = numbered(20, "old"), numbered(30, "new")


@pytest.mark.full
def test_a_failure_at_any_file_operation_of_publishing_leaves_no_blend(
    build, tmp_path, monkeypatch, stored, cli
):
    def task(lines, shards):
        path = write_lines(tmp_path / f"{len(lines)}.txt", lines)
        return text_task("t", path, shuffle=False, shards={"train": shards})

    old_cache = build(task(OLD, 3), cache=tmp_path / "old")
    new_task = task(NEW, 2)
    new_files = all_files(build(new_task, cache=tmp_path / "new"))
    publish, states = completion.publish, []
    old_build = find_task(Layout(str(old_cache)), "t").build

    for allowed in itertools.count():
        operations = itertools.count()

        def failing(operation, operations=operations, allowed=allowed):
            def counted(*args, **kwargs):
                if next(operations) >= allowed:
                    raise OSError("the disk is gone")
                return operation(*args, **kwargs)

            return counted

        def publish_until_failure(*args, failing=failing):
            with monkeypatch.context() as patch:
                for name in ("write", "put_in_place", "remove"):
                    patch.setattr(storage, name, failing(getattr(storage, name)))
                publish(*args)

        cache = shutil.copytree(old_cache, tmp_path / f"cache{allowed}")
        running = seqmill.open_cache(cache).random_access("t")
        with monkeypatch.context() as patch:
            patch.setattr(completion, "publish", publish_until_failure)
            try:
                build(new_task, cache=cache)
                break
            except OSError:
                pass
        states.append({tuple(OLD): "old", tuple(NEW): "new"}[tuple(texts(cache, "t"))])
        if (cache / "t" / "COMPLETED").exists():  # as seqio sees it
            assert len(stored(cache, "t")) == len(texts(cache, "t"))
        assert [each["targets_pretokenized"] for each in running] == OLD
        assert cli("prune", cache, "--keep", 1).exit_code == 0
        build(new_task, cache=cache)
        (kept,) = list_builds(Layout(str(cache)))
        assert (texts(cache, "t"), kept.name) == (NEW, old_build)
        assert [each["targets_pretokenized"] for each in running] == OLD
        cli("prune", cache)
        assert all_files(cache) == new_files

    assert [state for state, _ in itertools.groupby(states)] == ["old", "new"]


@pytest.mark.parametrize("is_rebuild", [False, True])
def test_a_slow_second_attempt_harms_nothing_wherever_it_is_overtaken(
    build, tmp_path, monkeypatch, is_rebuild
):
    def task(lines):
        return text_task("t", write_lines(tmp_path / f"{len(lines)}.txt", lines), shuffle=False)

    publish, start = completion.publish, tmp_path / "start"
    start.mkdir()
    if is_rebuild:
        build(task(OLD), cache=start)
    # Published once here, so that each round can repeat just that step.
    saved = []

    def save(layout, manifest, staged, *rest):
        saved.extend([shutil.copytree(layout.root, tmp_path / "staged"), layout, manifest, staged])
        saved.append(rest)
        publish(layout, manifest, staged, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(completion, "publish", save)
        cache = build(task(NEW), cache=start)
    before, layout, manifest, staged, rest = saved

    for turn in itertools.count():
        shutil.rmtree(cache)
        shutil.copytree(before, cache)
        operations = itertools.count()

        def overtaken(operation, operations=operations, turn=turn):
            def counted(*args, **kwargs):
                if next(operations) == turn:  # the other attempt runs whole, and the job ends
                    publish(layout, manifest, staged, *rest)
                    shutil.rmtree(staged)
                return operation(*args, **kwargs)

            return counted

        with monkeypatch.context() as patch:
            for name in ("write", "put_in_place", "remove", "read", "glob", "list_files"):
                patch.setattr(storage, name, overtaken(getattr(storage, name)))
            publish(layout, manifest, staged, *rest)
        assert (cache / "t" / "COMPLETED").exists(), turn
        assert texts(cache, "t") == NEW
        assert len({each.name for each in list_builds(layout)}) == is_rebuild
        pipelines.verify(cache)  # which checks the kept build too
        if next(operations) <= turn:
            break
    assert turn > 15


def test_a_failing_task_keeps_its_old_cache_and_does_not_cost_the_others(build, tmp_path):
    bad = write_lines(tmp_path / "bad.txt", OLD)
    cache = build(text_task("bad", bad, shuffle=False))
    bad.write_bytes(b"fine\n\xff\n")
    good = text_task("good", write_lines(tmp_path / "good.txt", NEW), shuffle=False)
    with pytest.raises(pipelines.TasksFailed, match=r"task bad, \S+bad.txt line 2") as caught:
        build(text_task("bad", bad), good, text_task("never", bad))
    assert caught.value.result.built == ["good"]
    assert (texts(cache, "bad"), texts(cache, "good")) == (OLD, NEW)
    assert not (cache / "never").exists()
    assert {path.name for path in (cache / "_seqmill").iterdir()} == {"lock", "vocabularies"}


def test_rebuilding_leaves_nested_tasks_and_other_peoples_files_alone(build, tmp_path):
    path = write_lines(tmp_path / "a.txt", OLD)
    cache = build(text_task("a:b", path, shuffle=False))
    build(text_task("a", path, shards={"train": 3}))
    (cache / "a" / "notes.txt").write_text("mine")
    build(text_task("a", write_lines(tmp_path / "b.txt", NEW), shuffle=False))
    assert (texts(cache, "a"), texts(cache, "a:b")) == (NEW, OLD)
    assert (cache / "a" / "notes.txt").read_text() == "mine"
    assert [path.name for path in (cache / "a").glob("*.tfrecord-*")] == [
        "train.tfrecord-00000-of-00001"
    ]


@pytest.mark.parametrize("name", ["COMPLETED", "manifest.json", "thesis.tex"])
def test_a_folder_that_seqmill_did_not_write_is_refused(build, tmp_path, name):
    theirs = write_lines(tmp_path / "cache" / "t" / name, ["{}"])
    with pytest.raises(CacheError, match="did not write"):
        build(text_task("t", write_lines(tmp_path / "a.txt", OLD)), force=True)
    assert (all_files(theirs.parent), theirs.read_text()) == ({name}, "{}\n")


def test_a_second_build_into_the_same_folder_is_refused(build, tmp_path):
    task = text_task("t", write_lines(tmp_path / "a.txt", OLD), shuffle=False)
    refusals = []

    class Intruder(pipelines.BuildObserver):
        def planned(self, verdicts):
            with pytest.raises(CacheError, match="another build is writing") as caught:
                build(task)
            refusals.append(caught)

    assert texts(build(task, observer=Intruder()), "t") == OLD
    assert len(refusals) == 1


def test_a_name_that_was_a_mixture_can_become_a_task(build, tmp_path):
    build(text_task("a", write_lines(tmp_path / "a.txt", OLD)), seqmill.Mixture("m", ["a"]))
    cache = build(text_task("m", write_lines(tmp_path / "b.txt", NEW), shuffle=False))
    assert texts(cache, "m") == NEW
