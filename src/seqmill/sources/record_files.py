"""What the sources share whose files are TFRecords: reading, dividing and locating records."""

import contextlib
from collections.abc import Iterator

import numpy as np

from seqmill.columns.batch import BATCH_BYTES
from seqmill.errors import DataError
from seqmill.options import options
from seqmill.records.encoding import HEADER_BYTES
from seqmill.sources import streams
from seqmill.sources.base import Piece, Split
from seqmill.sources.excerpts import gather
from seqmill.sources.file_options import CompressedFiles
from seqmill.sources.matching import shown
from seqmill.sources.tfrecords import Frames, framed_size, only_records, whole_frames
from seqmill.storage import File

WHOLE_FILE = -1  # as a piece's `stop`

_BY_FIRST_BYTE: dict[bytes, streams.Compression] = {b"\x1f": "gzip", b"\x78": "zlib"}


@options
class RecordFiles(CompressedFiles):
    """A piece is a range of bytes, or a whole file whose `detail` may be a range of its records."""

    def content(self, file: File, likely_stop: int | None = None) -> Iterator[bytes]:
        if compression := self._unnamed_compression(file):
            return streams.decompress(streams.read_chunks(file), compression, shown(file))
        return super().content(file, likely_stop)

    def _unnamed_compression(self, file: File) -> streams.Compression | None:
        """TensorFlow compresses without a suffix. A plain file starts with a valid checksum."""
        header = streams.read_range(file, 0, min(HEADER_BYTES, file.size))
        is_open = self.compression == "auto" and framed_size(header) is None
        return _BY_FIRST_BYTE.get(header[:1]) if is_open else None

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        file = split.files[piece.file]
        is_plain = self.is_plain(file) and not self._unnamed_compression(file)
        chunks = streams.at_most(-(-piece_bytes // 4), self.content(file))
        frames = self._frames_in(chunks, piece)
        for excerpt in gather((each.excerpt for each in frames), piece_bytes):
            data = None if is_plain else excerpt.data
            yield Piece(piece.file, excerpt.offset, excerpt.end, len(excerpt.data), data=data)

    def _frames(self, split: Split, piece: Piece) -> Iterator[Frames]:
        file = split.files[piece.file]
        if piece.stop == WHOLE_FILE:
            chunks = self.content(file)
        else:
            data = piece.data or streams.read_range(file, piece.start, piece.stop)
            chunks = streams.at_most(BATCH_BYTES, [data])
        return self._frames_in(chunks, piece)

    def _frames_in(self, chunks: Iterator[bytes], piece: Piece) -> Iterator[Frames]:
        frames = whole_frames(chunks, piece.file, piece.start, self.max_record_bytes)
        return frames if piece.detail is None else only_records(frames, piece.detail)

    def locate(self, split: Split, file: int, offset: int) -> str:
        number = 1
        with contextlib.suppress(DataError):  # reading stops at the very damage being located
            for frames in self._frames(split, Piece(file, 0, WHOLE_FILE, 0)):
                number += int(np.count_nonzero(frames.offsets < offset))
                if frames.excerpt.end >= offset:
                    break
        return f"{shown(split.files[file])} record {number}"
