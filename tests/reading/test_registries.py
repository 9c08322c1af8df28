import dataclasses
import gc
import tempfile

import numpy as np
import pytest

import seqmill
from seqmill import (
    ByteVocabulary,
    DataError,
    Feature,
    Mixture,
    MixtureRegistry,
    Spec,
    SpecError,
    TaskRegistry,
    get_mixture_or_task,
)

LENGTHS = {"inputs": 16, "targets": 16}


@pytest.fixture(autouse=True)
def no_cache_dirs():
    yield
    seqmill.set_global_cache_dirs([])


@pytest.fixture
def register(make_task, numbered):
    def register(name, count, **options):
        task = make_task(
            name, numbered(name, count), splits={"validation": numbered(name, 6)}, **options
        )
        return seqmill.current_spec().add(task)

    return register


def test_tasks_and_mixtures_share_one_namespace(register):
    task = register("alpha", 1)
    beta = TaskRegistry.add("beta", task.source, task.output_features)
    inner = MixtureRegistry.add("inner", ["alpha", "beta"])
    outer = MixtureRegistry.add("outer", ["inner", "alpha"])
    assert get_mixture_or_task("beta") is beta
    assert seqmill.current_spec().tasks_of("outer") == [task, beta]
    assert seqmill.current_spec().mixtures_of("outer") == [inner, outer]
    with pytest.raises(SpecError, match="there is a task named alpha already"):
        MixtureRegistry.add("alpha", ["beta"])
    with pytest.raises(SpecError, match="Did you mean 'outer'"):
        get_mixture_or_task("otter")
    with seqmill.fresh_registry():
        assert TaskRegistry.names() == []
    assert TaskRegistry.names() == ["alpha", "beta"]


def test_a_spec_refuses_cycles_and_unknown_members():
    with pytest.raises(SpecError, match="contains itself: x -> y -> x"):
        Spec([Mixture("x", ["y"]), Mixture("y", ["x"])]).check()
    with pytest.raises(SpecError, match=r"mixture first: unknown .* Did you mean 'first'"):
        Spec([Mixture("first", ["frist"])]).check()


@pytest.mark.parametrize("split", ["train", "validation"])
def test_the_source_gives_the_same_stream_as_the_cache(register, build, plain, split):
    tasks = [
        register("a", 90),
        register("b", 10, token_preprocessors=[seqmill.SpanCorruption(sentinels=100)]),
    ]
    mixture = MixtureRegistry.add("mix", ["a", "b"], seqmill.rate_num_examples)
    seqmill.add_global_cache_dirs([build(*tasks)])
    options = {"shard_info": seqmill.ShardInfo(1, 2), "seed": 3}
    cached, uncached = (
        mixture.get_dataset(LENGTHS, split, use_cached=use, **options) for use in (True, False)
    )
    assert cached.shares == uncached.shares
    assert plain(cached, 200) == plain(uncached, 200)


def test_get_dataset_by_name_reads_as_the_cache_does(register, build, plain):
    folder = build(register("a", 20))
    converter, host = seqmill.EncDecFeatureConverter(), seqmill.ShardInfo(0, 2)
    by_name = seqmill.get_dataset("a", LENGTHS, "train", False, converter, host, cache=folder)
    direct = seqmill.open_cache(folder).get_dataset(
        "a", LENGTHS, shuffle=False, feature_converter=converter, shard_info=host
    )
    assert plain(by_name.as_numpy_iterator()) == plain(direct) != []


def test_each_task_comes_from_the_first_folder_that_has_it(register, build, tmp_path):
    a, b = register("a", 3), register("b", 1)
    mixture = MixtureRegistry.add("mix", ["a", "b"], seqmill.rate_num_examples)
    with pytest.raises(SpecError, match="needs a cache folder"):
        mixture.get_dataset(use_cached=True)
    seqmill.set_global_cache_dirs(build(a, cache=tmp_path / "one"))
    seqmill.add_global_cache_dirs([build(b, cache=tmp_path / "two")])
    assert mixture.get_dataset(use_cached=True).shares == {"a": 0.75, "b": 0.25}


def test_a_mixture_finds_its_tasks_in_its_own_spec(register, make_task, numbered):
    register("a", 1)
    spec = Spec([make_task("a", numbered("a", 4)), Mixture("mix", ["a"])])
    assert len(list(spec.get("mix").get_dataset(num_epochs=1))) == 4


def test_an_uncached_read_leaves_no_file_and_has_a_limit(register, tmp_path, monkeypatch):
    task = register("a", 5)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    examples = iter(task.get_dataset(shuffle=False))
    gc.collect()
    assert [example["n"] for example in examples] == [0, 1, 2, 3, 4]
    del examples
    gc.collect()
    assert list(tmp_path.iterdir()) == []
    monkeypatch.setattr("seqmill.api.uncached.MOST_SOURCE_BYTES", 10)
    with pytest.raises(SpecError, match="Run `seqmill build`"):
        task.get_dataset()


def test_an_uncached_read_names_the_bad_line(make_task):
    with pytest.raises(DataError, match=r"task t, .*train.jsonl line 2"):
        make_task("t", [{"targets": [3]}, {"targets": "x"}]).get_dataset()


def accuracy(targets, predictions):
    return {"accuracy": sum(map(str.__eq__, targets, predictions)) / len(targets)}


@pytest.mark.parametrize("keep_text", [True, False])
def test_evaluate_scores_predictions_against_the_targets_in_order(build, make_task, keep_text):
    def postprocess(text, example, is_target):
        return f"{example['n']} {text if is_target else text.lower()}"

    answers = [
        {"task": "t", "n": n, "targets": text} for n, text in enumerate(["yes", "no", "no", "yes"])
    ]
    task = make_task(
        "t",
        splits={"validation": answers},
        features={"targets": Feature(ByteVocabulary())},
        shards={"validation": 3},
        keep_text=keep_text,
        postprocess_fn=postprocess,
        metric_fns=[accuracy, lambda targets, predictions: {"targets": targets}],
    )
    folder = build(task)
    predictions = ["YES", [*ByteVocabulary().encode("no"), 1, 0], "yes", b"yes"]
    expected = {"accuracy": 0.75, "targets": ["0 yes", "1 no", "2 no", "3 yes"]}
    assert task.evaluate(predictions, "validation", cache=folder) == expected
    assert task.evaluate(predictions) == expected
    upper = dataclasses.replace(task, postprocess_fn=str.upper)
    assert upper.evaluate(predictions, cache=folder)["targets"] == ["YES", "NO", "NO", "YES"]
    with pytest.raises(DataError, match="3 predictions for 4 examples"):
        task.evaluate(predictions[:3], cache=folder)
    two_ids = list(map(np.array, ByteVocabulary().encode("no")))
    assert task.evaluate(["yes", two_ids, "yes", "yes"], cache=folder) == expected
    for numbered in (dict(enumerate(predictions)), enumerate(predictions)):
        with pytest.raises(SpecError, match="come with numbers or keys"):
            task.evaluate(numbered, cache=folder)


def test_evaluate_does_not_guess_the_order_of_a_shuffled_split(build, make_task):
    answers = [{"targets": f"answer {n}"} for n in range(20)]
    features = {"targets": Feature(ByteVocabulary())}
    task = make_task("t", answers, features=features, shuffle=True, metric_fns=[accuracy])
    seqmill.set_global_cache_dirs(build(task))
    for use_cached in (True, False):
        examples = task.get_dataset(None, "train", use_cached, shuffle=False)
        predictions = [example["targets"] for example in examples]
        assert task.evaluate(predictions, "train", use_cached=use_cached) == {"accuracy": 1.0}
    with pytest.raises(SpecError, match="different orders"):
        task.evaluate(predictions, "train")


def test_calls_in_the_manner_of_seqio_that_cannot_work_are_explained(register, tmp_path):
    task = register("t", 1)
    with pytest.raises(SpecError, match="Pass `feature_converter` by name"):
        seqmill.get_dataset("t", LENGTHS, seqmill.EncDecFeatureConverter())
    with pytest.raises(SpecError, match="unknown argument of get_dataset: 'shuffle_buffer_size'"):
        task.get_dataset(LENGTHS, shuffle_buffer_size=10)
    with pytest.raises(SpecError, match="split: Input should be a valid string"):
        task.get_dataset(LENGTHS, None)
    with pytest.raises(SpecError, match="found Task"):
        seqmill.open_cache(tmp_path).get_dataset(task)
