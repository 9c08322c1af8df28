import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqmill.errors import DataError, SpecError
from seqmill.sources import ParallelDataSource

PAIR = {"train": {"inputs": "c.en", "targets": "c.de"}}
INDEXED = {"train": {"inputs": "c.src", "targets": "c.tgt", "index": "c.index"}}


def pairs(result, *more):
    return [tuple(row[name] for name in ("inputs", "targets", *more)) for row in result.rows]


@settings(max_examples=100)
@given(
    lengths=st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), max_size=12),
    piece_bytes=st.integers(1, 150),
    windows=st.booleans(),
    compressed=st.booleans(),
)
def test_lines_stay_aligned_for_any_piece_size(
    tmp_path_factory, read, lengths, piece_bytes, windows, compressed
):
    rows = [(f"{n}a" * left, f"{n}é" * right) for n, (left, right) in enumerate(lengths)]
    first = "".join(f"{left}\n" for left, _ in rows)
    second = "".join(f"{right}\n" for _, right in rows).encode()
    folder = tmp_path_factory.getbasetemp()
    files = {"inputs": folder / "left", "targets": folder / ("right.gz" if compressed else "right")}
    files["inputs"].write_bytes(
        ("\ufeff" + first.replace("\n", "\r\n") if windows else first).encode()
    )
    files["targets"].write_bytes(gzip.compress(second) if compressed else second)

    result = read(ParallelDataSource({"train": files}), piece_bytes=piece_bytes)

    assert pairs(result) == [row for row in rows if all(row)]
    assert result.dropped.get("blank side", 0) == sum(not all(row) for row in rows)


def test_large_files_are_divided_and_a_final_newline_is_optional(read, write):
    write("c.en", "\n".join(f"en {n}" for n in range(100)))
    write("c.de", "".join(f"deutsch {n}\n" for n in range(100)))
    result = read(ParallelDataSource(PAIR), piece_bytes=200)
    assert pairs(result) == [(f"en {n}", f"deutsch {n}") for n in range(100)]
    assert result.pieces >= 8


@pytest.mark.parametrize(("english", "german"), [(30, 29), (2, 30), (0, 1)])
def test_unequal_line_counts_are_both_given(read, write, english, german):
    write("c.en", "line\n" * english)
    write("c.de", "Zeile\n" * german)
    with pytest.raises(DataError, match=rf"lines: c\.en has {english}, c\.de has {german}\."):
        read(ParallelDataSource(PAIR, on_bad_record="skip"))


def test_a_bad_line_names_its_own_file_and_takes_its_partner_along(read, write):
    write("c.en", "one\ntwo\nthree\n")
    write("c.de", b"eins\nzw\xf6\ndrei\n")
    with pytest.raises(DataError, match=r"^c\.de line 2: the bytes are not UTF-8"):
        read(ParallelDataSource(PAIR))
    result = read(ParallelDataSource(PAIR, on_bad_record="skip"))
    assert (pairs(result), result.dropped) == (
        [("one", "eins"), ("three", "drei")],
        {"not text": 1},
    )


def test_any_columns_can_be_aligned(read, write):
    files = {name: write(name, f"a {name}")["train"] for name in ("text", "label", "genre")}
    assert read(ParallelDataSource({"train": files})).rows == [
        {"text": "a text", "label": "a label", "genre": "a genre"}
    ]


def test_globs_pair_files_by_what_the_wildcard_stands_for(read, write):
    for name in ("a.en", "a.fr", "a.extra.en", "a.extra.fr"):
        write(name, name)
    groups = [{"inputs": "*.en", "targets": "*.fr"}, {"targets": "a.fr", "inputs": "a.en"}]
    result = read(ParallelDataSource({"train": groups}))
    assert pairs(result) == [("a.en", "a.fr"), ("a.extra.en", "a.extra.fr")]


def test_a_file_without_a_partner_is_refused(write):
    for name in ("a.en", "a.fr", "b.en"):
        write(name, "x")
    with pytest.raises(SpecError, match=r"b\.en has no partner"):
        ParallelDataSource({"train": {"inputs": "*.en", "targets": "*.fr"}}).list_files("train")


def test_languages_come_from_the_suffix_and_pairs_go_both_ways(read, write):
    write("c.en.txt", "one\ntwo\n")
    write("c.de", "eins\n\n")
    write("c.pt-BR.txt.gz", gzip.compress(b"um\ndois\n"))
    source = ParallelDataSource(
        {"train": {"inputs": "c.en.txt", "targets": "c.*"}},
        languages=["en", "de", "pt-BR"],
        both_directions=True,
    )
    assert pairs(read(source), "src_lang", "tgt_lang") == [
        ("one", "eins", "en", "de"),
        ("eins", "one", "de", "en"),
        ("one", "um", "en", "pt-BR"),
        ("um", "one", "pt-BR", "en"),
        ("two", "dois", "en", "pt-BR"),
        ("dois", "two", "pt-BR", "en"),
    ]


def test_a_suffix_that_is_not_a_declared_language_is_refused(write):
    write("c.en", "one")
    write("c.de", "eins")
    with pytest.raises(SpecError, match=r"suffix 'de' of c\.de is not in `languages`"):
        ParallelDataSource(PAIR, languages=["en", "fr"]).list_files("train")


@pytest.mark.parametrize("bad_line", ["en", "en de fr", "en xx", ""])
def test_languages_come_from_an_index_file(read, write, bad_line):
    write("c.src", "one\n\nbad\ndeux\n")
    write("c.tgt", "eins\n\nbad\ntwo\n")
    write("c.index", f"en de\n\n{bad_line}\n fr\ten \r\n")
    languages = ["en", "de", "fr"]
    with pytest.raises(DataError, match=r"^c\.index line 3: expected two language codes"):
        read(ParallelDataSource(INDEXED, languages=languages))
    result = read(ParallelDataSource(INDEXED, languages=languages, on_bad_record="skip"))
    assert pairs(result, "src_lang", "tgt_lang") == [
        ("one", "eins", "en", "de"),
        ("deux", "two", "fr", "en"),
    ]
    assert result.dropped == {"blank side": 1, "bad language pair": 1}


def test_an_index_of_another_length_is_refused(read, write):
    write("c.src", "1\n2\n")
    write("c.tgt", "1\n2\n")
    write("c.index", "en de\n")
    with pytest.raises(DataError, match=r"c\.tgt has 2, c\.index has 1"):
        read(ParallelDataSource(INDEXED))


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ({"inputs": "a"}, {}, "expected {inputs: FILE, targets: FILE}"),
        ([PAIR["train"], INDEXED["train"]], {}, "only some groups of files have an `index`"),
        ([PAIR["train"], {"en": "a", "de": "b"}], {}, "needs the same keys"),
        ({"en": "a", "de": "b"}, {"both_directions": True}, "must be called `inputs` and"),
    ],
)
def test_a_misshapen_group_is_refused(groups, options, message):
    with pytest.raises(SpecError, match=message):
        ParallelDataSource({"train": groups}, **options)


@pytest.mark.parametrize(("extra", "is_named"), [("\n \r\n", True), ("\nc\n", False)])
def test_extra_blank_lines_at_the_end_are_named_as_the_cause(read, write, extra, is_named):
    write("c.en", f"a\nb\n{extra}")
    write("c.de", "x\ny\n")
    with pytest.raises(DataError, match=r"c\.en has 4, c\.de has 2") as error:
        read(ParallelDataSource(PAIR))
    assert ("lines after line 2 are blank" in str(error.value)) == is_named


def test_globs_that_pair_each_file_with_itself_are_refused(read, write):
    write("c.en", "a\n")
    write("c.de", "x\n")
    with pytest.raises(SpecError, match="pair a file with itself"):
        read(ParallelDataSource({"train": {"inputs": "c.*", "targets": "c.*"}}))


@pytest.mark.parametrize("order", [1, -1])
def test_files_with_an_index_and_with_suffixes_share_a_split(read, write, order):
    write("c.src", "un\ntwo\n")
    write("c.tgt", "one\nzwei\n")
    write("c.index", "fr en\nen de\n")
    write("c.en", "three\nfour\n")
    write("c.de", "drei\nvier\n")
    splits = {"train": [INDEXED["train"], PAIR["train"]][::order]}
    indexed = [("un", "one", "fr", "en"), ("two", "zwei", "en", "de")]
    suffixed = [("three", "drei", "en", "de"), ("four", "vier", "en", "de")]
    first, second = [indexed, suffixed][::order]
    source = ParallelDataSource(splits, languages=["de", "en", "fr"])
    assert pairs(read(source), "src_lang", "tgt_lang") == first + second
