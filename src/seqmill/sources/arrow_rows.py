"""What the sources share whose files hold Arrow columns: Parquet, and Arrow's own formats."""

import abc
import contextlib
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa

from seqmill.columns.batch import BATCH_BYTES, Batch, Column
from seqmill.columns.casting import TEXT, kind_of
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import NestedFields, names_to_suggest
from seqmill.errors import DataError
from seqmill.options import options
from seqmill.sources.base import Piece, Split
from seqmill.sources.hold_out import DivisibleDataSource
from seqmill.sources.matching import shown
from seqmill.sources.other_formats import HEAD_BYTES, empty_download, refuse_other_formats
from seqmill.sources.streams import read_range
from seqmill.storage import File

# The number of the first row, the rows, and the names of all the file's columns.
Rows = tuple[int, pa.RecordBatch, Sequence[str]]


@options
class ArrowDataSource(NestedFields, DivisibleDataSource):
    """A record's place is its row. A piece that `scan` made carries its rows along."""

    # pandas saves the row numbers of a shuffled or filtered frame under these names.
    provenance_columns: ClassVar[frozenset[str]] = frozenset(
        f"__index_level_{n}__" for n in range(8)
    )

    @abc.abstractmethod
    def rows(
        self, split: Split, piece: Piece, keys: frozenset[str] | None, most_bytes: int
    ) -> Iterator[Rows]:
        """The wanted columns of a piece that `cut` made, in batches of about `most_bytes`."""

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        keys = self.top_level(self.columns_to_read(split, columns))
        for row, rows, names in self.rows(split, piece, keys, piece_bytes):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_batch(rows)
            data = sink.getvalue().to_pybytes()
            yield Piece(piece.file, row, row + len(rows), len(data), data=data, detail=names)

    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        keys = self.top_level(columns)
        if piece.data is None:
            parts = self.rows(split, piece, keys, BATCH_BYTES)
        else:
            parts = _scanned_rows(piece)
        for row, rows, names in parts:
            values: dict[str, Column] = dict(zip(rows.schema.names, rows.columns, strict=True))
            values = names_to_suggest(names, keys, values, len(rows)) | values
            batch = Batch.at(piece.file, np.arange(row, row + len(rows)), values)
            problems = dict.fromkeys(_invalid_rows(rows), "a string is not valid UTF-8.")
            yield ledger.reject_rows(batch, problems, "not text")

    def locate(self, split: Split, file: int, offset: int) -> str:
        return f"{shown(split.files[file])} row {offset + 1}"


def without_views(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Replaces `string_view` and its like by ordinary types, since `take` fails on them."""

    def plain(type_: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(type_):
            return pa.struct([field.with_type(plain(field.type)) for field in type_])
        if pa.types.is_map(type_):
            return pa.map_(plain(type_.key_type), plain(type_.item_type))
        if kind_of(type_) == "a list":
            return pa.large_list(plain(type_.value_type))
        return {pa.string_view(): TEXT, pa.binary_view(): pa.large_binary()}.get(type_, type_)

    if "_view" not in str(rows.schema.types):
        return rows
    return rows.cast(pa.schema(plain(pa.struct(rows.schema))))


def _scanned_rows(piece: Piece) -> Iterator[Rows]:
    rows = pa.ipc.open_stream(piece.data).read_next_batch()
    step = max(len(rows) * BATCH_BYTES // piece.size, 1)
    for start in range(0, len(rows), step):
        yield piece.start + start, rows.slice(start, step), piece.detail


def _invalid_rows(rows: pa.RecordBatch) -> list[int]:
    """The rows with a string that is not UTF-8, which Arrow's readers do not check."""
    try:
        rows.validate(full=True)
    except pa.ArrowInvalid:
        if len(rows) == 1:
            return [0]
        middle = len(rows) // 2
        return _invalid_rows(rows[:middle]) + [middle + row for row in _invalid_rows(rows[middle:])]
    return []


@contextlib.contextmanager
def explaining_damage(file: File, kind: str) -> Iterator[None]:
    """Turns Arrow's errors into one that says what is wrong with the file."""
    if not file.size:
        raise empty_download(shown(file), kind.split()[1])
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        # Arrow reports damage as a bare OSError too, but without a system's error number.
        if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
            raise
        refuse_other_formats(read_range(file, 0, min(HEAD_BYTES, file.size)), shown(file), kind)
        raise DataError(
            f"{shown(file)} is damaged, or is not {kind} ({str(error).strip()}).\n"
            "Fetch it again, or narrow the glob."
        ) from None
