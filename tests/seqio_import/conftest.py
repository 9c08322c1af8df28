import functools
import io
import json
import random
import runpy
import shutil
from pathlib import Path

import pytest
import sentencepiece

from seqmill import pipelines
from seqmill.cache.layout import Layout

WORDS = [
    "the",
    "a",
    "cat",
    "dog",
    "house",
    "tree",
    "water",
    "green",
    "small",
    "quick",
    "über",
    "schön",
    "été",
]
LINES = b"\xef\xbb\xbffirst\r\n\n  \nin\rside\r\r\nnul\0here\nlast\n\r"


def write_data(folder):
    import tensorflow as tf

    rng = random.Random(0)

    def sentence():
        return " ".join(rng.choices(WORDS, k=rng.randint(1, 9)))

    # A BPE model, since the two tokenizers break a unigram model's ties differently.
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*(sentence() for _ in range(200)), *map(chr, range(33, 127))]),
        model_writer=model,
        model_type="bpe",
        vocab_size=160,
        character_coverage=1.0,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
    )
    (folder / "bpe.model").write_bytes(model.getvalue())
    (folder / "lines.txt").write_bytes(LINES)
    for number in range(2):
        rows = [f"{sentence()}\t{sentence()}\n" for _ in range(30)]
        (folder / f"pairs-{number}.tsv").write_text("".join(["en\tde\n", *rows]))
    with (folder / "stories.jsonl").open("w") as file:
        for number in range(12):
            story = {"passage": sentence(), "query": sentence(), "entities": WORDS[:3]}
            story |= {"answers": WORDS[: number % 4], "idx": {"passage": 0, "query": number}}
            print(json.dumps(story), file=file)
    with tf.io.TFRecordWriter(str(folder / "reviews.tfrecord")) as writer:
        for number in range(20):
            example = tf.train.Example()
            features = example.features.feature
            features["sentence"].bytes_list.value.append(sentence().encode())
            features["idx"].int64_list.value.append(number)
            features["targets"].int64_list.value.extend(range(number % 5, 0, -1))
            if number % 3:
                features["label"].int64_list.value.append(number % 2)
            writer.write(example.SerializeToString())


@pytest.fixture(scope="session")
def module(tmp_path_factory):
    """The path of a seqio module that lies beside its data."""
    folder = tmp_path_factory.mktemp("project")
    write_data(folder)
    return Path(shutil.copy(Path(__file__).with_name("seqio_tasks.py"), folder))


@pytest.fixture(scope="session")
def cache(module):
    pipelines.build(module, module.parent / "cache", unit_bytes=700)
    return module.parent / "cache"


@pytest.fixture
def in_seqio(module, load_in_seqio):
    return functools.partial(load_in_seqio, module)


@pytest.fixture
def load_in_seqio():
    """Imports a module as a seqio user would, and sets seqio's cache folder."""
    import seqio

    def load(module, cache):
        forget()
        runpy.run_path(str(module))
        seqio.set_global_cache_dirs([str(cache)])
        return seqio

    def forget():
        seqio.TaskRegistry.reset()
        seqio.MixtureRegistry.reset()
        seqio.set_global_cache_dirs([])

    yield load
    forget()


@pytest.fixture
def write_module(tmp_path):
    """Writes a small seqio module, with `add(steps, source, name)` to register its tasks."""

    def write(body, lines="a\tb\nc\td\ne\tf\n"):
        (tmp_path / "in.tsv").write_bytes(lines if isinstance(lines, bytes) else lines.encode())
        (tmp_path / "tasks.py").write_text(_PREAMBLE.format(path=str(tmp_path / "in.tsv")) + body)
        return tmp_path / "tasks.py"

    return write


@pytest.fixture(scope="session")
def counts():
    def counts(cache, task, split="train"):
        found = Layout(str(cache)).read_manifest(task).splits[split].counts
        return found.read, found.added, found.dropped, found.examples

    return counts


_PREAMBLE = """
import functools, seqio, tensorflow as tf
from t5.data import preprocessors as t5

PATH = {path!r}
FEATURES = dict.fromkeys(["inputs", "targets"], seqio.Feature(seqio.ByteVocabulary()))

def add(steps, source=None, name="task", **options):
    source = source or seqio.TextLineDataSource(dict(train=PATH))
    steps = [*steps, seqio.preprocessors.tokenize, seqio.CacheDatasetPlaceholder()]
    return seqio.TaskRegistry.add(name, source, FEATURES, steps, **options)

"""
