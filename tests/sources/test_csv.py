import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqmill import Task
from seqmill.errors import DataError
from seqmill.sources import CsvDataSource


@settings(max_examples=120)
@given(
    rows=st.lists(st.tuples(*[st.text('a é,;"\n', max_size=6)] * 2), max_size=6),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    delimiter=st.sampled_from(",;\t|"),
    windows=st.booleans(),
    compressed=st.booleans(),
    piece_bytes=st.integers(1, 60),
)
def test_what_the_csv_module_writes_comes_back_for_any_piece_size(
    tmp_path_factory, read, rows, quoting, delimiter, windows, compressed, piece_bytes
):
    rows = [(left, str(number), right) for number, (left, right) in enumerate(rows)]
    text = io.StringIO()
    writer = csv.writer(text, quoting=quoting, delimiter=delimiter, lineterminator="\n")
    writer.writerows([("a", "n", "b"), *rows])
    data = (
        "\ufeff" + text.getvalue().replace("\n", "\r\n") if windows else text.getvalue()
    ).encode()
    path = tmp_path_factory.getbasetemp() / ("written.gz" if compressed else "written.csv")
    path.write_bytes(gzip.compress(data) if compressed else data)

    result = read(CsvDataSource({"train": path}, delimiter=delimiter), piece_bytes=piece_bytes)

    assert result.rows == [dict(zip("anb", row, strict=True)) for row in rows]


@settings(max_examples=300)
@given(text=st.text('a,"\n', max_size=14), piece_bytes=st.integers(1, 10))
def test_any_quoting_is_read_as_the_strict_csv_module_reads_it(
    tmp_path_factory, read, text, piece_bytes
):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    source = CsvDataSource({"train": path}, ["x", "y"], on_bad_record="skip")
    try:
        rows = list(csv.reader(io.StringIO(text), strict=True))
    except csv.Error:
        with pytest.raises(DataError):
            read(CsvDataSource({"train": path}, ["x", "y"]), piece_bytes=1000)
    else:
        expected = [{"x": row[0], "y": row[1]} for row in rows if len(row) == 2 and any(row)]
        assert read(source, piece_bytes=piece_bytes).rows == expected


def test_a_large_file_is_divided_between_records(read, write):
    result = read(CsvDataSource(write("a.csv", "a,b\n" + '"1\n\n2",3\n' * 50)), piece_bytes=45)
    assert result.rows == [{"a": "1\n\n2", "b": "3"}] * 50
    assert result.pieces >= 10


def test_a_quote_inside_an_unquoted_field_is_text(read, write):
    source = CsvDataSource(write("a.csv", 'a 5" disk,"say ""hi"""\nx""y,z"\n'), ["a", "b"])
    assert read(source).rows == [{"a": 'a 5" disk', "b": 'say "hi"'}, {"a": 'x""y', "b": 'z"'}]


def test_a_row_of_empty_quoted_fields_is_an_empty_row(read, write):
    result = read(CsvDataSource(write("a.csv", '"",""\n",",""""\n'), ["a", "b"]))
    assert (result.rows, result.dropped) == ([{"a": ",", "b": '"'}], {"empty row": 1})


def test_errors_give_the_line_of_the_file_and_not_the_record_number(read, write):
    with pytest.raises(DataError, match=r"^a\.csv line 5: expected 2 comma-separated columns"):
        read(CsvDataSource(write("a.csv", 'a,b\n"1\n2\n3",4\n5\n')))


def test_text_after_a_closing_quote_is_a_bad_record(read, write):
    splits = write("a.csv", 'a,b\n"Hi" he said,1\nfine,2\n')
    with pytest.raises(DataError, match="line 2: text follows the quote"):
        read(CsvDataSource(splits))
    result = read(CsvDataSource(splits, on_bad_record="skip"))
    assert (result.column("b"), result.dropped) == (["2"], {"bad quoting": 1})


@pytest.mark.parametrize("rest", ["lost,2\nlost,3\n", 'lost,2\n"fine",3\n', "lost,2\n" * 30])
def test_a_stray_quote_that_swallows_records_is_never_skipped(read, write, rest):
    splits = write("a.csv", f'a,b\nfine,0\n"open,1\n{rest}')
    with pytest.raises(DataError, match=r"(?s)^a\.csv line 3: .*quote.*Fix the quoting"):
        read(CsvDataSource(splits, on_bad_record="skip", max_record_bytes=100))


@pytest.mark.parametrize("options", [{}, {"columns": ["a", "b"]}])
def test_a_wrong_delimiter_between_quoted_fields_is_named(read, write, options):
    with pytest.raises(DataError, match='set `delimiter: ";"`'):
        read(CsvDataSource(write("a.csv", '"a";"b"\n'), **options))


def test_carriage_returns_with_one_final_line_feed_are_not_one_long_header(read, write):
    source = CsvDataSource(write("a.csv", "en,de\rone,eins\rtwo,zwei\r\n"))
    with pytest.raises(DataError, match="line 1: the lines end with carriage returns only"):
        read(source, columns=["en"])


def test_a_first_line_that_spells_out_the_columns_is_no_example(read, write):
    splits = write("a.csv", '\ufeff"EN", De\r\none,eins\r\nen,de\r\n')
    result = read(CsvDataSource(splits, ["en", "de"]))
    assert (result.column("de"), result.dropped) == (["eins"], {"header": 2})


def test_in_a_file_without_a_header_such_a_line_is_an_example(read, write):
    result = read(CsvDataSource(write("a.csv", "one,eins\nen,de\nde,en\n"), ["en", "de"]))
    assert (result.column("de"), result.dropped) == (["eins", "de", "en"], {})


def as_spark_writes(value):
    if not set(value) & set(',"\n'):
        return value
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


@settings(max_examples=120)
@given(
    rows=st.lists(st.tuples(*[st.text('a\\,"\n', max_size=6)] * 2), max_size=5),
    piece_bytes=st.integers(1, 40),
)
def test_what_spark_writes_comes_back_with_an_escape(tmp_path_factory, read, rows, piece_bytes):
    rows = [(left, "n", right) for left, right in rows]
    path = tmp_path_factory.getbasetemp() / "spark.csv"
    path.write_text("".join(",".join(map(as_spark_writes, row)) + "\n" for row in rows))
    source = CsvDataSource({"train": path}, ["x", "y", "z"], escape="\\")
    assert [tuple(row.values()) for row in read(source, piece_bytes=piece_bytes).rows] == rows


@pytest.mark.parametrize("value", ['He said "hi"', '5"', 'a", b'])
def test_a_missing_escape_is_named(read, write, value):
    with pytest.raises(DataError, match=r"set `escape: '\\'`"):
        read(CsvDataSource(write("a.csv", f"a,b\n1,{as_spark_writes(value)}\n")))


def test_a_quoted_field_may_follow_the_bom_of_a_joined_file(read, write):
    source = CsvDataSource(write("a.csv", '\ufeff"a,1",2\n\ufeff"b,\n1",¿"\n'), ["x", "y"])
    assert read(source).rows == [{"x": "a,1", "y": "2"}, {"x": "b,\n1", "y": '¿"'}]


def test_a_space_before_an_opening_quote_is_a_bad_record(read, write):
    splits = write("a.csv", 'a, b\n1, "x"\n"2, ""y""", z\n')
    with pytest.raises(DataError, match="line 2: a space stands before a field's opening quote"):
        read(CsvDataSource(splits))
    assert read(CsvDataSource(splits, on_bad_record="skip")).rows == [{"a": '2, "y"', "b": " z"}]


def test_numbers_may_have_spaces_around_them(write):
    source = CsvDataSource(write("a.csv", "n, x, ok\n1 , 2.5, true\n"))
    task = Task("t", source, {}, passthrough={"n": "int64", "x": "float32", "ok": "bool"})
    assert list(task.get_dataset(shuffle=False)) == [{"n": 1, "x": 2.5, "ok": True}]


def test_a_delimiter_at_the_end_of_each_line_is_named(read, write):
    with pytest.raises(DataError, match="If every line ends with a comma"):
        read(CsvDataSource(write("a.csv", "1,2,\n"), ["a", "b"]))
