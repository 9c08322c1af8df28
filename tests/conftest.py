import os

# Set before any Google or Amazon library is imported, so that none looks for a metadata server.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="2")

import io
import random
import struct
from pathlib import Path

import pytest
import sentencepiece
from hypothesis import settings
from typer.testing import CliRunner

from seqmill import pipelines
from seqmill.cache.layout import Layout
from seqmill.cli.main import app
from seqmill.spec.registry import fresh_registry
from seqmill.vocabularies import SentencePieceVocabulary

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

WORDS = [
    "the",
    "a",
    "of",
    "to",
    "and",
    "in",
    "is",
    "it",
    "that",
    "line",
    "number",
    "cat",
    "dog",
    "house",
    "tree",
    "water",
    "green",
    "small",
    "quick",
    "over",
    "translate",
    "English",
    "German",
    "summarize",
    "der",
    "die",
    "das",
    "und",
    "ist",
    "ein",
    "Haus",
    "Baum",
    "über",
    "schön",
    "été",
]


@pytest.fixture(autouse=True)
def empty_registries():
    with fresh_registry():
        yield


@pytest.fixture(scope="session")
def vocabulary(tmp_path_factory):
    """A tiny unigram model that covers printable ASCII, with pad 0, EOS 1 and unknown 2."""
    rng = random.Random(0)
    sentences = [" ".join(rng.choices(WORDS, k=8)) for _ in range(500)]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*sentences, *map(chr, range(33, 127))]),
        model_writer=model,
        vocab_size=200,
        hard_vocab_limit=False,
        character_coverage=1.0,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    path = tmp_path_factory.mktemp("vocabulary") / "tiny.model"
    path.write_bytes(model.getvalue())
    return SentencePieceVocabulary(path, extra_ids=100)


@pytest.fixture
def build(tmp_path):
    """Builds tasks and mixtures, or a spec's path, in this process. Returns the cache folder."""

    def build(*definitions, cache=tmp_path / "cache", **options):
        is_path = isinstance(definitions[0], str | Path)
        pipelines.build(definitions[0] if is_path else definitions, cache, **options)
        return cache

    return build


@pytest.fixture(scope="session")
def stored():
    """A split's records in stored order, as protobuf parses them."""
    return read_stored


@pytest.fixture(scope="session")
def cli():
    """Runs the command in this process."""
    return lambda *args: CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def read_stored(cache, task, split="train"):
    from tensorflow.core.example.example_pb2 import Example

    fields = Layout(str(cache)).read_manifest(task).fields
    examples = []
    for shard in sorted(Path(cache, *task.split(":")).glob(f"{split}.tfrecord-*")):
        data, position = shard.read_bytes(), 0
        while position < len(data):
            (size,) = struct.unpack_from("<Q", data, position)
            features = Example.FromString(data[position + 12 : position + 12 + size]).features
            examples.append({k: _value(v, fields[k]) for k, v in features.feature.items()})
            position += size + 16
    return examples


def _value(feature, field):
    if not (kind := feature.WhichOneof("kind")):
        return None
    convert = {"string": bytes.decode, "bool": bool}.get(field.dtype, lambda value: value)
    values = list(map(convert, getattr(feature, kind).value))
    return values if field.is_list else values[0]


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    """Hugging Face's library, kept from the network and from the user's own cache."""
    library = pytest.importorskip("datasets")
    library.config.HF_HUB_OFFLINE, library.config.HF_UPDATE_DOWNLOAD_COUNTS = True, False
    library.config.HF_DATASETS_CACHE = tmp_path_factory.mktemp("datasets")
    return library
