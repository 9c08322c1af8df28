"""A module for seqio, which knows nothing of seqmill. Tests copy it beside their data."""

import functools
import json
import os

import seqio
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec
from seqio.preprocessors import (
    append_eos,
    append_eos_after_trim,
    rekey,
    tokenize,
    tokenize_and_append_eos,
)
from t5.data import preprocessors as t5
from t5.data import rate_num_examples

here = functools.partial(os.path.join, os.path.dirname(__file__))
CACHE = seqio.CacheDatasetPlaceholder()
STANDARD = [tokenize, CACHE, append_eos_after_trim]
VOCABULARY = seqio.SentencePieceVocabulary(here("bpe.model"), extra_ids=100)
PAIRS = seqio.TextLineDataSource({"train": here("pairs-*.tsv")}, skip_header_lines=1)
LINES = seqio.TextLineDataSource({"train": here("lines.txt")})


def add(name, source, steps, vocabulary=VOCABULARY, features=("inputs", "targets"), **options):
    feature = seqio.Feature(vocabulary, **options)
    seqio.TaskRegistry.add(name, source, dict.fromkeys(features, feature), preprocessors=steps)


@seqio.map_over_dataset
def as_targets(line):
    return {"targets": line}


def drop_long(dataset):
    return dataset.filter(lambda example: tf.size(example["targets"]) < 6)


def stories(split, shuffle_files, seed=None):
    def read():
        with open(here("stories.jsonl")) as file:
            yield from map(json.loads, file)

    text = tf.TensorSpec([], tf.string)
    signature = {
        "passage": text,
        "query": text,
        "entities": tf.TensorSpec([None], tf.string),
        "answers": tf.TensorSpec([None], tf.string),
        "idx": dict.fromkeys(["passage", "query"], tf.TensorSpec([], tf.int32)),
    }
    return tf.data.Dataset.from_generator(read, output_signature=signature)


add(
    "translation",
    PAIRS,
    [
        functools.partial(t5.parse_tsv, field_names=["en", "de"]),
        functools.partial(t5.translate, source_language="en", target_language="de"),
        *STANDARD,
    ],
)
add(
    "glue:sentiment",
    seqio.TFExampleDataSource(
        {"train": here("reviews.tfrecord")},
        {
            "sentence": tf.io.FixedLenFeature([], tf.string),
            "label": tf.io.FixedLenFeature([], tf.int64, default_value=-1),
            "idx": tf.io.FixedLenFeature([], tf.int64),
        },
    ),
    [functools.partial(t5.glue, benchmark_name="sst2", label_names=["bad", "good"]), *STANDARD],
)
add("record", seqio.FunctionDataSource(stories, ["train"]), [t5.record, *STANDARD])
add(
    "lines",
    LINES,
    [as_targets, tokenize_and_append_eos, CACHE],
    seqio.ByteVocabulary(),
    ["targets"],
)
add(
    "random",
    PAIRS,
    [seqio.map_over_dataset(lambda x: {"text": x}), t5.fill_in_the_blank, *STANDARD],
)
add(
    "joined",
    PAIRS,
    [t5.preprocess_tsv, tokenize, functools.partial(t5.reduce_concat_tokens, batch_size=4), CACHE],
    features=["targets"],
)
add("short", PAIRS, [t5.preprocess_tsv, tokenize, drop_long, CACHE, append_eos])
add(
    "spaces_kept",
    PAIRS,
    [t5.preprocess_tsv, functools.partial(tokenize, copy_pretokenized=False), append_eos, CACHE],
    seqio.SentencePieceVocabulary(here("bpe.model"), 100, NormalizerSpec(add_dummy_prefix=False)),
)
add("codepoints", PAIRS, [t5.preprocess_tsv, *STANDARD], seqio.FullCodepointVocabulary())
add(
    "ready_ids",
    seqio.TFExampleDataSource(
        {"train": here("reviews.tfrecord")},
        {"targets": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)},
    ),
    [CACHE, append_eos_after_trim],
    seqio.PassThroughVocabulary(100, eos_id=1),
    ["targets"],
    dtype=tf.int64,
)
add(
    "spans",
    PAIRS,
    [
        t5.preprocess_tsv,
        functools.partial(rekey, key_map={"inputs": None, "targets": "targets"}),
        tokenize,
        CACHE,
        functools.partial(t5.span_corruption, noise_density=0.25),
        append_eos_after_trim,
    ],
)
add("later_step", PAIRS, [t5.preprocess_tsv, tokenize, CACHE, drop_long, append_eos_after_trim])
add("no_placeholder", PAIRS, [t5.preprocess_tsv, tokenize, append_eos_after_trim])

seqio.MixtureRegistry.add(
    "supervised",
    ["translation", "glue:sentiment"],
    default_rate=functools.partial(rate_num_examples, temperature=2.0, maximum=50),
)
seqio.MixtureRegistry.add(
    "all", [("supervised", 3), ("record", seqio.mixing_rate_num_examples), ("translation", 2)]
)
seqio.MixtureRegistry.add(
    "own_rate",
    ["translation", "record"],
    default_rate=lambda task: len(task.name) + seqio.mixing_rate_num_examples(task),
)
