"""Parquet files, divided by row group and read by column."""

import contextlib
from collections.abc import Iterator
from typing import Any

from seqmill import storage
from seqmill.options import options
from seqmill.ragged import offsets_of
from seqmill.sources.arrow_rows import ArrowDataSource, Rows, explaining_damage, without_views
from seqmill.sources.base import Piece, Split, in_groups
from seqmill.sources.files import FileDataSource
from seqmill.sources.streams import TYPICAL_COMPRESSION_RATIO
from seqmill.storage import File

_ALL_GROUPS = -1
_MOST_BATCH_ROWS = 4096  # a dictionary-encoded column is far larger than its stated size
_BUFFER_BYTES = 8 << 20


@options
class ParquetDataSource(ArrowDataSource, FileDataSource):
    """A piece is several row groups, or some rows of a group that `scan` had to divide."""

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

    def rows(
        self, split: Split, piece: Piece, keys: frozenset[str] | None, most_bytes: int
    ) -> Iterator[Rows]:
        with _opened(split.files[piece.file]) as parquet:
            groups, names = _groups(parquet), parquet.schema_arrow.names
            first_rows = offsets_of([group.num_rows for group in groups]).tolist()
            wanted = [name for name in names if keys is None or name in keys]
            stop = len(groups) if piece.stop == _ALL_GROUPS else piece.stop
            for number in range(piece.start, stop):
                row, group = first_rows[number], groups[number]
                fitting = max(group.num_rows * most_bytes // max(group.total_byte_size, 1), 1)
                batch_rows = fitting if piece.needs_scan else min(fitting, _MOST_BATCH_ROWS)
                for rows in parquet.iter_batches(batch_rows, [number], wanted, use_threads=False):
                    yield row, without_views(rows), names
                    row += len(rows)


def _groups(parquet: Any) -> list[Any]:
    return [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]


@contextlib.contextmanager
def _opened(file: File) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with storage.open_input(file.path) as stream, explaining_damage(file, "a Parquet file"):
        yield ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
