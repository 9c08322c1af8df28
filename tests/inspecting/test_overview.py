import collections
import itertools

import pytest

import seqmill
from seqmill.inspecting.overview import summarize
from tests.small_tasks import BYTES, text_task, write_lines


def task_of_lengths(folder, name, lengths, feature=None, **options):
    path = write_lines(folder / f"{name}.txt", ["x" * length for length in lengths])
    source = seqmill.TextLineDataSource({"train": path})
    features = dict.fromkeys(
        options.pop("features", ["targets"]), feature or seqmill.Feature(BYTES)
    )
    return seqmill.Task(name, source, features, [seqmill.Rekey({"targets": "text"})], **options)


def targets_of(overview):
    return overview.tasks["a"].splits["train"].features["targets"]


def test_percentiles_are_lengths_that_examples_have(build, tmp_path):
    cache = build(task_of_lengths(tmp_path, "a", [*range(1, 100), 5001]))
    targets = targets_of(summarize(seqmill.open_cache(cache)))
    assert targets.percentiles == {50: 50, 90: 90, 99: 99}
    assert (targets.longest, targets.tokens, targets.mean) == (5001, 9951, 99.51)


@pytest.mark.parametrize(
    "options", [{}, {"add_eos": False}, {"store_eos": True}, {"add_bos": True}]
)
def test_trimming_is_what_the_reader_cuts(build, tmp_path, options):
    path = write_lines(tmp_path / "tokens.txt", ["<s>", "x"])
    vocabulary = seqmill.TokenListVocabulary(path, bos_token="<s>")
    lines = write_lines(tmp_path / "a.txt", ["x " * length for length in [*range(1, 30), 5001]])
    features = {"targets": seqmill.Feature(vocabulary, **options)}
    source = seqmill.TextLineDataSource({"train": lines})
    cache = build(seqmill.Task("a", source, features, [seqmill.Rekey({"targets": "text"})]))
    for length in (2, 10, 29, 4096, 6000):
        with iter(seqmill.open_cache(cache).get_dataset("a", {"targets": length})) as reader:
            list(reader)
            cut = reader.trimmed.get("a", {}).get("targets")
        told = targets_of(summarize(seqmill.open_cache(cache), lengths={"targets": length})).trimmed
        assert (told.examples, told.tokens) == ((cut.examples, cut.tokens) if cut else (0, 0))


def test_a_budget_gives_the_epochs_that_reading_so_many_tokens_takes(build, tmp_path):
    tasks = [task_of_lengths(tmp_path, "a", [4] * 10), task_of_lengths(tmp_path, "b", [30] * 50)]
    cache = build(*tasks, seqmill.Mixture("both", [("a", 3), ("b", 1)]))
    read = seqmill.open_cache(cache).get_dataset("both", {"targets": 20})
    seen = collections.Counter(len(each["targets"]) for each in itertools.islice(read, 400))
    assert seen == {5: 300, 20: 100}
    spending = (
        summarize(seqmill.open_cache(cache), lengths={"targets": 20}, budget=3500)
        .mixtures["both"]
        .spending
    )
    assert {name: (each.tokens, each.epochs) for name, each in spending.items()} == {
        "a": (1500, pytest.approx(30)),
        "b": (2000, pytest.approx(2)),
    }


def test_a_budget_allows_for_read_time_steps_that_cut_examples(build, tmp_path):
    steps = [seqmill.SpanCorruption()]
    features = ["inputs", "targets"]
    cache = build(
        task_of_lengths(tmp_path, "a", [900] * 20, features=features, token_preprocessors=steps)
    )
    lengths = {"inputs": 64, "targets": 20}
    read = seqmill.open_cache(cache).get_dataset("a", lengths)
    epoch = sum(len(example[name]) for example in read for name in features)
    overview = summarize(seqmill.open_cache(cache), "a", lengths=lengths, budget=3 * epoch)
    spent = overview.mixtures["a"].spending["a"]
    assert (spent.epochs, spent.basis) == (pytest.approx(3, rel=0.01), "counted")
    assert targets_of(overview).trimmed is None


def test_samples_are_decoded_from_ids_and_unknown_tokens_are_counted(build, tmp_path):
    vocabulary = seqmill.TokenListVocabulary(tokens=["a", "?"], unknown_token="?")
    lines = write_lines(tmp_path / "a.txt", ["a b a", "a"])
    cache = build(text_task("a", lines, vocabulary=vocabulary, shuffle=False))
    overview = summarize(seqmill.open_cache(cache), samples=5)
    samples = overview.tasks["a"].splits["train"].samples
    assert [each.shown() for each in samples] == [{"targets": "a ? a"}, {"targets": "a"}]
    assert targets_of(overview).unknown_share == 0.25
