import gzip

import fsspec
import pytest

from seqmill.errors import DataError
from seqmill.sources import WholeFileDataSource

SPLITS = {"train": "books/**/*.*"}


def test_each_file_is_one_document(read, write):
    write("books/a b.txt", "\ufeffOne\r\n\r\ntwo\r\n")
    write("books/blank.txt", " \n")
    write("books/empty.txt", "")
    write("books/more/é.txt.gz", gzip.compress(b"Three"))
    result = read(WholeFileDataSource(SPLITS))
    assert result.rows == [
        {"text": "One\n\ntwo\n", "file_name": "a b.txt"},
        {"text": "Three", "file_name": "é.txt.gz"},
    ]
    assert (result.dropped, result.pieces) == ({"empty file": 2}, 4)


def test_a_file_in_another_encoding_is_named_or_read_with_the_option(read, write):
    write("books/a.txt", "café".encode("latin-1"))
    with pytest.raises(DataError, match=r"^books/a\.txt: the bytes are not UTF-8"):
        read(WholeFileDataSource(SPLITS))
    assert read(WholeFileDataSource(SPLITS, encoding="latin-1")).column("text") == ["café"]


def test_a_file_over_the_limit_is_refused(read, write):
    write("books/a.txt", "x" * 11)
    with pytest.raises(DataError, match=r"^books/a\.txt: the record is longer than the limit"):
        read(WholeFileDataSource(SPLITS, max_record_bytes=10))


def test_files_on_an_object_store_keep_their_order(read, monkeypatch):
    store = fsspec.filesystem("memory")
    monkeypatch.setattr(type(store), "store", {})
    texts = [f"{number:02}" for number in range(40)]
    store.pipe({f"/books/{text}.txt": text.encode() for text in texts})
    assert read(WholeFileDataSource({"train": "memory://books/*"})).column("text") == texts


def test_a_document_with_only_carriage_returns_gets_line_feeds(read, write):
    write("a.txt", "one\rtwo\r")
    write("b.txt", "one\rtwo\r\n")
    source = WholeFileDataSource({"train": "*.txt"})
    assert read(source).column("text") == ["one\ntwo\n", "one\rtwo\n"]
