"""Steps that multiply their input get less of it at a time."""

import pytest

from seqmill import Map, pipelines
from seqmill.building import portions, processing
from tests.small_tasks import numbered, shard_bytes, text_task, texts, write_lines


def multiply(example, rng):
    return [{"text": f"{example['text']} {rng.integers(1000)}"} for _ in range(50)]


@pytest.fixture
def build(tmp_path, monkeypatch):
    source = write_lines(tmp_path / "t.txt", numbered(200))
    sizes, encode = [], processing.encode_records

    def spy(columns, fields):
        sizes.append(len(columns["targets"]))
        return encode(columns, fields)

    monkeypatch.setattr(processing, "encode_records", spy)

    def build(steps, trial_bytes, most_bytes):
        monkeypatch.setattr(portions, "_growth", {})
        monkeypatch.setattr(portions, "_TRIAL_BYTES", trial_bytes)
        monkeypatch.setattr(portions, "_MOST_MADE_BYTES", most_bytes)
        sizes.clear()
        cache = tmp_path / str(trial_bytes)
        pipelines.build([text_task("t", source, steps)], cache)
        return cache, list(sizes)

    return build


def test_later_stages_get_bounded_batches_and_the_shards_are_the_same(build):
    whole, sizes = build([Map(multiply)], 1 << 30, 1 << 30)
    assert sizes == [10_000]
    in_portions, sizes = build([Map(multiply)], 1000, 100_000)
    assert sum(sizes) == len(texts(in_portions, "t")) == 10_000
    assert 500 < max(sizes) <= 1000
    assert shard_bytes(in_portions) == shard_bytes(whole)


def test_other_steps_get_whole_batches_after_one_trial(build):
    _, sizes = build([], 1000, 100_000)
    assert (len(sizes), sum(sizes)) == (2, 200)
