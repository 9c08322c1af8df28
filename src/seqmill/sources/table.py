"""Tables in text, whose columns are named by the source or by a header."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa
import pydantic

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.columns.spellings import plain_name, with_spellings
from seqmill.errors import RecordError, SpecError
from seqmill.options import OneOrMore, options
from seqmill.sources.base import Piece, Split
from seqmill.sources.excerpts import CARRIAGE_RETURNS, Excerpt
from seqmill.sources.headers import (
    DELIMITER_NAMES,
    delimiter_hint,
    first_repeated,
    name_pattern,
    no_wanted_column,
    shares_a_name,
)
from seqmill.sources.line_source import Header, LineDataSource
from seqmill.sources.lines import SPACE, Spans, positions_of

_MOST_TITLE_LINES = 20
_OTHER_ORDER = (
    "the line names the source's `columns`, but in another order.\n"
    "Remove `columns`, so that the header decides, or set `skip_header_lines: 1`."
)
_JOINED_IN_OTHER_ORDER = (
    "the line is the header again, in another order, as when unlike files are joined.\n"
    "List the files separately. If the line is a record, set `columns` and `skip_header_lines: 1`."
)


class _AlsoInTheFile(tuple[str, ...]):
    """Marks the source's `columns` as also being the file's first line, which is no record."""


def _one_character(delimiter: str) -> str:
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise ValueError('expected one ASCII character, such as ";" or "\\t" in double quotes')
    return delimiter


Delimiter = Annotated[str, pydantic.AfterValidator(_one_character)]


@options
class TableDataSource(LineDataSource):
    """What TSV and CSV share. Without `columns`, each file's first line names them."""

    columns: OneOrMore[str] = ()
    _: dataclasses.KW_ONLY
    delimiter: Delimiter = "\t"

    def __post_init__(self) -> None:
        super().__post_init__()
        if repeated := first_repeated(self.columns):
            raise SpecError(f"`columns` names {repeated!r} twice. Give each column its own name.")

    def delimiters_in(self, excerpt: Excerpt) -> np.ndarray:
        return positions_of(self.delimiter, excerpt.data)

    def values_of(self, fields: Spans) -> pa.Array:
        return fields.text()

    def empty_rows(self, lines: Spans) -> np.ndarray:
        characters = SPACE + self.delimiter
        return lines.match(f"[{re.escape(characters)}]*", characters)

    @property
    def has_header(self) -> bool:
        return not self.columns

    def take_header(self, excerpts: Iterator[Excerpt]) -> tuple[Header, Iterator[Excerpt]]:
        if not self.has_header:
            return self._look_for_own_names(excerpts)
        for excerpt in excerpts:
            if len(lines := self._filled_lines(excerpt)):
                if lines[:1].not_text().any():
                    self.reject_encoding(excerpt.file, lines.offsets[0], Ledger())
                # Lines that end in carriage returns would be one long header.
                if b"\r" in lines[:1].to_bytes()[0].replace(b"\r\n", b""):
                    raise RecordError(excerpt.file, int(lines.offsets[0]), CARRIAGE_RETURNS)
                rest = excerpt.after(excerpt.line_end(int(lines.ends[0])))
                return self._names(lines, 0), itertools.chain([rest] if rest.data else [], excerpts)
        return self.columns, excerpts

    def _look_for_own_names(self, excerpts: Iterator[Excerpt]) -> tuple[Header, Iterator[Excerpt]]:
        """A file has a header after all if its first line spells out `columns`."""
        seen, header = [], self.columns
        for excerpt in excerpts if len(header) > 1 else ():
            seen.append(excerpt)
            if len(lines := self._filled_lines(excerpt)[:_MOST_TITLE_LINES]):
                is_text = ~lines.not_text()
                if is_text[0] and self._starts_with_own_names(lines[is_text]):
                    header = _AlsoInTheFile(header)
                break
        return header, itertools.chain(seen, excerpts)

    def _starts_with_own_names(self, lines: Spans) -> bool:
        """Whether the first line is `columns`. Raises if they are reordered, or below a title."""
        given = list(map(plain_name, self.columns))
        rows = (list(map(plain_name, self._names(lines, row))) for row in range(len(lines)))
        first, problem = next(rows), None
        if first != given and sorted(first) == sorted(given):
            problem = _OTHER_ORDER
        elif first != given and "" in first and given in rows:
            problem = self._title_problem(lines, frozenset(self.columns))
        if problem:
            raise RecordError(lines.excerpt.file, int(lines.offsets[0]), problem)
        return first == given

    def _filled_lines(self, excerpt: Excerpt) -> Spans:
        lines = self.lines_of(excerpt)
        return lines[~(lines.blank() | self.empty_rows(lines))]

    def _names(self, lines: Spans, row: int) -> Header:
        start, end = lines.starts[row], lines.ends[row]
        cuts = self.delimiters_in(lines.excerpt)
        cuts = cuts[(start <= cuts) & (cuts < end)]
        fields = Spans(lines.excerpt, np.append(start, cuts + 1), np.append(cuts, end))
        return tuple(name.strip() for name in self.values_of(fields).to_pylist())

    def check_header(
        self, split: Split, file: int, header: Header, columns: frozenset[str] | None
    ) -> None:
        if self.has_header and header and (problem := self._header_problem(header, columns)):
            lines = self._filled_lines(next(self._opening(split, file)))
            lines = lines[~lines.not_text()]
            problem = self._title_problem(lines, columns or frozenset()) or problem
            raise RecordError(file, int(lines.offsets[0]) if len(lines) else 0, problem)

    def read(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        # Under hold-out `records` reads every column, and so cannot check for the task's own.
        if self.has_header and columns and self.columns_to_read(split, columns) is None:
            header = piece.detail or self.take_header(self._opening(split, piece.file))[0]
            self.check_header(split, piece.file, header, columns)
        return super().read(split, piece, columns, ledger)

    def _opening(self, split: Split, file: int) -> Iterator[Excerpt]:
        return self.body(self.excerpts(self.content(split.files[file], 0), file))

    def _header_problem(self, header: Header, columns: frozenset[str] | None) -> str | None:
        if repeated := first_repeated(header):
            return f"the header names {repeated!r} twice.\nRename one, or set `columns`."
        if columns and shares_a_name(header, columns):
            return None
        if len(header) == 1 and (hint := delimiter_hint(header[0], self.delimiter)):
            return f"the header is a single column.{hint}"
        if columns and shares_a_name((name.strip('"') for name in header), columns):
            return (
                "the header's names are in quotes, which are ordinary characters in TSV.\n"
                'Use `type: csv` with `delimiter: "\\t"`.'
            )
        return no_wanted_column(header, columns) if columns else None

    def _title_problem(self, lines: Spans, columns: frozenset[str]) -> str | None:
        for row in range(min(len(lines), _MOST_TITLE_LINES)):
            if shares_a_name(self._names(lines, row), columns):
                above = self.skip_header_lines + lines.excerpt.data.count(
                    b"\n", 0, lines.starts[row]
                )
                remedy = f"Set `skip_header_lines: {above}`."
                return f"a title stands above the header.\n{remedy}" if row else None
        return None

    def parse(
        self, lines: Spans, header: Header, columns: frozenset[str] | None, ledger: Ledger
    ) -> Batch:
        lines = self._without_filler(lines, header, ledger)
        cuts = self.delimiters_in(lines.excerpt)
        first_cuts = np.searchsorted(cuts, lines.starts)
        counts = np.searchsorted(cuts, lines.ends) - first_cuts + 1
        fits = counts == len(header)
        for row in np.flatnonzero(~fits):
            line = lines[row : row + 1]
            problem = self.wrong_count(header, counts[row], line)
            reason = "wrong number of columns"
            ledger.reject(line.excerpt.file, line.offsets[0], reason, problem, "Fix the line")
        lines, first_cuts = lines[fits], first_cuts[fits]

        # If a wanted column is missing, all are kept, so that the error can suggest the nearest.
        wanted = set(map(plain_name, columns or ()))
        gives_all = columns is None or not wanted.issubset(map(plain_name, header))
        values = {}
        for index, name in enumerate(header):
            if name and (gives_all or plain_name(name) in wanted):
                starts = cuts[first_cuts + index - 1] + 1 if index else lines.starts
                ends = cuts[first_cuts + index] if index < len(header) - 1 else lines.ends
                values[name] = self.values_of(Spans(lines.excerpt, starts, ends))
        return Batch.at(lines.excerpt.file, lines.offsets, values)

    def _without_filler(self, lines: Spans, header: Header, ledger: Ledger) -> Spans:
        empty = self.empty_rows(lines)
        ledger.drop("empty row", empty.sum())
        lines = lines[~empty]
        if len(header) == 1 or not (self.has_header or isinstance(header, _AlsoInTheFile)):
            return lines
        # Files that were joined with `cat` keep their headers.
        names = [f' *"?{name_pattern(name)}"? *' for name in header]
        starts = "".join(name[:1].lower() + name[:1].upper() for name in header)
        first, between = f' "{self.delimiter}{starts}', re.escape(self.delimiter)
        any_name = f"(?:{'|'.join(names)})"
        all_names = lines.match(f"{any_name}(?:{between}{any_name})+", first)
        repeats = all_names.copy()
        repeats[all_names] = lines[all_names].match(between.join(names), first)
        self._refuse_reordered(lines[all_names & ~repeats], header)
        ledger.drop("repeated header" if self.has_header else "header", repeats.sum())
        return lines[~repeats]

    def _refuse_reordered(self, lines: Spans, header: Header) -> None:
        """Fails even under `on_bad_record: skip`, since every later record would be misread."""
        expected = sorted(map(plain_name, header))
        for offset, text in zip(lines.offsets.tolist(), lines.text().to_pylist(), strict=True):
            names = text.replace('"', "").split(self.delimiter)
            if sorted(map(plain_name, names)) == expected:
                raise RecordError(lines.excerpt.file, offset, _JOINED_IN_OTHER_ORDER)

    def with_aliases(self, batch: Batch, columns: frozenset[str] | None) -> Batch:
        return with_spellings(batch, columns) if self.has_header else batch

    def wrong_count(self, header: Header, found: int, line: Spans) -> str:
        kind = DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))
        names = f"({', '.join(header)})" if self.columns else "as in the header"
        problem = f"expected {len(header)} {kind}-separated columns {names}, found {found}"
        if self.has_header and len(header) == 1:
            return f"{problem}. If a title stands above the header, set `skip_header_lines`."
        if found == 1 and (
            hint := delimiter_hint(line.text()[0].as_py(), self.delimiter, len(header))
        ):
            return f"{problem}.{hint}"
        if found == len(header) + 1 and line.to_bytes()[0].endswith(self.delimiter.encode()):
            return f"{problem}. If every line ends with a {kind}, name that empty column too."
        if found == 1 and line.offsets[0] == 0:
            return f"{problem}. If this line is a title, set `skip_header_lines`."
        return problem
