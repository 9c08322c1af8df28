import json
import os
import shutil

import pytest

from seqmill import CacheError, Mixture, open_cache
from seqmill.cache.layout import Layout
from seqmill.hashing import digest_of
from tests.small_tasks import numbered, text_task, write_lines

SHARD, OTHER = (f"t/train.tfrecord-0000{number}-of-00002" for number in (0, 1))


@pytest.fixture
def cache(build, vocabulary, tmp_path):
    path = write_lines(tmp_path / "a.txt", numbered(4000))
    return build(text_task("t", path, vocabulary=vocabulary, shards={"train": 2}))


def flip(path):
    content = bytearray(path.read_bytes())
    content[-10] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "missing": (SHARD, os.remove, "is missing"),
    "cut": (SHARD, lambda path: os.truncate(path, 100), "has 100 bytes"),
    "grown": (SHARD, lambda path: os.truncate(path, 10**6), "has 1000000 bytes"),
    "flipped": (SHARD, flip, "does not match its checksum"),
    "swapped": (SHARD, lambda path: shutil.copy(path.parent.parent / OTHER, path), ""),
    "index": ("t/train.index-00001-of-00002", flip, "does not match its checksum"),
    "stats": ("t/stats.train.json", flip, "does not match its checksum"),
    "manifest": ("t/manifest.json", lambda path: os.truncate(path, 100), "is damaged"),
    "counts": (
        "t/manifest.json",
        lambda path: path.write_text(path.read_text().replace(":4000,", ":4001,")),
        "is damaged: it does not match its checksum",
    ),
    "stray": (f"{SHARD}.crc32", lambda path: path.write_text("x"), "is a stray file"),
}


def test_a_whole_cache_passes(cli, cache):
    (cache / "t" / "notes.txt").write_text("no shard")
    result = cli("verify", cache)
    assert (result.exit_code, result.output) == (
        0,
        "Every file matches its manifest. Tasks checked: 1.\n",
    )


@pytest.mark.parametrize(("name", "damage", "problem"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_named(cli, cache, name, damage, problem):
    damage(cache / name)
    result = cli("verify", cache)
    assert result.exit_code == 1
    assert f"task t: {cache / name} {problem}" in result.output


def test_every_problem_is_listed(cli, cache):
    (copy,) = (cache / "_seqmill" / "vocabularies").iterdir()
    for path in (copy, cache / SHARD, cache / OTHER):
        flip(path)
    assert cli("verify", cache).output.count("does not match its checksum") == 3


def test_an_incomplete_task_or_an_empty_folder_does_not_pass(cli, cache, tmp_path):
    (cache / "t" / "COMPLETED").unlink()
    assert "is incomplete" in cli("verify", cache).output
    assert cli("verify", tmp_path / "nothing").exit_code == 1


def test_a_task_that_lost_its_manifest_is_not_overlooked(cli, build, cache, tmp_path):
    build(text_task("whole", tmp_path / "a.txt"))
    (cache / "t" / "manifest.json").unlink()
    assert f"task t: {cache / 't'} is incomplete" in cli("verify", cache).output


def test_a_changed_rate_is_damage_that_a_build_mends(cli, build, tmp_path):
    spec = text_task("t", write_lines(tmp_path / "a.txt", ["a"])), Mixture("m", [("t", 1)])
    cache = build(*spec)
    path = cache / "_seqmill/mixtures/m.json"
    path.write_text(path.read_text().replace("1.0", "9.0"))
    with pytest.raises(CacheError, match=r"m\.json is damaged"):
        open_cache(cache).get_dataset("m")
    assert cli("verify", cache).exit_code == 1
    assert cli("verify", build(*spec)).exit_code == 0


def rewrite_manifest(cache, change):
    path = cache / "t" / "manifest.json"
    manifest = json.loads(path.read_text())
    change(manifest)
    del manifest["checksum"]
    path.write_text(json.dumps(manifest | {"checksum": digest_of(manifest)}))


def test_a_newer_format_is_neither_read_nor_built_over(cli, build, cache, tmp_path):
    rewrite_manifest(cache, lambda manifest: manifest.update(format_version=3, splits="new"))
    assert "format version 3" in cli("verify", cache).output
    with pytest.raises(CacheError, match=r"format version 3.*\nUpgrade seqmill"):
        build(text_task("t", tmp_path / "a.txt"), force=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest["splits"].update({"../x": manifest["splits"]["train"]}),
        lambda manifest: manifest["files"].update({"../x": manifest["files"]["stats.train.json"]}),
        lambda manifest: manifest["files"].update({"/x": manifest["files"]["stats.train.json"]}),
        lambda manifest: manifest["features"]["targets"]["vocabulary"].update(sha256="../../x"),
    ],
)
def test_a_path_in_a_manifest_cannot_lead_out_of_the_cache(cache, change):
    rewrite_manifest(cache, change)
    with pytest.raises(CacheError, match="is damaged: Expected `str` matching regex"):
        Layout(str(cache)).read_manifest("t")
