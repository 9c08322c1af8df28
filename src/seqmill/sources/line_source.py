"""What the sources with a record on each line share: cutting, checking and locating."""

import abc
import dataclasses
import itertools
from collections.abc import Iterator
from typing import ClassVar

import pydantic

from seqmill.columns.batch import BATCH_BYTES, Batch
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.sources.base import Piece, Split
from seqmill.sources.excerpts import Excerpt, gather, skip_lines
from seqmill.sources.file_options import TextFiles
from seqmill.sources.files import FileDataSource
from seqmill.sources.lines import Spans
from seqmill.storage import File

Header = tuple[str, ...]


@options
class LineDataSource(TextFiles, FileDataSource):
    """A piece is a whole file, or else a range of its text whose `detail` is the file's header.

    A record's place is its byte offset, and it belongs to the piece in which it starts.
    """

    every_line_starts_a_record: ClassVar[bool] = True

    _: dataclasses.KW_ONLY
    skip_header_lines: pydantic.NonNegativeInt = 0

    @abc.abstractmethod
    def parse(
        self, lines: Spans, header: Header, columns: frozenset[str] | None, ledger: Ledger
    ) -> Batch:
        """The records of these lines, which are text and not blank."""

    @property
    def has_header(self) -> bool:
        return False

    def take_header(self, excerpts: Iterator[Excerpt]) -> tuple[Header, Iterator[Excerpt]]:
        """The names of the file's columns, and the text that follows them."""
        return (), excerpts

    def check_header(
        self, split: Split, file: int, header: Header, columns: frozenset[str] | None
    ) -> None:
        """Raises DataError if the header shows that the file is being misread."""

    def whole_records(self, excerpts: Iterator[Excerpt]) -> Iterator[Excerpt]:
        return excerpts

    def lines_of(self, excerpt: Excerpt) -> Spans:
        return Spans.of_lines(excerpt, self.max_record_bytes)

    def body(self, excerpts: Iterator[Excerpt]) -> Iterator[Excerpt]:
        """What follows `skip_header_lines` in a file. That includes a table's own header."""
        return self.whole_records(skip_lines(excerpts, self.skip_header_lines))

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        for position, file in enumerate(split.files):
            size = self.content_size(file)
            if size > piece_bytes and self.is_plain(file) and self.every_line_starts_a_record:
                yield from self._cut_by_size(file, position, piece_bytes)
            else:
                yield Piece(position, 0, file.size, size, needs_scan=size > piece_bytes)

    def _cut_by_size(self, file: File, position: int, piece_bytes: int) -> Iterator[Piece]:
        excerpts = self.excerpts(self.content(file, 0), position)
        header, excerpts = self.take_header(self.body(excerpts))
        first = 0
        if self.has_header or self.skip_header_lines:
            first = next((excerpt.offset for excerpt in excerpts), file.size)
        size = file.size - first
        count = max(-(-size // piece_bytes), 1)
        bounds = (first + size * index // count for index in range(count + 1))
        for start, stop in itertools.pairwise(bounds):
            yield Piece(position, start, stop, stop - start, detail=header)

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        file = split.files[piece.file]
        excerpts = self.excerpts_to_scan(split, piece.file, piece_bytes)
        header, excerpts = self.take_header(self.body(excerpts))
        for excerpt in gather(excerpts, piece_bytes):
            data = None if self.is_plain(file) else excerpt.data
            yield Piece(
                piece.file, excerpt.offset, excerpt.end, len(excerpt.data), False, data, header
            )

    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        if piece.detail is None:
            excerpts = self.excerpts(self.content(split.files[piece.file]), piece.file)
            header, excerpts = self.take_header(self.body(excerpts))
        else:
            excerpts = self.excerpts_between(split, piece.file, piece.start, piece.stop, piece.data)
            header, excerpts = piece.detail, self.whole_records(excerpts)
        self.check_header(split, piece.file, header, columns)
        for excerpt in gather(excerpts, BATCH_BYTES):
            lines = self.lines_of(excerpt)
            blank, not_text = lines.blank(), lines.not_text()
            ledger.drop("blank line", blank.sum())
            for offset in lines.offsets[not_text]:
                self.reject_encoding(piece.file, offset, ledger)
            yield self.parse(lines[~(blank | not_text)], header, columns, ledger)
