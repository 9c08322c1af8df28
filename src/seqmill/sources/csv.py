"""Comma-separated values, with quoted fields that may hold delimiters and line breaks."""

import dataclasses
import re
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import RecordError, SpecError
from seqmill.options import options
from seqmill.sources.excerpts import Excerpt
from seqmill.sources.headers import delimiter_hint
from seqmill.sources.line_source import Header
from seqmill.sources.lines import SPACE, Spans
from seqmill.sources.quotes import ESCAPE_HINT, QUOTING_REMEDY, Quotes, whole_records
from seqmill.sources.table import Delimiter, TableDataSource


@options
class CsvDataSource(TableDataSource):
    """A table as spreadsheets and Python's `csv` module write it. Every value is text."""

    every_line_starts_a_record: ClassVar[bool] = False

    _: dataclasses.KW_ONLY
    delimiter: Delimiter = ","
    escape: Delimiter | None = None  # stands before a quote inside a field, as Spark's `\` does

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.escape == self.delimiter:
            raise SpecError("`escape` and `delimiter` are the same character. Change one.")

    def _quotes(self, excerpt: Excerpt, starts_inside: bool = False) -> Quotes:
        return Quotes(excerpt, self.delimiter, self.escape, starts_inside)

    def whole_records(self, excerpts: Iterator[Excerpt]) -> Iterator[Excerpt]:
        return whole_records(excerpts, self._quotes, self.max_record_bytes)

    def lines_of(self, excerpt: Excerpt) -> Spans:
        line_feeds = self._quotes(excerpt).unquoted("\n")
        return Spans.of_lines(excerpt, self.max_record_bytes, line_feeds)

    def delimiters_in(self, excerpt: Excerpt) -> np.ndarray:
        return self._quotes(excerpt).unquoted(self.delimiter)

    def values_of(self, fields: Spans) -> pa.Array:
        quoted = fields.start_with('"')
        values = Spans(fields.excerpt, fields.starts + quoted, fields.ends - quoted).text()
        if self.escape:
            # Spark escapes nothing in a field without quotes, such as a Windows path.
            quoted |= np.asarray(pc.match_substring(values, f'{self.escape}"'))
        if not quoted.any():
            return values
        if self.escape:
            escape = re.escape(self.escape)
            unescaped = pc.replace_substring_regex(values, f'{escape}("|{escape})|"(")', r"\1\2")
        else:
            unescaped = pc.replace_substring(values, '""', '"')
        if b"\r" in fields.excerpt.data:
            unescaped = pc.replace_substring(unescaped, "\r\n", "\n")
        return unescaped if quoted.all() else pc.if_else(quoted, unescaped, values)

    def empty_rows(self, lines: Spans) -> np.ndarray:
        empty = f'("[{SPACE}]*"|[{SPACE}]*)'
        pattern = f"{empty}({re.escape(self.delimiter)}{empty})*"
        return lines.match(pattern, f'{SPACE}{self.delimiter}"')

    def parse(
        self, lines: Spans, header: Header, columns: frozenset[str] | None, ledger: Ledger
    ) -> Batch:
        misquoted = self._misquoted(lines)
        for row in misquoted:
            line = lines[row : row + 1]
            text, place = line.text()[0].as_py(), (line.excerpt.file, int(line.offsets[0]))
            problem = "text follows the quote that closes a field."
            if "\n" in text:  # a stray quote may have swallowed any number of records
                raise RecordError(*place, f"{problem}\n{QUOTING_REMEDY}")
            if self.delimiter not in text:
                problem += delimiter_hint(text, self.delimiter, len(header))
            ledger.reject(*place, "bad quoting", problem, QUOTING_REMEDY.removesuffix("."))
        spaced = np.setdiff1d(self._spaced(lines), misquoted)
        for offset in lines.offsets[spaced]:
            problem = "a space stands before a field's opening quote, which makes the quotes text."
            ledger.reject(lines.excerpt.file, offset, "bad quoting", problem, "Remove the space")
        well_quoted = np.delete(np.arange(len(lines)), np.append(misquoted, spaced))
        return super().parse(lines[well_quoted], header, columns, ledger)

    def wrong_count(self, header: Header, found: int, line: Spans) -> str:
        problem = super().wrong_count(header, found, line)
        may_be_spark = not self.escape and b'\\"' in line.to_bytes()[0]
        return f"{problem.removesuffix('.')}. {ESCAPE_HINT}" if may_be_spark else problem

    def _spaced(self, lines: Spans) -> np.ndarray:
        """The rows in which a delimiter is followed by a space and a quote, as people type them."""
        if f'{self.delimiter} "'.encode() not in lines.excerpt.data:
            return np.empty(0, np.int64)
        cuts, data = self.delimiters_in(lines.excerpt), np.frombuffer(lines.excerpt.data, np.uint8)
        following = data.take(cuts[:, None] + [1, 2], mode="clip")
        return lines.holding(cuts[(following == list(b' "')).all(axis=1)])

    def _misquoted(self, lines: Spans) -> np.ndarray:
        """The rows in which a closing quote is followed by neither a delimiter nor the end."""
        closings = self._quotes(lines.excerpt).closings()
        following = np.frombuffer(lines.excerpt.data, np.uint8).take(closings, mode="clip")
        return lines.holding(closings[following != ord(self.delimiter)])
