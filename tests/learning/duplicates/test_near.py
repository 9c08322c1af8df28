import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqmill import Deduplicate
from seqmill.learning.duplicates.items import find_repeats
from seqmill.learning.duplicates.keys import keys_of
from seqmill.learning.duplicates.words import split_words
from tests.learning.duplicates.prose import altered, dropped, passages, similarity
from tests.small_tasks import text_task, texts, write_lines


def near_task(folder, lines):
    return text_task("t", write_lines(folder / "a.txt", lines), deduplicate="near", shuffle=False)


def test_planted_copies_go_or_stay_by_their_similarity(build, tmp_path):
    rng, originals = random.Random(0), passages(194)[:150]
    close, distant = ([altered(each, s, rng) for each in originals * 6] for s in (0.9, 0.4))
    assert min(map(similarity, originals * 6, close)) == pytest.approx(0.9, abs=0.005)
    assert max(map(similarity, originals * 6, distant)) == pytest.approx(0.4, abs=0.01)
    # Distant copies of one text can resemble each other, so each original gets only one here.
    lines = [*originals, *distant[:150], *originals, *close]
    kept = texts(cache := build(near_task(tmp_path, lines)), "t")

    assert kept[:150] == originals
    assert len(set(kept) & set(close)) <= 0.01 * len(close)
    assert len(set(kept) & set(distant[:150])) >= 0.99 * 150
    assert len(kept) == len(set(kept))
    assert dropped(cache, "t") == {"near duplicate": len(lines) - len(kept)}


@pytest.mark.parametrize(
    ("threshold", "wanted", "least", "most"),
    [
        (0.8, 0.9, 0.99, 1),
        (0.8, 0.8, 0.82, 0.9),
        (0.8, 0.4, 0, 0.01),
        (0.6, 0.6, 0.8, 0.92),
        (0.9, 0.9, 0.82, 0.92),
        (0.9, 0.7, 0, 0.03),
    ],
)
def test_the_share_of_pairs_found_follows_the_threshold(threshold, wanted, least, most):
    # Each pair has its own original, since pairs that share one are found or missed together.
    rng, words = random.Random(1), " ".join(passages(194)).split()
    originals = [" ".join(words[at : at + 194]) for at in range(0, 3000 * 15, 15)]
    rule, copies = Deduplicate("near", threshold), [altered(e, wanted, rng) for e in originals]
    first, second = (keys_of(rule, [pa.array(e, pa.large_string())]) for e in (originals, copies))
    found = np.unique(first.rows[first.keys == second.keys])
    assert least <= len(found) / len(originals) <= most


def test_case_spacing_and_punctuation_are_ignored_in_any_script(build, tmp_path):
    rng = random.Random(0)
    han, thai = (
        "".join(chr(rng.randrange(*r)) for _ in range(300))
        for r in [(0x4E00, 0x6000), (0xE01, 0xE2E)]
    )
    groups = [
        [
            "Don't panic, well-known café!",
            "DONT  PANIC wellknown CAFÉ",
            "don’t panic: well known cafe\u0301",
        ],
        ["Die Straße", "DIE STRASSE."],
        ["ΟΔΟΣ μας", "οδος ΜΑΣ"],
        [han, f"{han[:100]}。{han[100:]}", f"{han[:150]}字{han[151:]}"],
        [thai, f"{thai[:150]}ๆ{thai[151:]}"],
        *(
            [each]
            for each in (han[::-1], "---", "***", "😀", "🙁", "room 1", "room 2", "cafe", "café")
        ),
    ]
    lines = [line for group in groups for line in group]
    assert texts(build(near_task(tmp_path, lines)), "t") == [group[0] for group in groups]


@given(st.lists(st.text(max_size=30), min_size=1, max_size=5))
def test_a_text_has_the_same_words_in_any_batch(texts):
    together = split_words(pa.array(texts, pa.large_string()))
    alone = [split_words(pa.array([text], pa.large_string())) for text in texts]
    assert together.hashes.to_lists() == [each.hashes.values.tolist() for each in alone]
    assert together.letters.tolist() == [each.letters[0] for each in alone]


@given(st.lists(st.text("abéß한が1", min_size=1, max_size=4), max_size=6), st.sampled_from(" ,\n-"))
def test_words_do_not_depend_on_how_they_are_written(words, gap):
    plain = " ".join(words)
    other = unicodedata.normalize("NFD", gap + (gap * 2).join(words).upper())
    first, second = split_words(pa.array([plain, other], pa.large_string())).hashes.to_lists()
    assert first == second and len(first) >= len(words)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=30))
def test_each_repeat_is_paired_with_the_least_row_of_its_key(rows):
    keys, major, minor = np.array(rows, np.uint64).reshape(-1, 3).T
    firsts = {}
    for row in sorted(range(len(rows)), key=rows.__getitem__):
        firsts.setdefault(rows[row][0], row)
    expected = {row: firsts[key] for row, (key, *_) in enumerate(rows) if firsts[key] != row}
    assert dict(zip(*map(list, find_repeats(keys, major, minor)), strict=True)) == expected
