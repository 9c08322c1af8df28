"""Shares, as counted in what comes out of the reader."""

import collections
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from seqmill import (
    CacheError,
    CountRate,
    LMFeatureConverter,
    Mixture,
    ShardInfo,
    Spec,
    SpecError,
    load_spec,
    open_cache,
    pipelines,
)
from seqmill.cache.mixtures import read_mixture, record_mixtures
from seqmill.reading.forecast import Forecast
from tests.reading.documents import text_in

pytestmark = pytest.mark.filterwarnings("ignore::seqmill.TrimmingWarning")

LM = {"feature_converter": LMFeatureConverter()}


def tokens_in(example):
    return sum(len(example.get(name, ())) for name in ("inputs", "targets"))


def delivered(cache, mixture, lengths, tokens, **options):
    """The task and the size of each example, up to so many tokens."""
    dataset = cache.get_dataset(mixture, lengths, task_ids=True, **options)
    names, found = dataset.task_names, []
    for example in dataset:
        found.append((names[example["task_id"]], tokens_in(example)))
        if (tokens := tokens - found[-1][1]) <= 0:
            break
    return found


def tokens_by_task(found):
    totals = collections.Counter()
    for task, tokens in found:
        totals[task] += tokens
    return totals


def shares_of(totals):
    return {name: count / totals.total() for name, count in totals.items()}


def test_a_rule_by_tokens_shares_out_tokens_and_the_tasks_end_an_epoch_together(texts):
    found = delivered(texts, Mixture("mix", ["lines", "pages"], {"by": "tokens"}), None, 20_550)
    assert tokens_by_task(found) == pytest.approx({"lines": 10_500, "pages": 10_050}, abs=201)


def test_a_rule_by_examples_counts_those_that_the_steps_make(texts):
    mixture = Mixture("mix", ["joined_lines", "joined_pages"], {"by": "examples"})
    found = delivered(texts, mixture, {"targets": 64}, 200_000)
    expected = {"joined_lines": 10_500 / 20_550, "joined_pages": 10_050 / 20_550}
    assert shares_of(tokens_by_task(found)) == pytest.approx(expected, abs=0.002)
    stored = texts.get_dataset(mixture, {"targets": 64}, rates=CountRate(stored=True))
    assert stored.shares == pytest.approx({"joined_lines": 10 / 11, "joined_pages": 1 / 11})


@pytest.mark.full
@pytest.mark.parametrize(
    ("tasks", "lengths", "options"),
    [
        (["uneven", "lines", "documents"], None, {}),
        (["documents", "filtered", "joined_lines"], {"targets": 2048}, {"too_long": "split"}),
        (["lines", "uneven_spans", "documents"], {"inputs": 512, "targets": 114}, {"lanes": 16}),
    ],
)
def test_plain_numbers_can_be_shares_of_tokens(texts, tasks, lengths, options):
    mixture = Mixture("mix", zip(tasks, (60, 30, 10), strict=True), shares_of="tokens")
    expected = dict(zip(tasks, (0.6, 0.3, 0.1), strict=True))
    found = delivered(texts, mixture, lengths, 1_000_000, **options)
    assert shares_of(tokens_by_task(found)) == pytest.approx(expected, abs=0.01)
    shown = texts.shares(mixture, sequence_length=lengths, too_long=options.get("too_long"))
    assert {each.task: each.token_share for each in shown} == pytest.approx(expected)
    counts = shares_of(collections.Counter(task for task, _ in found))
    assert {each.task: each.example_share for each in shown} == pytest.approx(counts, abs=0.01)


def test_units_are_converted_between_nested_mixtures_and_between_rules(texts):
    inner = Mixture("inner", [("lines", 1), ("pages", 1)], shares_of="tokens")
    record_mixtures(texts.layout, [inner])
    shown = texts.shares(Mixture("outer", [("inner", 1), ("uneven", 1)]))
    assert shown[0].token_share == pytest.approx(shown[1].token_share)
    assert shown[2].example_share == pytest.approx(0.5)
    both = Mixture("both", [("lines", {"by": "tokens"}), ("pages", {"by": "examples"})])
    assert [each.example_share for each in texts.shares(both)] == pytest.approx([10 / 11, 1 / 11])
    beside = Mixture("beside", ["lines", ("pages", 10_500)], {"by": "tokens"})
    assert [each.token_share for each in texts.shares(beside)] == pytest.approx([0.5, 0.5])


@pytest.fixture
def nested(texts):
    """Shares of tokens inside shares of examples."""
    inner = Mixture("by_tokens", [("uneven", 3), ("pages", 1)], shares_of="tokens")
    record_mixtures(texts.layout, [inner])
    return Mixture("outer", [("by_tokens", 1), ("lines", 1)])


def test_nested_shares_of_tokens_hold_at_every_point_and_so_do_the_outer_ones(texts, nested):
    tasks, sizes = map(
        np.array, zip(*delivered(texts, nested, {"targets": 400}, 100_000), strict=True)
    )
    uneven, pages = (np.cumsum(sizes * (tasks == name)) for name in ("uneven", "pages"))
    assert np.abs(uneven - 0.75 * (uneven + pages)).max() <= 400
    assert np.abs(np.cumsum((tasks == "lines") - 0.5)).max() < 2


@pytest.mark.parametrize("options", [{}, {"lanes": 3}, LM])
def test_nested_shares_of_tokens_lose_nothing_and_resume(
    texts, nested, plain, small_windows, options
):
    dataset = texts.get_dataset(nested, {"targets": 256}, num_epochs=1, too_long="split", **options)
    whole = plain(dataset)
    ids = np.concatenate([each.get("targets") or each["decoder_target_tokens"] for each in whole])
    stored = sum(each.tokens for each in texts.shares(nested))
    assert len(text_in(ids)) == len(set(text_in(ids))) == stored
    for stop in (7, len(whole) // 4, len(whole) - 9):
        first, resumed = iter(dataset), iter(dataset)
        plain(first, stop)
        resumed.set_state(first.get_state())
        assert plain(resumed) == whole[stop:]


def test_the_part_of_a_nested_task_that_has_ended_goes_to_all_the_others(texts):
    entries = [{"name": "pages", "rate": 9, "max_epochs": 1}, ("uneven", 1)]
    record_mixtures(texts.layout, [Mixture("limited", entries, shares_of="tokens")])
    mixture, lengths = Mixture("outer", [("limited", 1), ("lines", 1)]), {"targets": 64}
    totals = tokens_by_task(delivered(texts, mixture, lengths, 200_000))
    spent = Forecast(texts.catalog.select(mixture), "train", lengths).spend(200_000)
    assert {name: each.tokens for name, each in spent.items()} == pytest.approx(totals, rel=0.03)


@pytest.mark.parametrize(
    ("task", "options", "basis"),
    [
        ("uneven", {}, "counted"),
        ("uneven", {"too_long": "drop"}, "counted"),
        ("uneven", {"too_long": "split"}, "counted"),
        ("chunks", {}, "counted"),
        ("uneven_spans", {}, "counted"),
        ("uneven_prefixes", {}, "counted"),
        ("uneven_noise", {}, "counted"),
        ("mode_token", {}, "counted"),
        ("filtered", {}, "sampled"),
        ("filtered_and_joined", {}, "sampled"),
    ],
)
def test_the_forecast_of_an_epoch_is_what_the_reader_gives(texts, task, options, basis):
    lengths = {"inputs": 64, "targets": 48}
    (shown,) = texts.shares(task, sequence_length=lengths, **options)
    sizes = list(map(tokens_in, texts.get_dataset(task, lengths, num_epochs=8, **options)))
    assert (shown.basis, shown.assumed_lengths) == (basis, {})
    assert shown.delivered_examples == pytest.approx(len(sizes) / 8, rel=0.02)
    assert shown.delivered_tokens == pytest.approx(sum(sizes) / 8, rel=0.02)


def test_a_part_of_a_task_is_sample_enough(texts, monkeypatch):
    monkeypatch.setattr("seqmill.reading.delivery._SAMPLE_TOKENS", (1, 1))
    (shown,) = texts.shares("halved")
    assert (shown.delivered_examples, shown.delivered_tokens) == (64 * 16, 64 * 8016)


def in_hundreds(example):
    ids = example["targets"]
    return [{"targets": ids[start : start + 100]} for start in range(0, len(ids), 100)]


def test_a_giant_document_in_the_sample_does_not_hide_the_short_ones(
    make_task, tmp_path, monkeypatch
):
    examples = [{"targets": [5] * 10}] * 399 + [{"targets": [5] * 10_000}]
    task = make_task("giant", examples, token_preprocessors=[in_hundreds])
    pipelines.build([task], tmp_path, workers=1)
    monkeypatch.setattr("seqmill.reading.delivery._SAMPLE_RECORDS", (320, 320))
    (shown,) = open_cache(tmp_path, Spec([task])).shares("giant")
    assert shown.delivered_examples == pytest.approx(399 + 100, rel=0.02)


def test_shares_say_which_lengths_they_assumed_and_when_a_steps_code_is_missing(texts):
    assert texts.shares("joined")[0].assumed_lengths == {"targets": 512}
    assert texts.shares("lines")[0].assumed_lengths == {}
    assert open_cache(texts.layout.root).shares("filtered")[0].basis == "stored"
    (split,) = texts.shares("documents", sequence_length={"targets": 1000}, **LM)
    assert split.delivered_examples == 64 * 9


PHASED = {
    "shares_of": "tokens",
    "phases": [
        {"after_tokens": "60K", "rates": {"lines": 0, "uneven": 3}},
        {"after_tokens": 100_000, "rates": {"pages": 0}},
    ],
}


def test_a_phase_takes_over_at_its_number_of_tokens(texts):
    mixture = Mixture("mix", [("lines", 1), ("pages", 1), ("uneven", 0)], **PHASED)
    found = delivered(texts, mixture, {"targets": 256}, 120_000)
    before = np.cumsum([0] + [tokens for _, tokens in found[:-1]])
    phases = np.searchsorted([60_000, 100_000], before, "right")
    found = [tokens_by_task(itertools.compress(found, phases == phase)) for phase in range(3)]
    assert shares_of(found[0]) == pytest.approx({"lines": 0.5, "pages": 0.5}, abs=0.01)
    assert shares_of(found[1]) == pytest.approx({"pages": 0.25, "uneven": 0.75}, abs=0.01)
    assert found[2].keys() == {"uneven"}


def test_phases_count_the_tokens_of_all_hosts_also_when_packing(texts):
    mixture, total = Mixture("mix", [("lines", 1), ("pages", 1), ("uneven", 0)], **PHASED), 0
    for host in range(4):
        options = {"shard_info": ShardInfo(host, 4), "task_ids": True, **LM}
        for row in texts.get_dataset(mixture, {"targets": 256}, **options):
            if (row["task_id"] == 2).any():
                break
            total += ((row["task_id"] == 0) | (row["task_id"] == 1)).sum()
    assert 55_000 < total < 61_000


@pytest.mark.parametrize("unit", ["examples", "tokens"])
def test_after_max_epochs_the_others_share_a_tasks_part_as_forecast(texts, unit):
    entries = [{"name": "pages", "rate": 4, "max_epochs": 2.5}, ("lines", 3), ("uneven", 1)]
    phases = [{"after_tokens": 200_000, "rates": {"lines": 1}}]
    mixture, lengths = Mixture("mix", entries, shares_of=unit, phases=phases), {"targets": 256}
    totals = tokens_by_task(delivered(texts, mixture, lengths, 400_000))
    assert totals["pages"] == 2.5 * 10_050
    spent = Forecast(texts.catalog.select(mixture), "train", lengths).spend(400_000)
    assert {name: each.tokens for name, each in spent.items()} == pytest.approx(totals, rel=0.02)
    assert spent["pages"].epochs == pytest.approx(2.5)


def test_a_read_ends_when_every_task_is_at_its_limit_and_skips_no_phase(texts):
    entries = [
        {"name": "pages", "rate": 1, "max_epochs": 1},
        {"name": "lines", "rate": 0, "max_epochs": 2},
    ]
    mixture = Mixture("mix", entries, phases=[{"after_tokens": "1T", "rates": 1}])
    found = delivered(texts, mixture, None, 10**9)
    assert [task for task, _ in found] == ["pages"] * 50 + ["lines"] * 1000


def test_a_cache_keeps_phases_and_limits_in_a_form_that_older_readers_refuse(texts, tmp_path):
    (tmp_path / "spec.yaml").write_text("""
vocabularies: {bytes: {type: bytes}}
tasks: {lines: {source: {type: text, splits: {train: x}}, output_features: {text: bytes}}}
mixtures:
  kept:
    shares_of: tokens
    tasks: [{name: lines, rate: 60, max_epochs: 4}]
    phases: [{after_tokens: 900B, rates: {lines: {by: tokens}}}]
""")
    record_mixtures(texts.layout, load_spec(tmp_path / "spec.yaml").mixtures.values())
    kept = read_mixture(texts.layout, "kept")
    assert (kept.shares_of, kept.max_epochs) == ("tokens", {"lines": 4})
    assert kept.phases == [(900 * 10**9, {"lines": CountRate("tokens")})]
    path = Path(texts.layout.own_path("mixtures", "kept.json"))
    record = json.loads(path.read_text())
    assert "tasks" not in record
    path.write_text(json.dumps(record | {"format_version": 3}))
    with pytest.raises(CacheError, match="later release"):
        texts.get_dataset("kept")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares_of": "token"}, "Did you mean 'tokens'"),
        ({"tasks": [{"name": "a", "max_epochs": 0}]}, "max_epochs"),
        ({"phases": {"after_tokens": 1}}, "must be a list"),
        ({"phases": [{"after_tokens": 5}]}, "phase 1: expected"),
        ({"phases": [{"after_tokens": "soon", "rates": 1}]}, "not a number of tokens"),
        ({"phases": [{"after_tokens": 5, "rates": {"c": 1}}]}, "unknown entry in `rates`: 'c'"),
        ({"phases": [{"after_tokens": 5, "rates": 1}] * 2}, "phase 2: .* from the start"),
    ],
)
def test_mistakes_in_phases_and_limits_are_named(options, message):
    with pytest.raises(SpecError, match=message):
        Mixture("mix", **{"tasks": ["a", "b"]} | options)
