import collections

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from seqmill.columns.casting import TEXT
from seqmill.learning.texts import LONGEST_CHARACTERS, cut_long
from seqmill.learning.word_counts import WordCounts, sample_words

TEXTS = st.text("ab語\0 \t\n\x1c\x85\u3000\u200b", max_size=12)


def as_dict(counts):
    assert len(set(counts.words.to_pylist())) == len(counts)
    return dict(zip(counts.words.to_pylist(), counts.counts.tolist(), strict=True))


@given(st.lists(st.lists(TEXTS, max_size=6), max_size=5))
def test_counts_of_batches_add_up_to_those_of_a_plain_counter(batches):
    sent = (WordCounts.of(pa.array(texts, TEXT)).as_run() for texts in batches)
    counts = WordCounts.add_up(map(WordCounts.from_run, sent))
    words = (word for texts in batches for text in texts for word in text.split())
    assert as_dict(counts) == collections.Counter(words)


def test_counts_stay_exact_when_they_are_added_in_several_steps():
    numbers = np.random.default_rng(0).integers(0, 100_000, (8, 60_000))
    counts = WordCounts.add_up(WordCounts.of(pa.array(row).cast(TEXT)) for row in numbers)
    assert as_dict(counts) == collections.Counter(map(str, numbers.ravel().tolist()))


def test_a_sample_of_words_fits_its_budget_and_stands_for_the_rare_ones():
    frequent, rare = {f"f{i:04}": 10**6 + i for i in range(100)}, [f"{i:05}" for i in range(50_000)]
    counts = WordCounts(
        pa.array([*frequent, *rare], TEXT), np.array([*frequent.values(), *[100] * len(rare)])
    )
    sample = as_dict(sample_words(counts, budget=10_000, seed=0))

    assert len(sample) == 2000
    assert {word: sample.pop(word) for word in frequent} == frequent
    assert 0.9 < sum(sample.values()) / (100 * len(rare)) < 1.1
    backwards = counts.take(np.arange(len(counts))[::-1])
    assert as_dict(sample_words(backwards, budget=10_000, seed=0)) == sample | frequent
    assert as_dict(sample_words(counts, budget=10_000, seed=1)) != sample | frequent


@given(st.lists(st.tuples(TEXTS, st.integers(0, 700)), max_size=4))
def test_long_texts_are_cut_without_losing_a_character(repeats):
    texts = [text * times for text, times in repeats]
    parts, rows, numbers = cut_long(pa.array(texts, TEXT))
    rejoined = [""] * len(texts)
    for row, _, part in sorted(zip(rows, numbers, parts.to_pylist(), strict=True)):
        assert len(part) <= LONGEST_CHARACTERS + 1
        rejoined[row] += part
    assert rejoined == texts


def test_long_texts_are_cut_between_words():
    parts, _, _ = cut_long(pa.array(["seven77 words " * 500], TEXT))
    assert {word for part in parts.to_pylist() for word in part.split()} == {"seven77", "words"}
