import gzip
import os
import tracemalloc

import fsspec
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from seqmill import storage
from seqmill.errors import DataError, SpecError
from seqmill.sources import TextLineDataSource


@settings(max_examples=150)
@given(
    lines=st.lists(
        st.tuples(st.none() | st.text("aé \r漢", max_size=20), st.sampled_from(["\n", "\r\n"])),
        max_size=12,
    ),
    piece_bytes=st.integers(1, 80),
    skipped=st.integers(0, 2),
    bom=st.booleans(),
    final_ending=st.booleans(),
    compressed=st.booleans(),
)
def test_numbered_lines_appear_once_for_any_piece_size_and_line_ending(
    tmp_path_factory, read, lines, piece_bytes, skipped, bom, final_ending, compressed
):
    texts = ["" if text is None else f"{text}{number}" for number, (text, _) in enumerate(lines)]
    assume(not texts or "\r" not in texts[0] or any(texts[1:]))  # or its lines may end in CR
    content = "".join(text + ending for text, (_, ending) in zip(texts, lines, strict=True))
    if not final_ending and len(texts) > 1 and texts[-1]:
        content = content.rstrip("\r\n")
    data = ("\ufeff" * bom + content).encode()
    path = tmp_path_factory.getbasetemp() / ("numbered.gz" if compressed else "numbered.txt")
    path.write_bytes(gzip.compress(data) if compressed else data)

    source = TextLineDataSource({"train": path}, skip_header_lines=skipped)
    result = read(source, piece_bytes=piece_bytes)

    assert result.column("text") == [text for text in texts[skipped:] if text]
    assert sum(result.dropped.values()) == texts[skipped:].count("")


def test_a_large_file_is_divided_and_places_are_byte_offsets(read, write):
    result = read(TextLineDataSource(write("a.txt", "123456789\n" * 8)), piece_bytes=20)
    assert result.pieces == 4
    assert result.places == [(0, offset) for offset in range(0, 80, 10)]


def test_only_a_line_feed_ends_a_line(read, write):
    line = " a\rb\vc\fd\x1ce\x85f\u2028g\u2029h "
    source = TextLineDataSource(write("a.txt", f"{line}\nnext\n"))
    assert read(source).column("text") == [line, "next"]


def test_blank_lines_are_counted(read, write):
    result = read(TextLineDataSource(write("a.txt", "\na\n \t\r\n\r\nb\n\n")))
    assert (result.column("text"), result.dropped) == (["a", "b"], {"blank line": 4})


def test_empty_files_and_unusual_names_are_read(read, write):
    for name, content in {"a.txt": "", "b c.txt": "1", "bom.txt": "\ufeff", "é漢.txt": "2"}.items():
        write(name, content)
    write("[odd].text", "3")
    write("nothing.gz", gzip.compress(b""))
    result = read(TextLineDataSource({"train": ["*.txt", "[odd].text", "*.gz"]}))
    assert (result.column("text"), result.dropped) == (["1", "2", "3"], {})


def test_a_file_matched_twice_or_through_a_link_is_read_once(read, write):
    write("a.txt", "1")
    write("b.txt", "2")
    os.symlink("a.txt", "link.txt")
    assert read(TextLineDataSource({"train": ["b*", "*.txt"]})).column("text") == ["2", "1"]


def test_each_glob_must_match_a_file(write):
    write("data/a.txt", "1")
    with pytest.raises(SpecError, match=r"split train: no file matches .*/data/b\*"):
        TextLineDataSource({"train": ["data/a*", "data/b*"]}).list_files("train")


def test_the_splits_go_by_seqios_name_and_by_the_short_one():
    splits = {"train": "a.txt"}
    assert TextLineDataSource(split_to_filepattern=splits) == TextLineDataSource(splits=splits)


@pytest.mark.parametrize("options", [{"splits": {}}, {"splits": {"train": []}}, {}])
def test_a_source_without_files_is_refused(options):
    with pytest.raises(SpecError, match="splits"):
        TextLineDataSource(**options)


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16", "utf-16-be", "utf-8-sig"])
def test_another_encoding_is_read_when_it_is_named(read, write, encoding):
    splits = write("a.txt", "café\r\nnaïve\r\nüber alles\r\n".encode(encoding))
    result = read(TextLineDataSource(splits, encoding=encoding), piece_bytes=5)
    assert result.column("text") == ["café", "naïve", "über alles"]


@pytest.mark.parametrize("line", [b"caf\xe9", b"a\0b", b"\xed\xa0\x80", "ab".encode("utf-16-le")])
def test_bytes_that_are_not_text_name_the_line_and_the_option(read, write, line):
    splits = write("a.txt", b"good line\n\n" + line + b"\nlast")
    with pytest.raises(DataError, match=r"^a.txt line 3: .*not UTF-8 .*`encoding`"):
        read(TextLineDataSource(splits))
    result = read(TextLineDataSource(splits, on_bad_record="skip"))
    assert result.column("text") == ["good line", "last"]
    assert result.dropped == {"blank line": 1, "not text": 1}


def test_bytes_that_the_named_encoding_lacks_are_a_bad_record(read, write):
    with pytest.raises(DataError, match=r"^a.txt line 2: the bytes are not CP1252"):
        read(TextLineDataSource(write("a.txt", b"a\n\x81\n"), encoding="cp1252"))


@pytest.mark.parametrize("encoding", ["utf-9", "base64"])
def test_an_unknown_encoding_is_refused(encoding):
    with pytest.raises(SpecError, match="not a text encoding"):
        TextLineDataSource({"train": "a.txt"}, encoding=encoding)


@pytest.mark.parametrize("limit", [20, 1000])
def test_a_file_with_only_carriage_returns_is_refused_even_when_skipping(read, write, limit):
    splits = write("a.txt", "one line\r" * 9)
    with pytest.raises(DataError, match=r"^a.txt line 1: the lines end with carriage returns only"):
        read(TextLineDataSource(splits, on_bad_record="skip", max_record_bytes=limit))


def test_a_20_mb_line_is_read_whole_and_fetched_about_twice(read, write, monkeypatch):
    line = "word " * 4_000_000
    splits = write("a.txt", f"first\n{line}\nlast\n")
    fetched, read_range = [], storage.read_range

    def counting(path, start, stop):
        fetched.append(stop - start)
        return read_range(path, start, stop)

    monkeypatch.setattr(storage, "read_range", counting)
    result = read(TextLineDataSource(splits), piece_bytes=1 << 20)
    assert result.column("text") == ["first", line, "last"]
    assert sum(fetched) < 4.5 * len(line)  # `read` goes through the file twice


def test_the_record_limit_is_exact(read, write):
    splits = write("a.txt", "short\r\n" + "x" * 50 + "\r\nlast")
    assert len(read(TextLineDataSource(splits, max_record_bytes=50)).rows) == 3
    with pytest.raises(DataError, match=r"(?s)line 2: .*limit of 49 bytes.*`max_record_bytes`"):
        read(TextLineDataSource(splits, max_record_bytes=49))


def test_an_endless_line_is_refused_in_bounded_memory(read, write):
    splits = write("a.gz", gzip.compress(b"x" * (1 << 20)) * 4000)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="line 1: the record is longer than the limit"):
            read(TextLineDataSource(splits, max_record_bytes=2 << 20), piece_bytes=1 << 20)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_a_piece_on_an_object_store_takes_one_request(read, monkeypatch):
    store = fsspec.filesystem("memory")
    monkeypatch.setattr(type(store), "store", {})
    lines = [f"{number:0999}" for number in range(6000)]
    store.pipe_file("/bucket/a.txt", "\n".join(lines).encode())
    requests, cat_file = [], type(store).cat_file

    def counting(self, path, **limits):
        requests.append(limits)
        return cat_file(self, path, **limits)

    monkeypatch.setattr(type(store), "cat_file", counting)
    result = read(TextLineDataSource({"train": "memory://bucket/*.txt"}), piece_bytes=2_100_000)
    assert result.column("text") == lines
    assert len(requests) == 1 + result.pieces == 4


def test_joined_files_keep_no_bom(read, write):
    source = TextLineDataSource(write("a.txt", "\ufeffa\n\ufeffb\ufeff\nｃ\n"))
    assert read(source, piece_bytes=1).column("text") == ["a", "b\ufeff", "ｃ"]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\n\n"])
def test_carriage_returns_with_a_final_line_feed_are_not_one_example(read, write, ending):
    with pytest.raises(DataError, match="line 1: the lines end with carriage returns only"):
        read(TextLineDataSource(write("a.txt", f"one\rtwo\rthree{ending}")), piece_bytes=4)


def test_a_stray_carriage_return_in_a_first_line_is_text(read, write):
    splits = write("a.gz", gzip.compress(b"one\rtwo\n\n\nthree\n"))
    assert read(TextLineDataSource(splits), piece_bytes=4).column("text") == ["one\rtwo", "three"]
