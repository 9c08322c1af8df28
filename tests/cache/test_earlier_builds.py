import itertools
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import seqmill
from seqmill import CacheError, pipelines, storage
from seqmill.cache.earlier_builds import list_builds
from seqmill.cache.layout import Layout
from seqmill.cache.lock import locked
from seqmill.cli.main import app
from tests.small_tasks import all_files, numbered, text_task, texts, write_lines

A, B, C = numbered(20, "a"), numbered(30, "b"), numbered(20, "c")
SPEC = """
vocabularies: {main: {type: bytes}}
tasks: {t: {source: {type: text, splits: {train: a.txt}}, output_features: {text: main}}}
"""


@pytest.fixture
def rebuild(build, tmp_path):
    def rebuild(lines, name="t", shards=2, **options):
        path = write_lines(tmp_path / "lines.txt", lines)
        return build(text_task(name, path, shuffle=False, shards={"train": shards}), **options)

    return rebuild


def read(examples):
    return [each["targets_pretokenized"] for each in examples]


def kept(cache):
    return [each.name for each in list_builds(Layout(str(cache)))]


def newest(cache, task="t"):
    return seqmill.open_cache(cache).catalog.task(task)


@pytest.mark.full
def test_readers_stay_on_their_build_through_any_rebuilds(rebuild):
    versions, readers = [(A, 2), (B, 3), (C, 2), (A, 2), (B, 1)], []
    for lines, shards in versions:
        cache = seqmill.open_cache(rebuild(lines, shards=shards))
        readers += [
            (lines, cache.get_dataset("t", shuffle=False)),
            (lines, cache.random_access("t")),
        ]
        assert [read(reader) for _, reader in readers] == [lines for lines, _ in readers]
    assert len(kept(cache.layout.root)) == 3


def test_a_rebuild_with_the_same_bytes_keeps_nothing(rebuild):
    files = all_files(rebuild(A))
    assert all_files(rebuild(A, force=True)) == files


def test_a_task_that_is_rebuilt_while_it_is_opened_can_be_read(rebuild, monkeypatch):
    cache, list_files = rebuild(A), storage.list_files

    def rebuild_then_list(path, **options):
        if path == str(cache / "t"):
            monkeypatch.undo()
            rebuild(B)
        return list_files(path, **options)

    monkeypatch.setattr(storage, "list_files", rebuild_then_list)
    assert (texts(cache, "t"), texts(cache, "t")) == (A, B)


def test_a_copy_of_the_cache_has_the_earlier_builds(rebuild, tmp_path):
    first = newest(rebuild(A)).build
    copy = shutil.copytree(rebuild(B), tmp_path / "copy [1]")
    assert newest(copy).earlier_builds() == [first]
    assert newest(copy).at_build(first).num_examples("train") == len(A)
    with pytest.raises(CacheError, match="is not in this cache"):
        newest(copy).at_build("*")


def test_a_damaged_task_can_still_be_replaced(rebuild):
    (rebuild(A) / "t/train.tfrecord-00001-of-00002").unlink()
    cache = rebuild(B)
    assert texts(cache, "t") == B
    with pytest.raises(CacheError, match=r"builds/t/@.* is missing(.|\n)*seqmill prune"):
        pipelines.verify(cache)


def test_build_and_show_tell_of_earlier_builds(cli, tmp_path):
    (tmp_path / "spec.yaml").write_text(SPEC)
    cache = tmp_path / "cache"

    def build(lines):
        write_lines(tmp_path / "a.txt", lines)
        return cli("build", tmp_path / "spec.yaml", "--cache", cache).stdout

    assert "Earlier" not in build(A)
    first = newest(cache).build
    last_line = build(B).splitlines()[-1]
    size = sum(p.stat().st_size for p in (cache / "_seqmill/builds").rglob("*") if p.is_file())
    assert last_line.startswith(f"Earlier builds take {size / 1000:.1f} kB.")
    assert first in cli("show", cache).stdout
    (listed,) = json.loads(cli("show", cache, "--json").stdout)["earlier_builds"]
    assert (listed["task"], listed["name"], listed["size"]) == ("t", first, size)


def test_prune_removes_the_oldest_first_and_a_reader_of_one_is_told(rebuild, cli):
    cache = rebuild(A)
    running, names = seqmill.open_cache(cache).random_access("t"), [newest(cache).build]
    names.insert(0, newest(rebuild(B)).build)
    files = all_files(rebuild(C))
    assert cli("prune", cache, "--dry-run").stdout.count("Would remove build") == 2
    assert (all_files(cache), kept(cache)) == (files, names)
    cli("prune", cache, "--keep", 1)
    assert kept(cache) == names[:1]
    with pytest.raises(CacheError, match=f"build {names[1]} of task t .*`seqmill prune`"):
        running[0]
    cli("prune", cache)
    assert not (cache / "_seqmill/builds").exists()
    assert (texts(cache, "t"), cli("prune", cache).stdout) == (C, "Nothing was removed.\n")


def test_prune_spares_the_only_whole_build_of_a_task_that_is_half_published(
    rebuild, cli, monkeypatch
):
    cache, put_in_place = rebuild(A), storage.put_in_place

    def fail_at_the_manifest(staged, path):
        if path == str(cache / "t/manifest.json"):
            raise OSError("the disk is gone")
        put_in_place(staged, path)

    monkeypatch.setattr(storage, "put_in_place", fail_at_the_manifest)
    with pytest.raises(OSError, match="disk is gone"):
        rebuild(B)
    cli("prune", cache)
    assert texts(cache, "t") == A


def test_prune_waits_for_no_build_and_refuses_a_folder_that_is_no_cache(rebuild, cli, tmp_path):
    rebuild(A)
    with locked(Layout(str(cache := rebuild(B)))):
        assert "another build is writing" in cli("prune", cache).stderr
    assert len(kept(cache)) == 1
    (tmp_path / "other").mkdir()
    assert "holds no task" in cli("prune", tmp_path / "other").stderr
    assert not list((tmp_path / "other").iterdir())


@pytest.mark.parametrize(
    ("answer", "options", "goes"),
    [
        ("", [], False),
        ("n\n", [], False),
        ("", ["--yes", "--dry-run"], False),
        ("y\n", [], True),
        ("", ["--yes"], True),
    ],
)
def test_prune_offers_to_remove_what_a_spec_no_longer_has(
    build, rebuild, tmp_path, answer, options, goes
):
    for lines, name in [(A, "gone"), (B, "gone"), (C, "gone:stays")]:
        cache = rebuild(lines, name)
    build(text_task("old", tmp_path / "lines.txt"), seqmill.Mixture("mix", ["old"]))
    theirs = [write_lines(cache / name, ["{}"]) for name in ("gone/notes.txt", "app/manifest.json")]
    (tmp_path / "spec.yaml").write_text(SPEC.replace("{t:", "{'gone:stays':"))
    arguments = ["prune", cache, "--keep", 1, "--spec", tmp_path / "spec.yaml", *options]
    result = CliRunner().invoke(app, list(map(str, arguments)), answer, catch_exceptions=False)
    assert (result.exit_code, "task gone" in result.stdout) == (0, True)
    opened = seqmill.open_cache(cache)
    left = ({*opened.task_names()} - {"app"}, opened.mixture_names(), len(kept(cache)))
    assert left == (
        ({"gone:stays"}, [], 0) if goes else ({"gone", "gone:stays", "old"}, ["mix"], 1)
    )
    assert (cache / "old").exists() != goes
    assert texts(cache, "gone:stays") == C and all(path.exists() for path in theirs)


def test_a_saved_state_resumes_on_its_build_unless_it_is_moved_to_the_newest(build, tmp_path):
    def dataset(lines):
        task = text_task("t", write_lines(tmp_path / f"{len(lines)}.txt", lines), shuffle=False)
        cache = seqmill.open_cache(build(task), seqmill.Spec([task]))
        return cache.get_dataset("t", shuffle=False)

    with iter(dataset(A)) as running:
        next(running)
        state = running.get_state()
    rebuilt = dataset(B)
    resumed = iter(rebuilt)
    resumed.set_state(state)
    assert read(resumed) == read(rebuilt.continue_from([state])) == A[1:]
    assert set(B[1:]) <= set(read(rebuilt.continue_from([state], newest=True))) <= set(B)


def test_a_build_without_a_seed_keeps_that_of_each_task(build, tmp_path):
    path = write_lines(tmp_path / "a.txt", A)
    tasks = [text_task(name, path) for name in ("seven", "new")]
    cache = build(tasks[0], seed=7)
    assert pipelines.build(tasks, cache).built == ["new"]
    write_lines(path, B)
    build(*tasks)
    for task, seed in zip(tasks, (7, 0), strict=True):
        alone = build(task, seed=seed, cache=tmp_path / str(seed))
        assert texts(cache, task.name) == texts(alone, task.name)
    assert texts(cache, "seven") != texts(cache, "new")


@pytest.mark.full
def test_a_prune_that_is_cut_short_is_finished_by_the_next(rebuild, cli, tmp_path, monkeypatch):
    for lines, name in [(A, "t"), (B, "t"), (C, "gone")]:
        start = rebuild(lines, name, shards=1)
    (tmp_path / "spec.yaml").write_text(SPEC)
    remove, outcomes = storage.remove, set()
    for allowed in itertools.count():
        cache, removals = shutil.copytree(start, tmp_path / f"cache{allowed}"), itertools.count()

        def failing(path, removals=removals, allowed=allowed):
            if next(removals) >= allowed:
                raise OSError("the disk is gone")
            remove(path)

        command = ["prune", cache, "--spec", tmp_path / "spec.yaml", "--yes"]
        with monkeypatch.context() as patch:
            patch.setattr(storage, "remove", failing)
            was_whole = cli(*command).exit_code == 0
        assert (cli(*command).exit_code, texts(cache, "t")) == (0, B)
        outcomes.add(frozenset(all_files(cache)))
        if was_whole:
            break
    assert (len(outcomes), allowed > 8) == (1, True)
    assert (seqmill.open_cache(cache).task_names(), kept(cache)) == (["t"], [])


def test_the_names_and_the_layout_of_kept_builds_stay_as_documented(tmp_path):
    """Saved states hold these names, and users' caches these folders."""
    cache = shutil.copytree(Path(__file__).parent / "version_1", tmp_path / "cache")
    copy = cache / "_seqmill/builds/notes/@d3aad348f479e6c9-00000000-00000000"
    shutil.copytree(cache / "notes", copy)
    (copy / "KEPT").write_text('{"replaced_at": "2027-01-04T21:00:00Z"}')
    task = newest(cache, "notes")
    assert [task.build] == task.earlier_builds() == ["d3aad348f479e6c9"]
