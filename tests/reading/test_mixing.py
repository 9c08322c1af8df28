"""What a batch and a training step are made of."""

import dataclasses
import itertools

import numpy as np
import pytest

from seqmill import EncDecFeatureConverter, LMFeatureConverter, Mixture, ShardInfo, Spec, open_cache
from tests.reading.documents import DOCUMENT_IDS, DOCUMENTS, FIRST_ID, document_of, text_in

ROWS = {"targets": 512}
CUT = {
    "joined": (ROWS, {}),
    "documents": (ROWS, {"feature_converter": LMFeatureConverter()}),
    "spans": ({"inputs": 512, "targets": 114}, {}),
    "prefixes": ({"inputs": 512, "targets": 512}, {}),
    "halved": (ROWS, {}),
}


def rows_of(batch):
    return batch.get("inputs", batch.get("targets", batch.get("decoder_target_tokens")))


@pytest.mark.parametrize("task", CUT)
def test_a_batch_holds_as_many_documents_as_after_a_full_shuffle(texts, task):
    lengths, options = CUT[task]
    batches = itertools.islice(texts.get_dataset(task, lengths, batch_size=32, **options), 25)
    found = [len({document_of(text_in(row)[0]) for row in rows_of(each)}) for each in batches]
    after_a_full_shuffle = DOCUMENTS * (1 - (1 - 1 / DOCUMENTS) ** 32)
    assert np.mean(found) > 0.95 * after_a_full_shuffle


def test_no_text_comes_twice_before_nearly_all_has_come(texts):
    examples = texts.get_dataset("joined_lines", {"targets": 50}, num_epochs=None)
    rows = [each["targets"] for each in itertools.islice(examples, 500 * 21 // 50)]
    assert len(np.unique(text_in(np.concatenate(rows)))) == 500 * 20


@pytest.mark.parametrize("length", [100, 3000, 30_000])
@pytest.mark.parametrize("shuffle", [True, False])
def test_every_joined_row_is_full_but_the_last(texts, small_windows, length, shuffle):
    dataset = texts.get_dataset("joined_lines", {"targets": length}, num_epochs=7, shuffle=shuffle)
    rows = [each["targets"] for each in dataset]
    assert {len(row) for row in rows[:-1]} == {length}
    assert set(np.unique(text_in(np.concatenate(rows)), return_counts=True)[1]) == {7}


def test_a_step_that_multiplies_its_text_gets_fewer_documents_at_once(
    texts, small_windows, monkeypatch
):
    monkeypatch.setattr("seqmill.reading.sizes._WINDOW_BYTES", (80_000, 80_000))
    seen = []

    def repeated(example):
        seen.append(example)
        return [{}] * 16

    task = dataclasses.replace(
        texts.catalog.task("pages").definition, token_preprocessors=[repeated]
    )
    dataset = open_cache(texts.layout.root, Spec([task])).get_dataset("pages", num_epochs=None)
    seen.clear()
    next(iter(dataset))
    assert 80_000 / 2 < len(seen) * 16 * 200 * 4 < 80_000 * 1.2


def test_a_row_longer_than_many_windows_is_full_and_can_be_resumed(texts, plain, small_windows):
    short = iter(texts.get_dataset("joined_lines", {"targets": 8}, num_epochs=None))
    dataset = texts.get_dataset("joined_lines", {"targets": 40_000}, num_epochs=None)
    rows, resumed = dataset.continue_from([short.get_state()]), iter(dataset)
    assert len(next(rows)["targets"]) == 40_000
    resumed.set_state(rows.get_state())
    assert plain(resumed, 2) == plain(rows, 2)


@pytest.mark.parametrize("task", ["joined_lines", "joined_then_mapped"])
def test_each_joined_document_has_its_own_segment_and_positions(texts, task):
    options = {"feature_converter": LMFeatureConverter(), "shuffle": False}
    second = list(texts.get_dataset(task, {"targets": 50}, **options))[1]
    assert second["decoder_segment_ids"].tolist() == [1] * 13 + [2] * 21 + [3] * 16
    assert second["decoder_positions"].tolist() == [*range(13), *range(21), *range(16)]


@pytest.mark.full
def test_the_steps_of_many_hosts_vary_no_more_than_with_rows_in_random_order(cache, monkeypatch):
    monkeypatch.setattr("seqmill.reading.sizes._CHUNK_TOKENS", 1 << 14)
    options = {"feature_converter": EncDecFeatureConverter(), "task_ids": True, "lanes": 32}
    mixture, lengths = Mixture("mix", [("a", 5), ("large", 1)]), {"inputs": 96, "targets": 96}
    steps = itertools.islice(cache.get_dataset(mixture, lengths, batch_size=32, **options), 250)
    per_row = np.array(
        [[b["decoder_segment_ids"].max(1), (b["task_id"] == 0).sum(1)] for b in steps]
    )
    in_random_order = per_row.std(axis=(0, 2)) * 32**0.5
    assert (per_row.sum(axis=2).std(axis=0) < 1.2 * in_random_order).all()


def test_rows_and_segments_say_which_task_they_came_from(cache, numbered):
    options = {"task_ids": True, "num_epochs": 1, "batch_size": 7}
    dataset = cache.get_dataset("ab", **options)
    names = np.array([*dataset.task_names, ""])
    assert all((names[each["task_id"]] == each["task"]).all() for each in dataset)

    converter, lengths = EncDecFeatureConverter(), {"inputs": 32, "targets": 32}
    packed = list(cache.get_dataset("ab", lengths, feature_converter=converter, **options))
    ids, tokens = (
        np.concatenate([b[n] for b in packed]) for n in ("task_id", "decoder_target_tokens")
    )
    of_b = [token for each in numbered("b", 100, 24) for token in [*each["targets"], 1]]
    assert sorted(tokens[ids == 1]) == sorted(of_b)
    assert not tokens[ids == -1].any()


@pytest.mark.full
def test_a_host_without_a_whole_document_of_its_own_loses_nothing(texts):
    parts = (
        texts.get_dataset("joined", ROWS, shard_info=ShardInfo(host, 70)) for host in range(70)
    )
    ids = np.concatenate([text_in(each["targets"]) for part in parts for each in part])
    assert np.array_equal(np.sort(ids), FIRST_ID + np.arange(DOCUMENTS * DOCUMENT_IDS))
