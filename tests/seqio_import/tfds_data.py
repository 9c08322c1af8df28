"""Writes small TFDS data sets that have the real names and schemas, and generated text."""

import random
import runpy

import numpy as np
import seqio
import tensorflow as tf
import tensorflow_datasets as tfds

from seqmill.seqio_import.registries import seqio_registrations
from tests.seqio_import.conftest import WORDS

# Nothing here may reach Google's hosts, where TFDS looks for data sets and t5 for its vocabulary.
MODULE = """
import sys, seqio, tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
seqio.set_tfds_data_dir_override({data!r})
for name in ("t5.data.tasks", "t5.data.mixtures"):
    sys.modules.pop(name, None)
import t5.data.mixtures
for name in seqio.TaskRegistry.names():
    for feature in seqio.TaskRegistry.get(name).output_features.values():
        feature.vocabulary._sentencepiece_model_file = {model!r}
        assert feature.vocabulary.sentencepiece_model_file == {model!r}
"""
SPLITS = {
    "glue/mnli": ["train", "validation_matched", "validation_mismatched"],
    "glue/mnli_matched": ["validation", "test"],
    "glue/mnli_mismatched": ["validation", "test"],
    "glue/ax": ["test"],
    "super_glue/axb": ["test"],
    "super_glue/axg": ["test"],
    "glue/wnli": ["train", "validation", "test"],
    "super_glue/wsc.fixed": ["train", "validation", "test"],
}


def write_t5_project(folder, model):
    """A module that registers all of t5, and its data. Gives its path, and what it registers."""
    path, data = folder / "all_of_t5.py", folder / "tfds"
    path.write_text(MODULE.format(data=str(data), model=str(model)))
    with seqio_registrations() as registered:
        runpy.run_path(str(path))
    tasks = [each for each in registered if isinstance(each, seqio.Task)]
    for name in {task.source.tfds_dataset.name for task in tasks}:
        write_data_set(data, name)
    return path, registered


def write_data_set(data_dir, name, splits=None):
    """`name` has a version, which the installed TFDS need not be able to generate."""
    path, version = name.split(":")
    # Configs that TFDS no longer lists have the schema of the default one.
    listed = path.split("/")[0] if path.startswith(("c4", "wikipedia")) else path
    info = tfds.builder(listed, data_dir=data_dir).info
    folder, rng = data_dir / path / version, random.Random(name)
    folder.mkdir(parents=True)
    # Sizes differ, so that proportional rates are not equal ones.
    split_infos, count = [], 12 if path.startswith(("c4", "squad")) else rng.randint(6, 24)
    for split in splits or SPLITS.get(path, ["train", "validation"]):
        file = folder / f"{info.name}-{split}.tfrecord-00000-of-00001"
        with tf.io.TFRecordWriter(str(file)) as writer:
            for _ in range(count):
                example = _made_to_fit(path, _value(info.features, rng), rng)
                writer.write(info.features.serialize_example(example))
        split_infos.append(tfds.core.SplitInfo(split, [count], file.stat().st_size))
    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=info.features,
        split_infos=split_infos,
        version=version,
        check_data=False,
    )


def _text(rng, least=4, most=9):
    return " ".join(rng.choices(WORDS, k=rng.randint(least, most)))


def _value(feature, rng):
    if isinstance(feature, tfds.features.Sequence):
        return [_value(feature.feature, rng) for _ in range(2)]
    if isinstance(feature, tfds.features.FeaturesDict):
        return {name: _value(each, rng) for name, each in feature.items()}
    if isinstance(feature, tfds.features.ClassLabel):
        return rng.randrange(feature.num_classes)
    if feature.tf_dtype == tf.string:
        return _text(rng)
    return np.array(rng.randrange(4), feature.np_dtype)


def _made_to_fit(path, example, rng):
    """Some of t5's steps look for one field inside another."""
    if path.startswith(("c4", "wikipedia")):
        example["text"] = _text(rng, 100, 300)
    elif path.startswith("squad"):
        example["answers"] = [{"text": example["context"].split()[1], "answer_start": 0}]
    elif path.startswith("trivia_qa"):
        example["answer"]["normalized_aliases"] = ["zebra"]
        for page in example["entity_pages"]:
            page["wiki_context"] = f"{_text(rng, 5, 90)} zebra {_text(rng, 5, 90)}"
    elif path.startswith("super_glue/wsc"):
        words = example["text"].split()
        example |= {"span1_index": 0, "span1_text": words[0]}
        example |= {"span2_index": 2, "span2_text": words[2]}
    elif path.startswith("definite_pronoun"):
        example |= {"sentence": f"{_text(rng)} he {_text(rng)}", "pronoun": "he"}
    elif path == "glue/wnli":
        noun, rest = rng.choice(WORDS), _text(rng)
        example |= {"sentence1": f"{noun} fell and he {rest}", "sentence2": f"{noun} {rest}"}
    return example
