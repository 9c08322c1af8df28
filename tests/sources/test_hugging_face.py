import json

import pyarrow as pa
import pytest

from seqmill import HuggingFaceDataSource
from seqmill.errors import DataError, SpecError

ROWS = [{"n": n, "pair": {"en": f"en {n}", "de": f"de {n}"}} for n in range(10)]


def arrow(rows, writer=pa.ipc.new_stream, **options):
    table, sink = pa.Table.from_pylist(rows), pa.BufferOutputStream()
    with writer(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as file:
        file.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def saved(write):
    """The files of `save_to_disk`. The last test of this module uses the library itself."""
    write("d/dataset_dict.json", json.dumps({"splits": ["train", "test"]}))
    for split, shards in {
        "train": {"b": ROWS[:3], "a": ROWS[3:8]},
        "test": {"a": ROWS[8:]},
    }.items():
        state = {"_data_files": [{"filename": f"{name}.arrow"} for name in shards]}
        write(f"d/{split}/state.json", json.dumps(state))
        write(f"d/{split}/cache-0123456789abcdef.arrow", arrow(ROWS))
        for name, rows in shards.items():
            write(f"d/{split}/{name}.arrow", arrow(rows))
    return "d"


def test_a_saved_data_set_gives_its_splits_and_nested_fields(read, saved):
    source = HuggingFaceDataSource(saved)
    assert source.splits == ("train", "test")
    assert read(source).rows == ROWS[:8]
    assert read(source, "test", ["pair.de"]).column("pair.de") == ["de 8", "de 9"]
    assert read(HuggingFaceDataSource("d/test")).rows == ROWS[8:]
    assert read(HuggingFaceDataSource(splits={"train": "d/test"})).rows == ROWS[8:]


@pytest.mark.parametrize(
    ("expression", "numbers"),
    [
        ("train[1:4]", [1, 2, 3]),
        ("train[-25%:] + test[:1]", [6, 7, 8]),
        (["train[:1]", "train[2:3]"], [0, 2]),
        ("train[1shard]", [3, 4, 5, 6, 7]),
        ("all", list(range(10))),
    ],
)
def test_a_slice_gives_its_rows(read, saved, expression, numbers):
    assert read(HuggingFaceDataSource(saved, splits={"x": expression}), "x").column("n") == numbers


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("tarin", "Did you mean 'train'"),
        ("train[:9]", "past the 8 examples"),
        ("train[3]", "not a split or a slice"),
        ("train[1%:2shard]", "not a split or a slice"),
    ],
)
def test_a_wrong_slice_is_named(saved, expression, message):
    with pytest.raises(SpecError, match=message):
        HuggingFaceDataSource(saved, splits={"x": expression}).list_files("x")


def test_slices_that_overlap_train_get_a_note(saved):
    splits = {"train": "train[:6]", "validation": "train[6:]", "seen": "train[5:]"}
    (note,) = HuggingFaceDataSource(saved, splits=splits).notes()
    assert note.startswith("split seen: shares examples with train")


def test_listed_splits_need_no_data_until_they_are_read(tmp_path):
    with pytest.raises(SpecError, match=r"(?s)Nothing is downloaded.*list the source's `splits`"):
        HuggingFaceDataSource("allenai/c4")
    assert HuggingFaceDataSource("allenai/c4", splits=["train"]).splits == ("train",)


def test_a_missing_shard_is_an_error(saved, tmp_path):
    (tmp_path / "d/train/a.arrow").unlink()
    with pytest.raises(SpecError, match=r"a\.arrow is missing from its data set"):
        HuggingFaceDataSource(saved).list_files("train")


def test_arrow_files_of_either_format_are_splits_like_any_files(read, write):
    write("d/lang=de/a.arrow", arrow(ROWS[:5]))
    write("d/lang=en/b.feather", arrow(ROWS[5:9], pa.ipc.new_file, compression="zstd"))
    write("d/dev.arrow", arrow(ROWS[9:]))
    source = HuggingFaceDataSource(splits={"train": "d", "validation": "d/dev.arrow"})
    assert read(source).column("n") == list(range(9))
    assert read(source, columns=["lang"]).column("lang") == ["de"] * 5 + ["en"] * 4
    assert read(HuggingFaceDataSource("d/dev.arrow")).rows == ROWS[9:]


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_a_file_cut_anywhere_is_an_error(read, write, writer):
    content = arrow([{"text": "abc"}] * 4, writer)
    for size in range(0, len(content), 8):
        with pytest.raises(DataError, match=r"^a (is cut short|is damaged|has 0 bytes)"):
            read(HuggingFaceDataSource(splits=write("a", content[:size]), on_bad_record="skip"))


def test_a_string_that_is_not_utf8_is_a_bad_record(read, write):
    content = arrow([{"text": each} for each in ("one", "two", "BAD")]).replace(b"BAD", b"B\xffD")
    with pytest.raises(DataError, match=r"^a row 3: a string is not valid UTF-8"):
        read(HuggingFaceDataSource(splits=write("a", content)))


@pytest.mark.full
def test_rows_and_slices_equal_those_of_datasets(read, tmp_path, datasets):
    features = datasets.Features(
        label=datasets.ClassLabel(names=["no", "yes"]),
        pair=datasets.Translation(["de", "en"]),
        turns=datasets.List({"role": datasets.Value("string")}),
    )
    rows = [
        {"label": n % 2, "pair": {"de": f"d{n}", "en": f"e{n}"}, "turns": [{"role": "u"}] * (n % 3)}
        for n in range(103)
    ]
    train = datasets.Dataset.from_list(rows, features).shuffle(seed=0)
    datasets.DatasetDict(train=train).save_to_disk(tmp_path / "d", num_shards={"train": 3})
    for expression in ("train", "train[:50%]", "train[33%:-7%]", "train[-40:]"):
        (bounds,) = datasets.ReadInstruction.from_spec(expression).to_absolute({"train": 103})
        source = HuggingFaceDataSource(tmp_path / "d", splits={"train": expression})
        assert read(source, piece_bytes=500).rows == train.to_list()[bounds.from_ : bounds.to]
