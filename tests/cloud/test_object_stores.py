import gzip
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqmill
from seqmill import pipelines, storage
from seqmill.cache.layout import Layout
from seqmill.cache.lease import Lease
from seqmill.cache.lock import locked
from tests.cloud.projects import REPOSITORY, data_in, leftovers, names_in, numbered, write_project
from tests.cloud.stand_ins import Answer

pytestmark = pytest.mark.full


def driver(bucket):
    from seqmill.storage.object_stores import _file_system

    return _file_system(bucket.root)


def text_task(pattern, source=seqmill.TextLineDataSource, **options):
    feature = seqmill.Feature(seqmill.ByteVocabulary())
    return seqmill.Task("lines", source({"train": pattern}), {"text": feature}, **options)


def texts(cache):
    examples = seqmill.open_cache(cache).get_dataset("lines", None, shuffle=False)
    return sorted(seqmill.ByteVocabulary().decode(example["text"]) for example in examples)


def test_a_project_on_a_store_is_built_shown_verified_and_read(
    bucket, vocabulary, reference, expected, cli
):
    spec, cache = write_project(f"{bucket.root}/project", vocabulary), f"{bucket.root}/cache"

    assert "2 built" in cli("build", spec, "--cache", cache).output
    assert data_in(cache) == expected
    assert leftovers(cache) == []
    assert "2 up to date" in cli("build", spec, "--cache", cache).output

    shown = [
        cli("show", each, "--json").output.replace(str(each), "") for each in (cache, reference)
    ]
    assert json.loads(shown[0]) == json.loads(shown[1])
    assert cli("verify", cache).exit_code == 0
    remote, local = (
        seqmill.open_cache(each).get_dataset("both", None, seed=3) for each in (cache, reference)
    )
    for _, found, wanted in zip(range(500), remote, local, strict=False):
        np.testing.assert_equal(found, wanted)

    shard = f"{cache}/plain/train.tfrecord-00002-of-00005"
    storage.write(shard, storage.read(shard)[:-1])
    verified = cli("verify", cache)
    assert verified.exit_code == 1 and shard in verified.output


def test_worker_processes_build_on_a_store(gs, vocabulary, expected):
    spec = write_project(f"{gs.root}/project", vocabulary)
    pipelines.build(spec, f"{gs.root}/cache", workers=2, unit_bytes=8000)
    assert data_in(f"{gs.root}/cache") == expected
    assert leftovers(f"{gs.root}/cache") == []


def test_parquet_is_read_in_ranges(bucket, tmp_path):
    lines = [f"line {n:05}" for n in range(3000)]
    pq.write_table(pa.table({"text": lines}), tmp_path / "a.parquet", row_group_size=1000)
    storage.write(f"{bucket.root}/a.parquet", (tmp_path / "a.parquet").read_bytes())
    task = text_task(f"{bucket.root}/*.parquet", seqmill.ParquetDataSource)
    pipelines.build([task], tmp_path / "cache", unit_bytes=16_000)
    assert texts(tmp_path / "cache") == lines


def test_globs_and_listings_agree_with_a_disk(bucket, tmp_path):
    names = ["a.txt", ".hidden.txt", "b [1].txt", "sub/c.txt", "sub/.git/d.txt", "subway/e.txt"]
    found = []
    for root in (f"{bucket.root}/set [x]", f"{tmp_path}/set [x]"):
        for name in names:
            storage.write(f"{root}/{name}", name.encode())
        patterns = ["*.txt", "**/*.txt", "sub/*", ".*", "b [1].txt", "?.txt", "sub", "none/*"]
        lists = [storage.glob(pattern, root) for pattern in patterns]
        lists += [storage.list_files(f"{root}/sub", recursive=deep) for deep in (False, True)]
        lists += [storage.list_files(f"{root}/{name}") for name in ("a.txt", "none")]
        found.append([[(f.path.removeprefix(root), f.name) for f in each] for each in lists])
        storage.remove_folder(f"{root}/sub")
        assert names_in(root) == [".hidden.txt", "a.txt", "b [1].txt", "subway/e.txt"]
    assert found[0] == found[1]
    assert found[0][0] == [("/a.txt", "a.txt"), ("/b [1].txt", "b [1].txt")]
    assert ("/sub/c.txt", "sub/c.txt") in found[0][1] and found[0][2] == [("/sub/c.txt", "c.txt")]


def test_a_listing_that_fails_in_part_is_never_taken_for_the_whole(bucket):
    names = ["a/1.txt", "private/2.txt", "z/3.txt"]
    for name in names:
        storage.write(f"{bucket.root}/data/{name}", b"line\n")
    assert [file.name for file in storage.glob("data/*/*.txt", bucket.root)] == names
    assert [file.name for file in storage.glob("data/pr*/*.txt", bucket.root)] == names[1:2]

    bucket.proxy.spoil = lambda line, answer: Answer(403) if b"2.txt" in answer.body else answer
    for pattern in ("data/*/*.txt", "d*/*/*.txt", "data/private/*.txt", "data/**/*.txt"):
        with pytest.raises(PermissionError):
            storage.glob(pattern, bucket.root)


def test_a_missing_object_is_a_file_not_found(bucket):
    path = f"{bucket.root}/nothing"
    for attempt in (storage.read, storage.open_input, lambda p: storage.read_range(p, 0, 1)):
        with pytest.raises(FileNotFoundError, match=path):
            attempt(path)
    assert storage.stat(path) is None
    storage.remove(path)


@pytest.mark.parametrize("size", [0, 1, 9 << 20])
def test_a_file_arrives_whole_whatever_it_ends_with(bucket, size):
    with storage.create(f"{bucket.root}/file") as file:
        file.write(b"\r" * size)
    assert storage.read(f"{bucket.root}/file") == b"\r" * size


def test_a_file_whose_writing_fails_never_appears(bucket):
    with pytest.raises(ZeroDivisionError), storage.create(f"{bucket.root}/file") as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert names_in(bucket.root) == []


def test_a_missing_bucket_is_named(bucket, cli, vocabulary, tmp_path):
    spec = write_project(tmp_path, vocabulary)
    result = cli("build", spec, "--cache", f"{bucket.root}-misspelt/cache")
    assert result.exit_code == 1
    assert "The bucket does not exist" in result.output and "-misspelt" in result.output


def test_refused_credentials_are_explained(bucket, cli):
    bucket.proxy.spoil = lambda line, answer: Answer(403)
    result = cli("show", f"{bucket.root}/cache")
    assert result.exit_code == 1
    assert f"no access to {bucket.root}/cache" in result.output
    assert "gcloud auth" in result.output or "AWS_PROFILE" in result.output


def test_errors_that_pass_are_retried(bucket):
    faults = [lambda answer: Answer(503)]
    bucket.proxy.spoil = lambda line, answer: faults.pop()(answer) if faults else answer
    storage.write(f"{bucket.root}/file", b"0123456789")
    assert not faults
    faults.append(lambda answer: Answer(answer.status, answer.body[:2], answer.headers))  # hangs up
    assert storage.read_range(f"{bucket.root}/file", 2, 8) == b"234567"
    assert not faults


def test_a_short_answer_fails_the_build(bucket, tmp_path):
    def shorten(line, answer):
        if answer.status != 206:
            return answer
        return Answer(206, answer.body[: answer.body.index(b"\n") + 1])

    storage.write(f"{bucket.root}/lines.txt", numbered("cat"))
    bucket.proxy.spoil = shorten
    with pytest.raises(seqmill.JobError, match=r"lines\.txt"):
        pipelines.build([text_task(f"{bucket.root}/lines.txt")], tmp_path)
    assert not (tmp_path / "lines" / "COMPLETED").exists()
    with pytest.raises(EOFError), storage.open_input(f"{bucket.root}/lines.txt") as file:
        file.read()


def test_a_range_past_the_end_is_an_error(bucket):
    storage.write(f"{bucket.root}/file", b"0123")
    for start in (2, 6):
        with pytest.raises(EOFError):
            storage.read_range(f"{bucket.root}/file", start, 8)


def test_an_object_that_google_would_decompress_is_refused(gs, tmp_path):
    path, encoding = f"{gs.root}/lines.txt", {"content_encoding": "gzip"}
    driver(gs).pipe_file(path, gzip.compress(b"one\ntwo\n"), fixed_key_metadata=encoding)
    for pattern in (path, f"{gs.root}/*.txt"):
        with pytest.raises(seqmill.SpecError, match=r"lines\.txt is stored with Content-Encoding"):
            pipelines.build([text_task(pattern)], tmp_path)


def test_a_key_that_s3fs_would_misread_is_refused(s3, tmp_path):
    import boto3

    bucket = s3.root.removeprefix("s3://")
    for key in ("d/a", "d/a?versionId=1"):
        boto3.client("s3").put_object(Bucket=bucket, Key=key, Body=b"text")
    with pytest.raises(seqmill.SpecError, match="for a version of another object"):
        pipelines.build([text_task(f"{s3.root}/d/*")], tmp_path)


def test_amazon_serves_an_encoded_object_as_it_is_stored(s3, tmp_path):
    for name in ("lines.txt.gz", "lines.txt"):
        content = gzip.compress(b"one\ntwo\n", mtime=0)
        driver(s3).pipe_file(f"{s3.root}/{name}", content, ContentEncoding="gzip")
    pipelines.build([text_task(f"{s3.root}/lines.txt.gz")], tmp_path)
    assert texts(tmp_path) == ["one", "two"]
    with pytest.raises(seqmill.JobError, match=r"lines\.txt"):
        pipelines.build([text_task(f"{s3.root}/lines.txt")], tmp_path)


@pytest.mark.parametrize("shuffle", [True, False])
def test_requests_grow_with_units_plus_shards(gs, shuffle):
    content, units, shards = numbered("cat"), 30, 30
    storage.write(f"{gs.root}/lines.txt", content)
    task = text_task(f"{gs.root}/lines.txt", shards={"train": shards}, shuffle=shuffle)
    pipelines.build([task], f"{gs.root}/cache", unit_bytes=len(content) // units + 1, spill=False)
    per_unit, per_shard = (3, 8) if shuffle else (9, 11)
    assert units + shards < len(gs.proxy.requests) < 80 + per_unit * units + per_shard * shards


def test_a_lease_lapses_by_the_clock_of_the_store(bucket):
    layout = Layout(f"{bucket.root}/cache")
    with locked(layout), pytest.raises(seqmill.CacheError, match="another build"), locked(layout):
        pass
    crashed = Lease(layout, seconds=1)
    crashed.take()
    with locked(layout, patience=10), pytest.raises(seqmill.CacheError, match="no longer holds"):
        crashed.check()
    assert leftovers(layout.root) == []


def test_s3_copies_in_one_request_what_s3fs_would_copy_in_parts(s3, monkeypatch):
    monkeypatch.setattr("s3fs.core.MANAGED_COPY_THRESHOLD", 1)
    storage.write(f"{s3.root}/a b+c", b"shard")
    s3.proxy.requests.clear()
    storage.put_in_place(f"{s3.root}/a b+c", f"{s3.root}/copy")
    assert [line.split()[0] for line in s3.proxy.requests] == ["HEAD", "PUT"]
    assert storage.read(f"{s3.root}/copy") == b"shard"


def test_a_larger_copy_goes_in_parts_which_are_discarded_if_it_fails(s3, monkeypatch):
    monkeypatch.setattr("seqmill.storage.s3_copy.ONE_REQUEST_BYTES", 1)
    monkeypatch.setattr("seqmill.storage.s3_copy.PART_BYTES", 5 << 20)
    storage.write(f"{s3.root}/shard", data := np.random.default_rng(0).bytes(6 << 20))
    storage.put_in_place(f"{s3.root}/shard", f"{s3.root}/copy")
    assert storage.read(f"{s3.root}/copy") == data

    s3.proxy.spoil = lambda line, answer: Answer(403) if "partNumber=2" in line else answer
    with pytest.raises(PermissionError):
        storage.put_in_place(f"{s3.root}/shard", f"{s3.root}/failed")
    assert driver(s3).list_multipart_uploads(s3.root.removeprefix("s3://")) == []


def test_the_documented_requester_pays_setting_bills_that_project(gs, monkeypatch):
    import fsspec

    page = (REPOSITORY / "docs/object-stores.md").read_text()
    setting = json.loads(re.search(r"FSSPEC_GS='(.*?)'", page)[1])
    monkeypatch.setitem(fsspec.config.conf, "gs", setting)
    storage.exists(f"{gs.root}/file")
    assert gs.proxy.requests and all("userProject=my-project" in each for each in gs.proxy.requests)
    assert not driver(gs).project  # one that differed from the login's would drop the credentials
