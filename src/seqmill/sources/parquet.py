"""Parquet files, divided by row group and read by column."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from seqmill import storage
from seqmill.columns.batch import BATCH_BYTES, Batch, Column
from seqmill.columns.casting import TEXT, kind_of
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import NestedFields, names_to_suggest
from seqmill.errors import DataError
from seqmill.options import options
from seqmill.ragged import offsets_of
from seqmill.sources.base import Piece, Split, in_groups
from seqmill.sources.files import FileDataSource
from seqmill.sources.matching import shown
from seqmill.sources.other_formats import HEAD_BYTES, empty_download, refuse_other_formats
from seqmill.sources.streams import TYPICAL_COMPRESSION_RATIO
from seqmill.storage import File

_ALL_GROUPS = -1
_MOST_BATCH_ROWS = 4096  # a dictionary-encoded column is far larger than its stated size
_BUFFER_BYTES = 8 << 20


@options
class ParquetDataSource(NestedFields, FileDataSource):
    """A piece is several row groups, or some rows of a group that `scan` had to divide."""

    # pandas saves the row numbers of a shuffled or filtered frame under these names.
    provenance_columns: ClassVar[frozenset[str]] = frozenset(
        f"__index_level_{n}__" for n in range(8)
    )

    def content_size(self, file: File) -> int:
        return file.size * TYPICAL_COMPRESSION_RATIO

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        for position, file in enumerate(split.files):
            if self.content_size(file) <= piece_bytes:
                yield Piece(position, 0, _ALL_GROUPS, self.content_size(file))
                continue
            with _opened(file) as parquet:
                sizes = [group.total_byte_size for group in _groups(parquet)]
            for groups in in_groups(range(len(sizes)), sizes.__getitem__, piece_bytes):
                start, stop = groups[0], groups[-1] + 1
                total = sum(sizes[start:stop])
                yield Piece(position, start, stop, total, needs_scan=total > 2 * piece_bytes)

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        keys = self.top_level(self.columns_to_read(split, columns))
        for row, rows, names in _rows(split.files[piece.file], piece, keys, piece_bytes, None):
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
            parts = _rows(split.files[piece.file], piece, keys, BATCH_BYTES, _MOST_BATCH_ROWS)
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


# The number of the first row, the rows, and the names of all the file's columns.
_Rows = tuple[int, pa.RecordBatch, Sequence[str]]


def _rows(
    file: File, piece: Piece, keys: frozenset[str] | None, most_bytes: int, most_rows: int | None
) -> Iterator[_Rows]:
    with _opened(file) as parquet:
        groups, names = _groups(parquet), parquet.schema_arrow.names
        first_rows = offsets_of([group.num_rows for group in groups]).tolist()
        wanted = [name for name in names if keys is None or name in keys]
        for number in range(piece.start, len(groups) if piece.stop == _ALL_GROUPS else piece.stop):
            row, group = first_rows[number], groups[number]
            fitting = group.num_rows * most_bytes // max(group.total_byte_size, 1)
            batch_rows = max(min(fitting, most_rows or fitting), 1)
            for rows in parquet.iter_batches(batch_rows, [number], wanted, use_threads=False):
                yield row, _without_views(rows), names
                row += len(rows)


def _without_views(rows: pa.RecordBatch) -> pa.RecordBatch:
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


def _scanned_rows(piece: Piece) -> Iterator[_Rows]:
    rows = pa.ipc.open_stream(piece.data).read_next_batch()
    step = max(len(rows) * BATCH_BYTES // piece.size, 1)
    for start in range(0, len(rows), step):
        yield piece.start + start, rows.slice(start, step), piece.detail


def _invalid_rows(rows: pa.RecordBatch) -> list[int]:
    """The rows with a string that is not UTF-8, which Parquet's reader does not check."""
    try:
        rows.validate(full=True)
    except pa.ArrowInvalid:
        if len(rows) == 1:
            return [0]
        middle = len(rows) // 2
        return _invalid_rows(rows[:middle]) + [middle + row for row in _invalid_rows(rows[middle:])]
    return []


def _groups(parquet: Any) -> list[Any]:
    return [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]


@contextlib.contextmanager
def _opened(file: File) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    if not file.size:
        raise empty_download(shown(file), "Parquet")
    with storage.open_input(file.path) as stream:
        try:
            yield ParquetFile(
                stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            # Arrow reports damage as a bare OSError too, but without a system's error number.
            if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
                raise
            stream.seek(0)
            refuse_other_formats(stream.read(HEAD_BYTES), shown(file), "a Parquet file")
            raise DataError(
                f"{shown(file)} is damaged, or is not a Parquet file ({str(error).strip()}).\n"
                "Fetch it again, or narrow the glob."
            ) from None
