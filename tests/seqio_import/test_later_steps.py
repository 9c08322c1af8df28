"""The steps after a seqio task's cache."""

import itertools
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import seqmill
from seqmill.errors import CacheError, DataError, SpecError
from tests.seqio_import.test_against_seqio import bag

pytestmark = pytest.mark.full

LENGTHS = {"inputs": 12, "targets": 12}
LINES = "".join(f"line {number} {'x' * (number % 9)}\t{number}\n" for number in range(40))
STEPS = """
from seqio.preprocessors import *
CACHE = seqio.CacheDatasetPlaceholder()

@seqio.map_over_dataset(num_seeds=1)
def seeded(x, seed):
    return x | dict(inputs=tf.random.stateless_uniform([8], seed, 3, 250, tf.int32))

def unseeded(ds):
    return ds.map(lambda x: x | dict(inputs=tf.random.uniform([8], 3, 250, tf.int32)), 4)

def fixed_seed(ds):
    return ds.map(lambda x: x | dict(inputs=tf.random.uniform([8], 3, 250, tf.int32, seed=7)))

def nested(ds):
    return ds.flat_map(lambda x: unseeded(tf.data.Dataset.from_tensors(x)))

def dealt(ds):
    return tf.data.Dataset.sample_from_datasets([seeded(ds.shard(2, i)) for i in range(2)])

def in_threes(ds):
    return ds.ragged_batch(3).unbatch()

def backwards(ds, sequence_length):
    return ds.map(lambda x: x | dict(inputs=x["inputs"][::-1][: sequence_length["inputs"] // 2]))

def fussy(ds):
    return ds.map(lambda x: x | dict(inputs=x["inputs"][100:101] + x["inputs"][100]))

source = seqio.TextLineDataSource(dict(train=PATH))
seqio.TaskRegistry.add("task", source, FEATURES, [t5.preprocess_tsv, {}])
"""
SPANS = """
import gin
{binding}
steps = [t5.preprocess_tsv, seqio.preprocessors.tokenize, seqio.CacheDatasetPlaceholder()]
steps += [t5.span_corruption, seqio.preprocessors.append_eos_after_trim]
features = dict.fromkeys(FEATURES, seqio.Feature({vocabulary}))
seqio.TaskRegistry.add("task", seqio.TextLineDataSource(dict(train=PATH)), features, steps)
"""


@pytest.fixture
def open_steps(write_module, build):
    def open_steps(steps):
        module = write_module(STEPS.format(steps), LINES)
        return seqmill.open_cache(build(module), module), module

    return open_steps


@pytest.fixture
def clear_gin():
    import gin

    yield
    gin.clear_config()


@pytest.mark.parametrize(
    "steps",
    [
        "CACHE, tokenize, append_eos_after_trim",
        "tokenize, CACHE, backwards, append_eos_after_trim",
        "tokenize_and_append_eos, CACHE, backwards",
        "tokenize, CACHE, in_threes, append_eos",
    ],
)
def test_any_step_runs_as_in_seqio(steps, open_steps, load_in_seqio, cli, tmp_path):
    opened, module = open_steps(steps)
    task = load_in_seqio(module, opened.layout.root).get_mixture_or_task("task")
    expected = bag(task.get_dataset(LENGTHS).as_numpy_iterator(), LENGTHS)
    assert bag(opened.get_dataset("task", LENGTHS), LENGTHS) == expected
    assert cli("show", opened.layout.root, "task").exit_code == 0
    assert cli("report", opened.layout.root, "--out", tmp_path / "report.html").exit_code == 0


@pytest.mark.parametrize(
    "steps", ["seeded", "seeded, in_threes", "unseeded", "fixed_seed", "nested", "dealt"]
)
def test_random_steps_draw_afresh_and_resume_exactly(steps, open_steps):
    opened, _ = open_steps(f"tokenize, CACHE, {steps}, append_eos_after_trim")

    def dataset(seed=0):
        return opened.get_dataset("task", LENGTHS, seed=seed, num_epochs=3)

    def drawn(examples):
        return [tuple(each["inputs"].tolist()) for each in examples]

    whole = drawn(dataset())
    assert len(set(whole + drawn(dataset(1)))) == 240
    first = iter(dataset())
    start = drawn(itertools.islice(first, 50))
    second = iter(pickle.loads(pickle.dumps(dataset())))
    second.set_state(first.get_state())
    assert start + drawn(second) == whole


@pytest.mark.parametrize("steps", ["seeded", "seeded, in_threes", "fixed_seed"])
def test_windows_lanes_and_epochs_lose_nothing_and_share_no_draw(steps, open_steps, monkeypatch):
    monkeypatch.setattr("seqmill.reading.sizes._MOST_WINDOW_RECORDS", 11)
    opened, _ = open_steps(f"tokenize, CACHE, {steps}, append_eos_after_trim")
    examples = [
        example
        for host in range(2)
        for example in opened.get_dataset(
            "task", LENGTHS, num_epochs=2, shard_info=seqmill.ShardInfo(host, 2)
        )
    ]
    assert list(bag(examples, ["targets"]).values()) == [2] * 40
    assert len(bag(examples, ["inputs"])) == 80


@pytest.mark.parametrize(
    ("step", "named"),
    [
        ("ds.take(5)", "take"),
        ("ds.skip(5).prefetch(1)", "skip"),
        ("ds.take_while(lambda x: True)", "take_while"),
        ("ds.repeat()", "repeat"),
        ("ds.enumerate().map(lambda i, x: x | dict(idx=i))", "enumerate"),
        ("ds.padded_batch(3, drop_remainder=True).unbatch()", "drop_remainder"),
    ],
)
def test_what_would_start_again_in_each_window_is_refused(step, named, open_steps):
    opened, _ = open_steps(f"tokenize, CACHE, lambda ds: {step}, append_eos_after_trim")
    with pytest.raises(SpecError, match=f"one window of examples at a time, so its `{named}`"):
        opened.get_dataset("task", LENGTHS)


def test_a_state_is_refused_under_other_bindings_of_the_steps_only(open_steps, clear_gin):
    import gin

    opened, module = open_steps("tokenize, CACHE, t5.select_random_chunk")

    def under(bindings):
        gin.parse_config(bindings)
        return iter(seqmill.open_cache(opened.layout.root, module).get_dataset("task", LENGTHS))

    gin.parse_config("select_random_chunk.passthrough_feature_keys = ['inputs']")
    state = under("length = 4\nselect_random_chunk.max_length = %length").get_state()
    under("rate_num_examples.scale = 2\ndenoise.noise_density = %unset").set_state(state)
    with pytest.raises(seqmill.SeqmillError, match="step"):
        under("length = 5").set_state(state)


def test_unsupervised_without_an_objective_warns(open_steps):
    with pytest.warns(UserWarning, match="gin binds no objective"):
        open_steps("tokenize, CACHE, t5.unsupervised, append_eos_after_trim")


def test_a_new_process_resumes_unless_the_step_was_edited(open_steps):
    opened, module = open_steps("tokenize, CACHE, seeded, in_threes")
    examples = iter(opened.get_dataset("task", LENGTHS))
    next(examples)
    state = examples.get_state()
    code = (
        "import json, seqmill, sys\n"
        f"examples = iter(seqmill.open_cache(*sys.argv[1:3]).get_dataset('task', {LENGTHS}))\n"
        "examples.set_state(json.loads(sys.argv[3]))\n"
        "print([each['inputs'].tolist() for each in examples])"
    )
    command = [sys.executable, "-c", code, opened.layout.root, module, json.dumps(state)]
    assert json.loads(subprocess.check_output(command)) == [x["inputs"].tolist() for x in examples]
    module.write_text(module.read_text().replace("seed, 3, 250", "seed, 3, 99"))
    edited = seqmill.open_cache(opened.layout.root, module).get_dataset("task", LENGTHS)
    with pytest.raises(seqmill.SeqmillError, match="step"):
        iter(edited).set_state(state)


def test_a_step_that_fails_is_named(open_steps):
    opened, _ = open_steps("tokenize, CACHE, fussy")
    with pytest.raises(DataError, match="task task: the read-time step fussy raised InvalidArg"):
        list(opened.get_dataset("task", LENGTHS))


def test_steps_that_leave_text_are_refused(open_steps):
    opened, _ = open_steps("CACHE, in_threes")
    with pytest.raises(SpecError, match="no vector of ids as the output feature 'inputs'"):
        opened.get_dataset("task", LENGTHS)


def test_an_edited_module_is_refused_but_other_gin_bindings_are_not(open_steps, clear_gin):
    import gin

    opened, module = open_steps("tokenize, CACHE, append_eos")
    gin.parse_config("reduce_concat_tokens.batch_size = 7")
    assert len(list(seqmill.open_cache(opened.layout.root, module).get_dataset("task"))) == 40
    module.write_text(
        module.read_text().replace("t5.preprocess_tsv", "t5.preprocess_tsv, in_threes")
    )
    with pytest.raises(CacheError, match="cached from another definition"):
        seqmill.open_cache(opened.layout.root, module).get_dataset("task")


@pytest.mark.parametrize(
    ("vocabulary", "binding", "needs_module"),
    [
        ("seqio.ByteVocabulary()", "", False),  # as in ByT5
        ("seqio.SentencePieceVocabulary(MODEL)", "", False),  # as in mT5
        ("seqio.ByteVocabulary(9)", "rate_num_examples.temperature = 2", False),
        ("seqio.ByteVocabulary(9)", "denoise.noise_density = 0.9", False),  # which is overridden
        ("seqio.ByteVocabulary(9)", "sentinel_id.return_value = 200", True),
    ],
)
def test_span_corruption_has_t5s_lengths_and_sentinels(
    vocabulary, binding, needs_module, module, write_module, build, load_in_seqio, clear_gin
):
    vocabulary = vocabulary.replace("MODEL", repr(str(module.with_name("bpe.model"))))
    body = SPANS.format(vocabulary=vocabulary, binding=f"gin.parse_config({binding!r})")
    module = write_module(body, "\tthe cat the dog the house the tree the water\n" * 20)
    cache, lengths = build(module), {"inputs": 40, "targets": 20}
    task = load_in_seqio(module, cache).get_mixture_or_task("task")

    def shapes(examples):
        """Targets start with the first sentinel."""
        return sorted((len(x["inputs"]), len(x["targets"]), x["targets"][0]) for x in examples)

    opened = seqmill.open_cache(cache, module if needs_module else None)
    expected = shapes(task.get_dataset(lengths).as_numpy_iterator())
    assert shapes(opened.get_dataset("task", lengths)) == expected


def test_rank_classification_is_scored(write_module, build):
    module = write_module(
        "from t5.data import postprocessors\n"
        "from t5.evaluation import metrics\n"
        "choices = functools.partial(\n"
        "    t5.rank_classification, inputs_fn=lambda x: [x['inputs']] * 2, mode='eval',\n"
        "    targets_fn=lambda x: ['b', 'd'], is_correct_fn=lambda x: x['targets'] == ['b', 'd'])\n"
        "add([t5.preprocess_tsv, choices], shuffle_buffer_size=None,\n"
        "    postprocess_fn=postprocessors.rank_classification,\n"
        "    metric_fns=[metrics.rank_classification])",
        "a\tb\nc\td\n",
    )
    cache = seqmill.open_cache(build(module), module)
    for scores, accuracy in (([0, -1, -1, 0], 100), (np.array([0, -1, 0, -1.0]), 50)):
        found = seqmill.evaluate("task", scores=scores, split="train", cache=cache)
        assert found == {"accuracy": accuracy}
