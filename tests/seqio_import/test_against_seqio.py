"""seqio is the oracle: its cache job for what is stored, and its reader for what is read."""

import collections
import json

import pytest

import seqmill
from seqmill.errors import SpecError

pytestmark = pytest.mark.full

ONE_OF_EACH_SOURCE = ["translation", "glue:sentiment", "record"]
OTHERS = ["lines", "random", "joined", "short", "codepoints", "ready_ids", "spans"]
LENGTHS = {"inputs": 20, "targets": 9}


def run_cache_job(task, folder):
    import apache_beam as beam
    from absl import flags
    from seqio.scripts import cache_tasks_main

    flags.FLAGS(["cache_tasks_main", "--min_shards=1"])
    with beam.Pipeline("FnApiRunner") as pipeline:
        cache_tasks_main.run_pipeline(pipeline, [task], str(folder))


def contents(cache, task):
    import tensorflow as tf

    folder = cache.joinpath(*task.split(":"))
    records = tf.data.TFRecordDataset(list(map(str, folder.glob("train.tfrecord-*"))))
    examples = map(tf.train.Example.FromString, records.as_numpy_iterator())
    return (
        collections.Counter(each.SerializeToString(deterministic=True) for each in examples),
        json.loads((folder / "stats.train.json").read_text()),
        json.loads((folder / "info.train.json").read_text())["features"],
    )


def bag(examples, features):
    return collections.Counter(
        tuple(tuple(each[name].tolist()) for name in features) for each in examples
    )


@pytest.mark.parametrize("task", [*ONE_OF_EACH_SOURCE, *OTHERS])
def test_records_counts_and_types_equal_those_of_seqios_cache_job(task, cache, in_seqio, tmp_path):
    in_seqio(tmp_path)
    run_cache_job(task, tmp_path)
    assert contents(cache, task) == contents(tmp_path, task)


@pytest.mark.parametrize(
    "task", ["translation", "glue:sentiment", "record", "codepoints", "ready_ids"]
)
def test_both_readers_give_from_the_cache_what_seqio_gives_from_the_source(task, cache, in_seqio):
    original = in_seqio(cache).get_mixture_or_task(task)
    features = list(original.output_features)
    lengths = {name: LENGTHS[name] for name in features}
    uncached, cached = (
        bag(original.get_dataset(lengths, use_cached=each).as_numpy_iterator(), features)
        for each in (False, True)
    )
    assert cached == uncached
    assert bag(seqmill.open_cache(cache).get_dataset(task, lengths), features) == uncached


@pytest.mark.parametrize("task", ["no_placeholder", "short", "spaces_kept", "lines"])
def test_the_reader_gives_an_eos_exactly_where_the_module_does(task, cache, in_seqio):
    original = in_seqio(cache).get_mixture_or_task(task)
    expected = original.get_dataset(None).as_numpy_iterator()
    found = seqmill.open_cache(cache).get_dataset(task, None)
    assert bag(found, ["targets"]) == bag(expected, ["targets"])


def test_span_corruption_carries_over_with_its_arguments(cache, in_seqio):
    lengths = {"inputs": 40, "targets": 20}
    original = in_seqio(cache).get_mixture_or_task("spans")

    def shapes(examples):
        return sorted((len(each["inputs"]), len(each["targets"])) for each in examples)

    expected = shapes(original.get_dataset(lengths, use_cached=True).as_numpy_iterator())
    assert shapes(seqmill.open_cache(cache).get_dataset("spans", lengths)) == expected


def test_a_later_step_of_the_modules_own_needs_the_module(cache, module):
    with pytest.raises(SpecError, match=r"(?s)read-time step drop_long.*open_cache"):
        seqmill.open_cache(cache).get_dataset("later_step", LENGTHS)
    found = seqmill.open_cache(cache, module).get_dataset("later_step", None)
    assert bag(found, LENGTHS) == bag(seqmill.open_cache(cache).get_dataset("short"), LENGTHS)


@pytest.mark.parametrize("name", ["supervised", "all", "own_rate"])
def test_mixtures_have_seqios_shares(name, cache, module, in_seqio):
    mixture = in_seqio(cache).get_mixture_or_task(name)
    expected = {task.name: mixture.get_rate(task) / mixture.total_rate for task in mixture.tasks}
    shares = seqmill.open_cache(cache, module if name == "own_rate" else None).shares(name)
    assert {each.task: each.example_share for each in shares} == pytest.approx(expected)


def test_the_cache_decodes_ids_that_the_modules_own_steps_made(cache):
    opened = seqmill.open_cache(cache)
    example = next(iter(opened.get_dataset("short", None)))
    decoded = opened.vocabulary("short", "targets").decode(example["targets"])
    assert decoded.encode() == example["targets_pretokenized"]


def test_drops_and_additions_are_counted(cache, counts):
    assert counts(cache, "record") == (12, 9, {}, 21)
    assert counts(cache, "joined") == (60, 0, {"dropped or joined by preprocessors": 44}, 16)
    read, _, dropped, examples = counts(cache, "short")
    assert (read, dropped) == (60, {"dropped by drop_long": 60 - examples})
