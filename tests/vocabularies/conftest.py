import functools
import io
import random

import pyarrow as pa
import pytest
import sentencepiece

SYLLABLES = ["ka", "lo", "mi", "the", "an", "er", "é", "ß", "語", "日本", "да", "1", "20", "Q"]
GAPS = [*[" "] * 12, ", ", ". ", "  ", "    ", "\t", "-", "’", ""]


@pytest.fixture(scope="session")
def sentences():
    rng = random.Random(0)

    def word():
        return "".join(rng.choices(SYLLABLES, k=rng.randint(1, 4))) + rng.choice(GAPS)

    return ["".join(word() for _ in range(rng.randint(1, 12))) for _ in range(400)]


@pytest.fixture(scope="session")
def train(tmp_path_factory, sentences):
    """Trains a small SentencePiece model with the given options and returns its path."""

    @functools.cache
    def train(model_type="bpe", **options):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type=model_type,
            vocab_size=500 if model_type == "bpe" or options.get("byte_fallback") else 100,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
            **options,
        )
        path = tmp_path_factory.mktemp("model") / "small.model"
        path.write_bytes(model.getvalue())
        return path

    return train


@pytest.fixture(scope="session")
def encode_all():
    """Encodes rows as one batch that is a slice of a larger array, as the build's often are."""

    def encode_all(vocabulary, rows):
        ids = vocabulary.encode_batch(pa.array([*rows[:1], *rows], vocabulary.input_type)[1:])
        assert ids.values.dtype == "int32"
        assert (ids.offsets[0], ids.offsets[-1]) == (0, len(ids.values))
        return ids.to_lists()

    return encode_all
