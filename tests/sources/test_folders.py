"""Folders as Spark, Hive, Git and download tools leave them."""

import gzip
import io
import tarfile
import zipfile

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqmill.errors import DataError, SpecError
from seqmill.sources import (
    CsvDataSource,
    JsonLinesDataSource,
    ParallelDataSource,
    ParquetDataSource,
    TextLineDataSource,
    TFExampleDataSource,
    WholeFileDataSource,
)

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.fixture
def texts(read, write):
    """Writes files that hold their own names, and gives those that a pattern reads."""

    def texts(pattern, *names, kind=TextLineDataSource):
        for name in names:
            write(name, name)
        return read(kind({"train": pattern})).column("text")

    return texts


@pytest.mark.parametrize("pattern", ["d[1]", "d[1]/", "d*", "./d[[]1]/**"])
def test_a_folder_means_all_data_files_beneath_it(texts, pattern):
    data = ["d[1]/a.txt", "d[1]/sub/b", "d[1]/sub/sub/c.txt"]
    others = ["d[1]/README.md", "d[1]/.git/config", "d[1]/sub/dataset_info.json", "d[1]/a.txt.md5"]
    assert texts(pattern, *data, *others) == data


def test_an_editors_copies_do_not_double_a_file(texts):
    assert texts("d", "d/a.txt", "d/a.txt~", "d/a.txt.bak", "d/#a.txt#") == ["d/a.txt"]


def test_an_unfinished_download_is_refused(texts):
    with pytest.raises(SpecError, match=r"unfinished download: d/b\.txt\.part"):
        texts("d", "d/a.txt", "d/b.txt.part")
    assert texts("d/*.part") == ["d/b.txt.part"]


def test_a_folder_on_a_store_is_read_alike(read, monkeypatch):
    store = fsspec.filesystem("memory")
    monkeypatch.setattr(type(store), "store", {})
    for name in ("a.txt", "lang=de/b.txt", "_temporary/0/b.txt", "_SUCCESS"):
        store.pipe_file(f"/bucket/data/{name}", name.encode())
    assert read(TextLineDataSource({"train": "memory://bucket/data"})).rows == [
        {"text": "a.txt"},
        {"text": "lang=de/b.txt", "lang": "de"},
    ]


def test_a_glob_that_misses_subfolders_gets_a_note(texts):
    assert texts("d/*", "d/a", "d/sub/b", "d/sub/c") == ["d/a"]
    (note,) = TextLineDataSource({"train": "d/*"}).notes()
    assert "d/* does not reach into subfolders, which hold d/sub/b and 1 more" in note
    assert TextLineDataSource({"train": "d"}).notes() == []


@pytest.mark.parametrize("pattern", ["out", "out/*", "out/**/*.json", "out/**"])
def test_what_tools_keep_for_themselves_is_passed_over(texts, pattern):
    others = ["_temporary/0/part-0.json", "_committed_71", "_started_71", "_SUCCESS", "_x.json"]
    others += ["part-0.json.crc", "part-1.json._COPYING_", "__MACOSX/part-0.json"]
    names = [f"out/{name}" for name in ("part-0.json", *others)]
    assert texts(pattern, *names) == names[:1]
    assert (
        "passed over as not being data: out/" in TextLineDataSource({"train": pattern}).notes()[0]
    )


def test_a_name_with_an_underscore_is_data_when_asked_for(texts):
    names = ["_d/README.md", "_d/__init__.py", "_d/a.py"]
    assert texts("_d/*.py", *names, "_d/_SUCCESS") == ["_d/a.py"]
    assert texts("_d/__init__.py") == texts("_d/_*") == ["_d/__init__.py"]
    assert texts("_d", kind=WholeFileDataSource) == names


def test_a_folder_without_data_and_a_delta_table_are_refused(texts):
    with pytest.raises(SpecError, match="holds no data, only d/_SUCCESS"):
        texts("d", "d/_SUCCESS")
    with pytest.raises(SpecError, match="holds a Delta table"):
        texts("d", "d/part-0", "d/_delta_log/0.json")


@pytest.mark.parametrize("pattern", ["d", "d/*/*/*.parquet", "d/lang=*"])
def test_partitions_that_arrow_writes_come_back_as_columns(read, tmp_path, pattern):
    rows = [
        {"text": "a", "lang": "de", "site": "x/y z"},
        {"text": "b", "lang": "en", "site": None},
    ]
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path / "d", ["lang", "site"])
    source = ParquetDataSource({"train": tmp_path / pattern})
    assert read(source).rows == rows
    assert read(source, columns=["lang"]).column("lang") == ["de", "en"]


def test_a_records_own_field_comes_before_its_folders(read, write):
    write("lang=de/a.jsonl", '{"n": 1}\n{"n": 2, "lang": "gsw"}\n')
    source = JsonLinesDataSource({"train": "lang=de"})
    assert read(source, columns=["lang"]).column("lang") == ["de", "gsw"]


def test_partitions_decide_hold_out_only_when_named(read, write):
    for number in range(20):
        write(f"d/n={number}/a.txt", "same\n")
    shares = {"train": 1, "validation": 1}
    plain = TextLineDataSource({"train": "d"}, hold_out=shares)
    assert len(read(plain).rows) in (0, 20)
    by_folder = TextLineDataSource({"train": "d"}, hold_out=shares, hold_out_by="n")
    assert 0 < len(read(by_folder).rows) < 20


def test_parallel_files_pair_across_folders(read, write):
    for name in ("en/year=1/a", "de/year=1/a", "de/_SUCCESS"):
        write(name, name[:2])
    source = ParallelDataSource({"train": {"inputs": "en", "targets": "de"}}, both_directions=True)
    assert read(source).rows == [
        {"inputs": "en", "targets": "de", "year": "1"},
        {"inputs": "de", "targets": "en", "year": "1"},
    ]


@pytest.mark.parametrize("name", ["a.gz", "a.zst", "a.bz2", "a.xz", "a.parquet"])
def test_a_download_of_0_bytes_is_an_error(read, write, name):
    kind = ParquetDataSource if name == "a.parquet" else TextLineDataSource
    with pytest.raises(DataError, match=f"{name} has 0 bytes"):
        read(kind(write(name, ""), on_bad_record="skip"))


def examples(splits, **options):
    return TFExampleDataSource(splits, {"text": "string"}, **options)


SOURCES = [TextLineDataSource, CsvDataSource, JsonLinesDataSource, ParquetDataSource, examples]


@pytest.mark.parametrize("name", ["a", "a.gz"])
@pytest.mark.parametrize("kind", [*SOURCES, WholeFileDataSource])
def test_a_git_lfs_pointer_is_an_error(read, write, kind, name):
    with pytest.raises(DataError, match=r"is a Git LFS pointer.*\nRun `git lfs pull`"):
        read(kind(write(name, LFS_POINTER), on_bad_record="skip"))


def zipped(member):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(member, "text\n")
    return content.getvalue()


def tarred():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return content.getvalue()


def arrow(writer):
    table = pa.table({"text": ["a"]})
    with writer(content := io.BytesIO(), table.schema) as file:
        file.write_table(table)
    return content.getvalue()


@pytest.mark.parametrize("kind", SOURCES)
def test_a_file_of_another_format_is_named(read, write, kind):
    for name, content, named in [
        ("a.zip", zipped("a.txt"), "a zip archive"),
        ("a.xlsx", zipped("[Content_Types].xml"), "an Excel workbook"),
        ("a.tar", tarred(), "a tar archive"),
        ("a.feather", arrow(pa.ipc.new_file), "an Arrow file"),
        ("a.arrow", arrow(pa.ipc.new_stream), "an Arrow file"),
    ]:
        with pytest.raises(DataError, match=f"^{name} is {named}"):
            read(kind(write(name, content), on_bad_record="skip"))


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tgz"])
def test_a_compressed_archive_is_named(read, write, name):
    with pytest.raises(DataError, match="is a tar archive"):
        read(TextLineDataSource(write(name, gzip.compress(tarred()))))


def test_an_archive_among_documents_is_one_bad_record(read, write):
    write("d/a.txt", "text")
    write("d/b.zip", zipped("a.txt"))
    with pytest.raises(DataError, match=r"b\.zip: it is a zip archive"):
        read(WholeFileDataSource({"train": "d"}))
    assert read(WholeFileDataSource({"train": "d"}, on_bad_record="skip")).column("text") == [
        "text"
    ]


@pytest.mark.parametrize("pattern", ["d", "d/*", "d/a-*-of-00003*"])
@pytest.mark.parametrize("ending", ["", ".txt", "-{0}abcdef012.txt"])
def test_a_hole_among_numbered_shards_is_an_error(texts, pattern, ending):
    names = [f"d/a-0000{number}-of-00003{ending.format(number)}" for number in range(3)]
    with pytest.raises(SpecError, match=r"a-00001-of-00003.* is missing, though later shards"):
        texts(pattern, names[0], names[2])
    assert texts("d/a-0000[02]-*") == names[::2]
    assert texts(pattern, names[1]) == names


def test_the_first_few_shards_are_a_sample(texts):
    names = ["a-00000-of-01024", "a-00001-of-01024"]
    assert texts("a-*", *names) == names
    assert TextLineDataSource({"train": "a-*"}).notes() == [
        "split train: a-* has only the first of its numbered shards."
    ]
    assert TextLineDataSource({"train": "a-0000[01]-*"}).notes() == []


def test_shards_may_be_numbered_from_1_but_not_written_twice(texts):
    assert len(texts("a-*", "a-00001-of-00002", "a-00002-of-00002")) == 2
    with pytest.raises(SpecError, match="different sets of shards"):
        texts("a-*", "a-00000-of-00001")


@pytest.mark.parametrize("pattern", ["d", "d/a*", ["d/*.txt", "d/*.gz"]])
def test_a_file_beside_its_compressed_copy_is_an_error(texts, write, pattern):
    write("d/a.txt.gz", gzip.compress(b"other"))
    with pytest.raises(SpecError, match=r"both d/a\.txt and d/a\.txt\.gz match"):
        texts(pattern, "d/a.txt")
    assert texts(["d/a.txt", "d/a.txt.gz"]) == ["d/a.txt", "other"]
