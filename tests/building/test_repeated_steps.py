"""Runners may run a step twice, and keep the output of either attempt."""

import os
import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqmill import CacheError, pipelines
from seqmill.building import runs, writing
from seqmill.building.spill_file import SpillFile
from seqmill.ragged import Ragged
from seqmill.transforms import caching
from tests.small_tasks import numbered, text_task, texts, write_lines


def unrepeatable(example):
    return {"text": example["text"] + " " + "x" * os.urandom(1)[0]}


def keeping_the_first_attempt(function):
    def twice(*arguments):
        first = list(function(*arguments))
        list(function(*arguments))
        return first

    return twice


@pytest.mark.parametrize("spill", [True, False], ids=["spilled", "by value"])
@pytest.mark.parametrize("shuffle", [True, False], ids=["shuffled", "in order"])
def test_a_second_attempt_at_a_unit_leaves_the_first_alone(
    build, tmp_path, monkeypatch, spill, shuffle
):
    monkeypatch.setattr(caching, "process_unit", keeping_the_first_attempt(caching.process_unit))
    monkeypatch.setattr("seqmill.building.block_store.LocalBlockStore.recall", lambda *_: None)
    path = write_lines(tmp_path / "a.txt", numbered(300))
    task = text_task("t", path, [unrepeatable], shuffle=shuffle, shards={"train": 3})
    cache = build(task, spill=spill, unit_bytes=1000)

    assert sorted(text.rstrip("x")[:-1] for text in texts(cache, "t")) == sorted(numbered(300))
    assert pipelines.verify(cache) == ["t"]


def test_a_second_attempt_at_a_shard_leaves_the_first_alone(build, tmp_path, monkeypatch):
    def then_without_its_records(job, to, items):
        yield from writing.stage_shard(job, to, items)
        list(writing.stage_shard(job, to, []))

    monkeypatch.setattr(caching, "stage_shard", then_without_its_records)
    cache = build(text_task("t", write_lines(tmp_path / "a.txt", numbered(30))))
    assert sorted(texts(cache, "t")) == sorted(numbered(30))


def test_a_run_that_was_damaged_on_disk_is_not_published_and_is_made_again(tmp_path, monkeypatch):
    def spill_and_damage(run, prefix, spill=runs.Run.spill):
        spilled = spill(run, prefix)
        with open(spilled.file.path, "r+b") as file:
            file.seek(spilled.file.size - 10)
            file.write(b"?")
        return spilled

    task, cache = text_task("t", write_lines(tmp_path / "a.txt", numbered(30))), tmp_path / "cache"
    with monkeypatch.context() as patch:
        patch.setattr(runs.Run, "spill", spill_and_damage)
        with pytest.raises(OSError, match="was changed or damaged after it was written"):
            pipelines.build([task], cache)
    assert not (cache / "t").exists()
    pipelines.build([task], cache)
    assert sorted(texts(cache, "t")) == sorted(numbered(30))


@pytest.mark.parametrize(
    "position", [0, 9, 20, -1], ids=["length", "its sum", "content", "its sum"]
)
def test_verify_finds_a_record_that_was_damaged_before_it_was_indexed(
    build, tmp_path, monkeypatch, position
):
    def write_damaged(*arguments, write=writing.write_shard, **options):
        (records,) = arguments[-1]
        values = records.values.copy()
        values[position] ^= 1
        return write(*arguments[:-1], [Ragged(values, records.offsets)], **options)

    monkeypatch.setattr(writing, "write_shard", write_damaged)
    cache = build(text_task("t", write_lines(tmp_path / "a.txt", numbered(30))))
    with pytest.raises(CacheError, match=r"00000-of-00001 has a damaged record at byte \d+"):
        pipelines.verify(cache)


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 1, 5000, 16384, 40_000]), min_size=1, max_size=4), st.data())
def test_any_range_of_a_spill_file_reads_back(sizes, data):
    arrays = [
        np.random.default_rng(size).integers(256, size=size, dtype=np.uint8) for size in sizes
    ]
    start, stop = sorted(data.draw(st.integers(0, sum(sizes))) for _ in range(2))
    with tempfile.TemporaryDirectory() as folder:
        file = SpillFile.write(f"{folder}/a", arrays)
        assert file.read(start, stop).tobytes() == np.concatenate(arrays)[start:stop].tobytes()
