import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqmill.errors import DataError
from seqmill.sources import ParquetDataSource

ROWS = [
    {"text": f"row {n:0100}", "n": n, "pair": {"en": f"en {n}"}, "answers": [{"text": str(n)}]}
    for n in range(200)
]


@pytest.fixture
def parquet(write):
    def parquet(table, name="a.parquet", **options):
        pq.write_table(table, name, **options)
        return {"train": name}

    return parquet


@pytest.mark.parametrize("row_group_size", [7, 200])
def test_rows_are_divided_by_row_group_and_inside_a_large_one(read, parquet, row_group_size):
    splits = parquet(pa.Table.from_pylist(ROWS), row_group_size=row_group_size)
    result = read(ParquetDataSource(splits), piece_bytes=2500)
    assert result.rows == ROWS
    assert result.places == [(0, row) for row in range(200)]
    assert result.pieces >= 8


@pytest.mark.parametrize("piece_bytes", [2500, 20_000])
def test_only_the_needed_columns_are_read(read, parquet, write, tmp_path, piece_bytes):
    splits = parquet(pa.Table.from_pylist(ROWS), use_dictionary=False)
    start = pq.read_metadata("a.parquet").row_group(0).column(0).data_page_offset
    content = bytearray((tmp_path / "a.parquet").read_bytes())
    content[start : start + 50] = b"\xff" * 50
    write("a.parquet", content)
    result = read(ParquetDataSource(splits), columns=["n"], piece_bytes=piece_bytes)
    assert result.column("n") == list(range(200))
    with pytest.raises(DataError, match=r"^a\.parquet is damaged"):
        read(ParquetDataSource(splits, on_bad_record="skip"), columns=["text"])


def test_nested_fields_are_reached_by_path(read, parquet):
    maps = pa.array([[("k", "v")]], pa.map_(pa.string(), pa.string()))
    splits = parquet(pa.Table.from_pylist(ROWS[5:6]).append_column("map", maps))
    source = ParquetDataSource(splits, fields={"answer": "answers.0.text"})
    assert read(source, columns=["pair.en", "pair.de", "answer", "map.k"]).rows == [
        {"pair.en": "en 5", "answer": "5", "map.k": "v"}
    ]


def test_rows_are_not_lost_when_no_wanted_column_exists(read, parquet):
    splits = parquet(pa.Table.from_pylist(ROWS))
    assert read(ParquetDataSource(splits), columns=["typo"], piece_bytes=2500).rows == [{}] * 200


def test_files_may_be_empty_or_differ_in_schema(read, parquet):
    parquet(pa.table({"text": pa.array([], pa.string())}), "b.parquet")
    parquet(pa.table({"text": pa.array(["one"]).dictionary_encode(), "x": [1]}), "c.parquet")
    parquet(pa.table({"x": ["1"], "text": pa.array(["two"], pa.large_string())}), "d.parquet")
    result = read(ParquetDataSource({"train": "*.parquet"}), columns=["text"])
    assert result.column("text") == ["one", "two"]


def test_a_string_that_is_not_utf8_is_a_bad_record(read, parquet):
    splits = parquet(pa.table({"text": pa.array([b"a", b"b", b"\xff", b"c"]).view(pa.string())}))
    with pytest.raises(DataError, match=r"^a\.parquet row 3: a string is not valid UTF-8"):
        read(ParquetDataSource(splits))
    assert read(ParquetDataSource(splits, on_bad_record="skip")).column("text") == ["a", "b", "c"]


def test_a_cut_file_fails(read, parquet, write, tmp_path):
    parquet(pa.Table.from_pylist(ROWS))
    splits = write("a.parquet", (tmp_path / "a.parquet").read_bytes()[:-20])
    with pytest.raises(DataError, match=r"^a\.parquet is damaged, or is not a Parquet file"):
        read(ParquetDataSource(splits, on_bad_record="skip"))


def test_the_index_that_pandas_saves_does_not_part_duplicates(read, write):
    import pandas

    frame = pandas.DataFrame({"text": [f"row {n % 50}" for n in range(400)]})
    frame.sample(frac=1, random_state=0).to_parquet("a.parquet")
    source = ParquetDataSource({"train": "a.parquet"}, hold_out={"train": 4, "dev": 1})
    train, dev = (set(read(source, s, piece_bytes=9000).column("text")) for s in source.splits)
    assert dev and len(train) + len(dev) == len(train | dev) == 50


def test_a_map_is_held_out_as_a_struct_is(read, parquet):
    pairs = [{"en": f"en {n}", "de": f"de {n}"} for n in range(40)]
    maps = pa.array([list(each.items()) for each in pairs], pa.map_(pa.string(), pa.string()))
    as_map, as_struct = (
        read(ParquetDataSource(splits, hold_out={"train": 1, "dev": 1}), "dev", piece_bytes=9000)
        for name, column in {"a": maps, "b": pairs}.items()
        for splits in [parquet(pa.table({"pair": column}), name)]
    )
    assert as_map.rows == as_struct.rows != []


def test_rows_can_be_taken_from_view_columns(read, parquet):
    rows = [{"text": str(n), "pair": {"words": [str(n)]}, "map": {"a": "b"}} for n in range(20)]
    view = pa.string_view()
    schema = pa.schema(
        {"text": view, "pair": pa.struct({"words": pa.list_(view)}), "map": pa.map_(view, view)}
    )
    splits = parquet(pa.Table.from_pylist(rows, schema))
    source = ParquetDataSource(splits, hold_out={"train": 1, "dev": 1})
    found = [row for split in source.splits for row in read(source, split).rows]
    assert sorted(found, key=lambda row: int(row["text"])) == rows


def test_the_summary_files_of_a_folder_are_passed_over(read, write):
    table, written = pa.Table.from_pylist(ROWS), []
    pq.write_to_dataset(table, "data", metadata_collector=written)
    pq.write_metadata(table.schema, "data/_common_metadata")
    pq.write_metadata(table.schema, "data/_metadata", metadata_collector=written)
    assert read(ParquetDataSource({"train": "data/*"}), piece_bytes=9000).rows == ROWS
