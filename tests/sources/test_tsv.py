import pytest

from seqmill.errors import DataError, SpecError
from seqmill.sources import CsvDataSource, TsvDataSource

ROWS = [{"en": "one", "de": "eins"}, {"en": "two", "de": "zwei"}]


@pytest.fixture(params=[(TsvDataSource, "\t"), (CsvDataSource, ",")], ids=["tsv", "csv"])
def table(request, write):
    """A source of either kind, for content that is written with | between the columns."""
    kind, delimiter = request.param
    return lambda text, **options: kind(write("t", text.replace("|", delimiter)), **options)


def test_quotes_and_spaces_are_ordinary_characters(read, write):
    source = TsvDataSource(write("a.tsv", '"one\t two" \n""\t\n'), ["en", "de"])
    assert read(source).rows == [{"en": '"one', "de": ' two" '}, {"en": '""', "de": ""}]


@pytest.mark.parametrize(
    "text",
    [
        "en|de\none|eins\ntwo|zwei\n",
        "\ufeffen|de\r\none|eins\r\ntwo|zwei",
        "en|de\r\r\none|eins\r\r\ntwo|zwei\r\r\n",
        " EN | De \none|eins\ntwo|zwei\n",
        "\n|\nen|de\none|eins\ntwo|zwei\n",
        "de|unused|en||\neins|x|one||\nzwei|y|two||\n",
        "|en|de\n0|one|eins\n1|two|zwei\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_rows(read, table, text):
    result = read(table(text), columns=["en", "de"])
    assert (result.rows, result.dropped) == (ROWS, {})


def test_a_bom_is_no_part_of_a_first_row(read, table):
    assert (
        read(table("\ufeffone|eins\ntwo|zwei\n", columns=["en", "de"]), piece_bytes=2).rows == ROWS
    )


def test_each_file_has_its_own_header(read, write):
    write("a.tsv", "en\tde\none\teins\n")
    write("b.tsv", "")
    write("c.tsv", "en\tde\n")
    write("d.tsv", "de\ten\nzwei\ttwo\n")
    assert read(TsvDataSource({"train": "*.tsv"}), piece_bytes=3).rows == ROWS


def test_a_header_name_also_goes_by_its_plain_form(read, table):
    source = table("Source Text|de\none|eins\n")
    assert read(source).rows == [{"Source Text": "one", "source_text": "one", "de": "eins"}]
    assert read(source, columns=["SOURCE_TEXT"]).rows == [{"SOURCE_TEXT": "one"}]


def test_names_that_differ_only_in_case_keep_their_own_columns(read, table):
    assert read(table("a|A\n1|2\n"), columns=["a", "A"]).rows == [{"a": "1", "A": "2"}]


def test_blank_lines_and_empty_rows_are_counted(read, table):
    result = read(table("en|de|x\n\none|eins|\n||\n | |\ntwo|zwei|\n"), columns=["en", "de"])
    assert result.rows == ROWS
    assert sum(result.dropped.values()) == 3


def test_a_header_that_recurs_in_joined_files_is_no_example(read, table):
    result = read(table("en|de\none|eins\nen|de\n\ufeffen|de\ntwo|zwei\n"))
    assert (result.rows, result.dropped) == (ROWS, {"repeated header": 2})


@pytest.mark.parametrize(("line", "found"), [("three", 1), ("three|drei|trois", 3)])
def test_a_wrong_number_of_columns_is_a_bad_record(read, table, line, found):
    text = f"one|eins\n{line}\ntwo|zwei\n"
    expected = rf"^t line 2: expected 2 \w+-separated columns \(en, de\), found {found}\nFix the"
    with pytest.raises(DataError, match=expected):
        read(table(text, columns=["en", "de"]))
    result = read(table(text, columns=["en", "de"], on_bad_record="skip"))
    assert (result.rows, result.dropped) == (ROWS, {"wrong number of columns": 1})


@pytest.mark.parametrize("options", [{}, {"columns": ["en", "de"], "skip_header_lines": 1}])
@pytest.mark.parametrize("columns", [None, ["en", "de"]])
def test_a_wrong_delimiter_is_named(read, table, options, columns):
    text = "en;de\none;eins\ntwo;zwei\n"
    with pytest.raises(DataError, match=r'holds a semicolon.* set `delimiter: ";"`'):
        read(table(text, **options), columns=columns)
    assert read(table(text, delimiter=";", **options), columns=columns).rows == ROWS


@pytest.mark.parametrize("title", ["Phrases\n\n", "Phrases|\n|\n", "Phrases; all\nof 2024\n"])
def test_a_title_above_the_header_is_named(read, table, title):
    text = f"{title}en|de\none|eins\ntwo|zwei\n"
    with pytest.raises(DataError, match=r"line 1: a title .*\nSet `skip_header_lines: 2`"):
        read(table(text, on_bad_record="skip"), columns=["en", "de"])
    assert read(table(text, skip_header_lines=2)).rows == ROWS


@pytest.mark.parametrize("options", [{}, {"columns": ["en", "de"]}])
def test_a_title_is_named_without_knowing_the_header(read, table, options):
    with pytest.raises(DataError, match=r"title.*`skip_header_lines`"):
        read(table("Phrases\none|eins\n", **options), piece_bytes=1000)


def test_a_missing_header_is_named_without_quoting_the_data(read, table):
    with pytest.raises(
        DataError, match=r"(?s)none of the task's columns \(de, en\).*no header"
    ) as e:
        read(table("secret|geheim\n"), columns=["en", "de"])
    assert "secret" not in str(e.value)


def test_a_column_name_may_occur_only_once(read, table):
    with pytest.raises(DataError, match="line 1: the header names 'en' twice"):
        read(table("en|en\n1|2\n"))
    with pytest.raises(SpecError, match="`columns` names 'en' twice"):
        table("", columns=["en", "en"])


@pytest.mark.parametrize("delimiter", ["\\t", "", '"', "§"])
def test_a_delimiter_is_one_ascii_character(table, delimiter):
    with pytest.raises(SpecError, match="delimiter: expected one ASCII character"):
        table("", delimiter=delimiter)


def test_a_quoted_tsv_file_is_sent_to_the_csv_source(read, write):
    splits = write("a.tsv", '"en"\t"de"\n"one"\t"eins"\n')
    with pytest.raises(DataError, match=r"names are in quotes.*\nUse `type: csv`"):
        read(TsvDataSource(splits), columns=["en"])
    assert read(CsvDataSource(splits, delimiter="\t")).rows == ROWS[:1]


def test_a_cell_quoted_as_pandas_does_is_ambiguous_until_the_source_says(read, write):
    splits = write("a.tsv", 'text\tn\n"Go."\t1\n"He said ""hi"""\t2\n"a" or ""b""\t3\n')
    with pytest.raises(DataError, match=r"(?s)line 3: .*`type: csv`.*`quotes: literal`"):
        read(TsvDataSource(splits))
    skipping = read(TsvDataSource(splits, on_bad_record="skip"))
    assert (skipping.column("n"), skipping.dropped) == (["1", "3"], {"ambiguous quotes": 1})
    assert read(TsvDataSource(splits), columns=["n"]).column("n") == ["1", "2", "3"]
    literal = read(TsvDataSource(splits, quotes="literal")).column("text")
    assert literal[:2] == ['"Go."', '"He said ""hi"""']
    as_csv = CsvDataSource(splits, delimiter="\t", on_bad_record="skip")
    assert read(as_csv).column("text") == ["Go.", 'He said "hi"']


@pytest.mark.parametrize("cell", ['"a\tb"', '"a\nb"'])
def test_a_quoted_tab_or_line_break_is_named(read, write, cell):
    with pytest.raises(DataError, match="If pandas or Excel wrote the file, use `type: csv`"):
        read(TsvDataSource(write("a.tsv", f"n\ttext\n1\t{cell}\n")))


@pytest.mark.parametrize("again", ["de|en", "\ufeffDE| En", '"de"|"en"'])
@pytest.mark.parametrize("options", [{}, {"columns": ["en", "de"]}])
def test_a_joined_file_with_its_columns_in_another_order_fails(read, table, again, options):
    source = table(f"en|de\none|eins\n{again}\nzwei|two\n", on_bad_record="skip", **options)
    with pytest.raises(DataError, match="line 3: the line is the header again, in another order"):
        read(source)


def test_a_header_recurs_in_any_spelling_but_other_rows_of_its_words_are_records(read, table):
    result = read(table("Übung A|de\n1|2\nübung_a|DE\nÜbung A|de\nde|de\n"), columns=["de"])
    assert (result.column("de"), result.dropped) == (["2", "de"], {"repeated header": 2})


def test_joined_files_keep_no_bom(read, table):
    source = table("\ufeffone|eins\n\ufeff\ufefftwo|zwei\n\ufeff", columns=["en", "de"])
    assert read(source, piece_bytes=2).rows == ROWS
