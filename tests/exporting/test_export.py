import shutil
import struct

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest

import seqmill
from seqmill import pipelines
from seqmill.exporting import megatron, stored_examples
from tests.small_models import records_task
from tests.small_tasks import BYTES, all_files, numbered, text_task, write_lines

WIDE = seqmill.PassThroughVocabulary(100_000, eos_id=1)
PASSED = {"n": "int64", "tags": "list[string]", "score": "float32"}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    splits = {
        "train": write_lines(folder / "train.txt", numbered(5000)),
        "train_eval": write_lines(folder / "eval.txt", ["é"]),
    }
    records = [
        {"a": [5, 99_999], "b": [7], "n": 1, "tags": ["x", "y"], "score": 0.5},
        {"a": [6], "n": 2, "tags": [], "score": 1.0},
    ]
    features = {
        "a": seqmill.Feature(WIDE, store_eos=True),
        "b": seqmill.Feature(WIDE, required=False),
    }
    source = records_task(folder / "ids.jsonl", records, features).source
    masked = [{"targets": [5, 6, 1], "labels": [-100, 6, 1]}]
    tasks = [
        text_task("text", splits, shards={"train": 3}),
        text_task("short", splits["train_eval"]),
        seqmill.Task("ids", source, features, passthrough=PASSED, shuffle=False),
        records_task(folder / "masked.jsonl", masked, seqmill.Feature(WIDE, labels="labels")),
    ]
    pipelines.build([*tasks, seqmill.Mixture("all", ["text"])], folder / "cache", workers=1)
    return folder / "cache"


@pytest.fixture
def export(cli, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stored_examples, "_BLOCKS_AT_ONCE", 1)
    monkeypatch.setattr(megatron, "_LENGTHS_AT_ONCE", 999)

    def export(task, format_, out, *more, status=0):
        result = cli("export", cache, task, "--format", format_, "--out", out, *more)
        assert result.exit_code == status, result.output
        return result.output

    return export


@pytest.fixture(scope="module")
def text_ids(cache):
    examples = seqmill.open_cache(cache).get_dataset("text", shuffle=False)
    ids = [example["targets"].tolist() for example in examples]
    assert sorted(map(BYTES.decode, ids)) == sorted(numbered(5000))
    return ids


def test_megatrons_files_hold_each_document_with_one_eos(export, tmp_path):
    export("ids", "megatron", "out/", "--feature", "a")
    assert np.fromfile("out/ids_train.bin", "<i4").tolist() == [5, 99_999, 1, 6, 1]
    index = struct.unpack("<9sQBQQ2i2q3q", (tmp_path / "out/ids_train.idx").read_bytes())
    assert index == (b"MMIDIDX\0\0", 1, 4, 2, 3, *(3, 2), *(0, 12), *(0, 1, 2))


@pytest.mark.full
def test_megatrons_own_reader_gives_the_stored_ids(export, text_ids):
    reader = pytest.importorskip("megatron.core.datasets.indexed_dataset")
    export("text", "megatron", "text")
    export("ids", "megatron", "ids", "--feature", "a")
    dataset = reader.IndexedDataset("text")
    assert dataset[0].dtype == np.uint16
    assert [dataset[n].tolist() for n in range(len(dataset))] == text_ids
    assert dataset.document_indices.tolist() == list(range(5001))
    wide = reader.IndexedDataset("ids")  # its arrays are valid only while it lives
    assert wide[0].tolist() == [5, 99_999, 1]


def test_parquet_holds_every_stored_field_in_stored_order(export, text_ids):
    export("text", "parquet", "text.parquet")
    assert pq.read_table("text.parquet")["targets"].to_pylist() == text_ids
    export("ids", "parquet", "ids")
    assert pq.read_table("ids").to_pylist() == [
        {"a": [5, 99_999, 1], "b": [7, 1], "n": 1, "score": 0.5, "tags": ["x", "y"]},
        {"a": [6, 1], "b": None, "n": 2, "score": 1.0, "tags": []},
    ]


@pytest.mark.full
def test_datasets_loads_the_folder_with_its_splits(export, datasets, text_ids):
    export("text", "parquet", "text")
    export("short", "parquet", "short")
    for loaded in (
        datasets.load_dataset("./text"),
        datasets.load_dataset("parquet", data_dir="text"),
    ):
        assert list(loaded["train"]["targets"]) == text_ids
        assert list(loaded["train_eval"]["targets_pretokenized"]) == ["é"]
    assert datasets.load_dataset("./short").num_rows == {"train": 1}


def test_a_loss_mask_is_kept_or_refused(export, tmp_path):
    assert "has a loss mask" in export("masked", "megatron", "out", status=2)
    assert all_files(tmp_path) == set()
    export("masked", "parquet", "out")
    assert pq.read_table("out").to_pylist() == [
        {"targets": [5, 6, 1], "targets_loss_mask": [False, True, True]}
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ids", "megatron", "out"], "stores a, b"),
        (["ids", "megatron", "out", "--feature", "n"], "unknown stored feature"),
        (["text", "parquet", "out", "--split", "test"], "unknown split"),
        (["all", "parquet", "out"], "is a mixture"),
    ],
)
def test_a_wrong_request_is_named(export, arguments, message):
    assert message in export(*arguments, status=2)


@pytest.mark.parametrize(
    ("format_", "out", "name"),
    [("megatron", "a", "a.idx"), ("parquet", ".", "train-00000-of-00001.parquet")],
)
def test_only_its_own_unchanged_files_are_replaced(export, tmp_path, format_, out, name):
    file = write_lines(tmp_path / name, ["mine"])
    assert "not a file that an export wrote" in export("short", format_, out, status=2)
    assert (all_files(tmp_path), file.read_text()) == ({name}, "mine\n")
    file.unlink()
    export("short", format_, out)
    export("short", format_, out)
    file.write_bytes(changed := file.read_bytes()[::-1])
    export("short", format_, out, status=2)
    assert file.read_bytes() == changed


def test_a_new_export_leaves_no_shard_of_the_old_one(export, tmp_path):
    write_lines(tmp_path / "out/README.md", ["mine"])
    export("text", "parquet", "out")
    export("text", "parquet", "out", "--split", "train_eval")
    assert len(list(tmp_path.glob("out/data/*.parquet"))) == 4
    export("short", "parquet", "out")
    assert all_files("out") == {".seqmill-export.json", "README.md", "train-00000-of-00001.parquet"}


def test_a_damaged_cache_leaves_the_earlier_export_as_it_was(cli, cache, export, tmp_path):
    export("text", "megatron", "out/a")
    before = {path: path.read_bytes() for path in tmp_path.glob("out/*")}
    shard = shutil.copytree(cache, tmp_path / "copy") / "text/train.tfrecord-00002-of-00003"
    shard.write_bytes(shard.read_bytes()[::-1])
    result = cli("export", "copy", "text", "--format", "megatron", "--out", "out/a")
    assert (result.exit_code, "does not match its checksum" in result.output) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.glob("out/*")} == before


def test_an_export_goes_to_a_store(export, monkeypatch):
    store = fsspec.filesystem("memory")
    monkeypatch.setattr(type(store), "store", {})
    for _ in range(2):
        export("short", "megatron", "memory://bucket/a")
    assert np.frombuffer(store.cat("/bucket/a.bin"), "<u2").tolist() == [*BYTES.encode("é"), 1]
    assert len(store.find("/bucket")) == 3
