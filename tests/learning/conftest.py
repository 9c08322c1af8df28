import itertools
import random

import pytest

from seqmill.sources import TextLineDataSource
from seqmill.spec.task import Feature, Task


@pytest.fixture(scope="session")
def tft():
    return pytest.importorskip("tensorflow_transform")


@pytest.fixture(scope="session")
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture
def text_task(tmp_path):
    """Makes a task whose feature `text` has these lines in train, and others in other splits."""

    def make(name, vocabulary, train, preprocessors=(), **others):
        splits = {}
        for split, lines in {"train": train, **others}.items():
            splits[split] = tmp_path / f"{name}.{split}.txt"
            splits[split].write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return Task(name, TextLineDataSource(splits), {"text": Feature(vocabulary)}, preprocessors)

    return make


@pytest.fixture(scope="session")
def language():
    """Makes lines of made-up words in an alphabet, a few of them frequent and most rare."""

    def make(alphabet="abcdefghijklmnop", lines=300, words=400, separator=" ", seed=0):
        rng = random.Random(alphabet)
        lexicon = ["".join(rng.choices(alphabet, k=rng.randint(2, 8))) for _ in range(words)]
        shares = list(itertools.accumulate(1 / rank for rank in range(1, words + 1)))
        rng.seed(seed)
        return [
            separator.join(rng.choices(lexicon, cum_weights=shares, k=10)) for _ in range(lines)
        ]

    return make
