import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from seqmill import SpecError
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.preprocessors import (
    FilterLength,
    FilterLengthRatio,
    FilterPattern,
    Glue,
    MapLabels,
    Normalize,
    Rekey,
    SplitDocuments,
    Strip,
    Translate,
)

ALPHABET = "ab .\n\t\r\x1c\x85\xa0\u2003\u3000\u200bé\u0301\u0323ﬁ①한\u1112\u1161。😀\u212b"


def random_texts(count=60, longest=12):
    rng = random.Random(0)
    return ["".join(rng.choices(ALPHABET, k=rng.randrange(longest))) for _ in range(count)]


def rows_of(texts):
    return [{"text": text} for text in texts]


def pairs_of(*pairs):
    return [{"a": a, "b": b} for a, b in pairs]


@pytest.mark.parametrize(
    ("unit", "length"),
    [
        ("characters", len),
        ("bytes", lambda text: len(text.encode())),
        ("words", lambda text: len(text.split())),
    ],
)
def test_lengths_are_measured_as_python_measures_them(run, unit, length):
    texts = random_texts()
    outcome = run(rows_of(texts), FilterLength("text", minimum=1, maximum=3, unit=unit))
    assert outcome["text"] == [text for text in texts if 1 <= length(text) <= 3]
    assert outcome.dropped == {
        "too short": sum(length(text) < 1 for text in texts),
        "too long": sum(length(text) > 3 for text in texts),
    }


def test_every_column_must_be_within_the_length_limits(run):
    rows = pairs_of(("ab", "abc"), ("a", "ab"), ("ab", "abcd"), ("a", "abcd"))
    outcome = run(rows, FilterLength(["a", "b"], minimum=2, maximum=3))
    assert (outcome.rows, outcome.dropped) == ([0], {"too short": 2, "too long": 1})


def test_the_length_ratio_holds_both_ways_and_includes_its_limit(run):
    sizes = [(45, 63), (63, 45), (45, 64), (64, 45), (0, 1), (0, 0)]
    rows = pairs_of(*[("x" * a, "y" * b) for a, b in sizes])
    outcome = run(rows, FilterLengthRatio(["a", "b"], 1.4))
    assert (outcome.rows, outcome.dropped) == ([0, 1, 5], {"length ratio": 3})


def test_patterns_keep_if_in_all_columns_and_drop_if_in_any(run):
    rows = pairs_of(("Ok.", "Já."), ("Ok.", "no"), ("Ok.", "See HTTP://x."))
    outcome = run(rows, FilterPattern(["a", "b"], keep=r"\pL\.$", drop="(?i)https?://"))
    assert (outcome.rows, outcome.dropped) == ([0], {"pattern not found": 1, "pattern found": 1})


def test_strip_agrees_with_python(run):
    texts = random_texts()
    assert run(rows_of(texts), Strip("text"))["text"] == [text.strip() for text in texts]
    collapsed = run(rows_of(texts), Strip("text", collapse=True))
    assert collapsed["text"] == [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize("form", ["NFC", "NFKC", "NFD", "NFKD"])
def test_normalize_agrees_with_python(run, form):
    texts = random_texts()
    outcome = run(rows_of(texts), Normalize("text", form=form))
    assert outcome["text"] == [unicodedata.normalize(form, text) for text in texts]


def test_labels_match_as_numbers_or_as_text_and_others_are_bad_records(run):
    rows = [{"label": label} for label in (1, "0", 2, -1, None)]
    outcome = run(rows, MapLabels(["bad", "good"]), skip_bad=True)
    assert outcome.examples == [{"label": 1, "targets": "good"}, {"label": "0", "targets": "bad"}]
    unknown = "field 'label' is none of the labels 0, 1"
    assert outcome.bad == [(2, unknown), (3, unknown), (4, "field 'label' is null")]


def test_labels_may_be_a_mapping_between_any_columns(run):
    step = MapLabels({True: "yes", False: "no"}, column="ok", into="answer")
    assert run([{"ok": False}, {"ok": True}], step, arrow=True)["answer"] == ["no", "yes"]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("One two 3\n\nA.\nB. c d e", ["One two 3\n\n", "A.\nB. c d e"]),
        ("One two 3\nA. b c d e", ["One two 3\n", "A. b c d e"]),
        ("One two 3. A b c d e", ["One two 3. ", "A b c d e"]),
        ("A.\n\nOne two three four", ["A.\n\nOne two ", "three four"]),
        ("x" * 33, ["x" * 16, "x" * 16, "x"]),
        ("x" * 16, ["x" * 16]),
    ],
)
def test_documents_are_cut_at_the_best_break_in_the_second_half(run, text, pieces):
    outcome = run([{"text": text, "id": 4}], SplitDocuments(16))
    assert outcome.examples == [{"text": piece, "id": 4} for piece in pieces]
    assert outcome.added == len(pieces) - 1


@pytest.mark.parametrize("limit", [1, 2, 7, 30])
def test_splitting_loses_nothing_and_keeps_to_the_limit(run, limit):
    texts = random_texts(count=20, longest=90)
    outcome = run(rows_of(texts), SplitDocuments(limit), arrow=True)
    rejoined = [""] * len(texts)
    for row, piece in zip(outcome.rows, outcome["text"], strict=True):
        rejoined[row] += piece
    assert rejoined == texts
    assert max(map(len, outcome["text"])) <= limit


def test_a_document_is_not_copied_for_each_of_its_pieces():
    batch = Batch.at(0, np.arange(1), {"text": pa.array(["word " * 20_000])})
    batch = Rekey({"targets": "text"}).apply(batch, Ledger(), 0)
    examples = SplitDocuments(1000, column="targets").apply(batch, Ledger(), 0).examples()
    assert len(examples) == 100
    assert len({id(example["text"]) for example in examples}) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: FilterLength("a"), "Give a `minimum`"),
        (lambda: FilterLength("a", minimum=3, maximum=2), "no length would pass"),
        (lambda: FilterLength([], minimum=3), "columns: .*at least 1"),
        (lambda: FilterLengthRatio("a", 2), "two different `columns`"),
        (lambda: FilterLengthRatio(["a", "b"], 0.5), "maximum: .*greater than or equal to 1"),
        (lambda: FilterPattern("a"), "give a regular expression"),
        (lambda: FilterPattern("a", keep="a(?=b)"), "RE2's syntax"),
        (lambda: MapLabels([False, True]), "put quotes around"),
        (lambda: SplitDocuments(0), "max_characters: .*greater than 0"),
        (lambda: Glue("sst-2"), "Did you mean 'sst2'"),
        (lambda: Translate("en", "german"), "'german' is not a known language code"),
    ],
)
def test_options_that_make_no_sense_are_refused(make, message):
    with pytest.raises(SpecError, match=message):
        make()


@pytest.mark.parametrize(
    "step",
    [
        FilterLength("text", maximum=1, unit="words"),
        FilterLengthRatio(["text", "other"], 2),
        FilterPattern("text", keep="a", drop="b"),
        Strip("text", collapse=True),
        Normalize("text"),
        MapLabels(["a"]),
        SplitDocuments(4),
    ],
)
def test_a_batch_of_nothing_but_bad_records_is_skipped(run, step):
    outcome = run([{"other": 1}] * 2, step, skip_bad=True)
    assert (outcome.examples, sum(outcome.dropped.values())) == ([], 2)


@pytest.mark.parametrize("arrow", [False, True])
def test_labels_that_pandas_made_floats_of_are_mapped_and_nan_is_null(run, arrow):
    rows = [{"label": 1.0}, {"label": float("nan")}, {"label": 0.0}]
    outcome = run(rows, MapLabels(["bad", "good"]), arrow=arrow, skip_bad=True)
    assert (outcome["targets"], outcome.bad) == (["good", "bad"], [(1, "field 'label' is null")])
