"""TFRecord files of tf.Example records."""

import contextlib
import difflib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pydantic

from seqmill.columns.batch import BATCH_BYTES, Batch
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import names_to_suggest
from seqmill.errors import DataError, suggest
from seqmill.options import options
from seqmill.records.encoding import HEADER_BYTES
from seqmill.sources import streams
from seqmill.sources.base import Piece, Split
from seqmill.sources.example_features import Described
from seqmill.sources.excerpts import gather
from seqmill.sources.file_options import CompressedFiles
from seqmill.sources.files import FileDataSource
from seqmill.sources.matching import shown
from seqmill.sources.stated_counts import StatedCounts, check_stated_count, check_stated_splits
from seqmill.sources.tfrecords import Frames, framed_size, whole_frames
from seqmill.sources.wire import ParsedExamples
from seqmill.storage import File

_BY_FIRST_BYTE: dict[bytes, streams.Compression] = {b"\x1f": "gzip", b"\x78": "zlib"}
_WHOLE_FILE = -1
_NOT_EMPTY: Any = pydantic.Field(min_length=1)


@options
class TFExampleDataSource(CompressedFiles, FileDataSource):
    """Each key of `feature_description` is a column. A record's place is its byte offset."""

    feature_description: dict[str, Described] = _NOT_EMPTY
    num_input_examples: StatedCounts = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_stated_splits(self, self.num_input_examples)

    def content(self, file: File, likely_stop: int | None = None) -> Iterator[bytes]:
        if compression := self._unnamed_compression(file):
            return streams.decompress(streams.read_chunks(file), compression, shown(file))
        return super().content(file, likely_stop)

    def _unnamed_compression(self, file: File) -> streams.Compression | None:
        """TensorFlow compresses without a suffix. A plain file starts with a valid checksum."""
        header = streams.read_range(file, 0, min(HEADER_BYTES, file.size))
        is_open = self.compression == "auto" and framed_size(header) is None
        return _BY_FIRST_BYTE.get(header[:1]) if is_open else None

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        for position, size in enumerate(map(self.content_size, split.files)):
            yield Piece(position, 0, _WHOLE_FILE, size, needs_scan=size > piece_bytes)

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        file = split.files[piece.file]
        is_plain = self.is_plain(file) and not self._unnamed_compression(file)
        chunks = streams.at_most(-(-piece_bytes // 4), self.content(file))
        frames = whole_frames(chunks, piece.file, 0, self.max_record_bytes)
        for excerpt in gather((each.excerpt for each in frames), piece_bytes):
            data = None if is_plain else excerpt.data
            yield Piece(piece.file, excerpt.offset, excerpt.end, len(excerpt.data), data=data)

    def _frames(self, split: Split, piece: Piece) -> Iterator[Frames]:
        file = split.files[piece.file]
        if piece.stop == _WHOLE_FILE:
            chunks = self.content(file)
        else:
            data = piece.data or streams.read_range(file, piece.start, piece.stop)
            chunks = streams.at_most(BATCH_BYTES, [data])
        return whole_frames(chunks, piece.file, piece.start, self.max_record_bytes)

    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        described = self.feature_description
        keys = [key for key in described if columns is None or key in columns]
        for frames in self._frames(split, piece):
            examples = ParsedExamples(frames.payloads())
            values = names_to_suggest(described, columns, keys, len(frames.offsets))
            problems: dict[int, str] = {}
            for key in keys:
                column, misfits = described[key].read(examples, key)
                if column.null_count and key not in split.optional:
                    problem = f"key {key!r} is missing and has no default."
                    if near := difflib.get_close_matches(key, set(examples.keys) - {*described}, 1):
                        problem += f" Did you mean {near[0]!r}?"
                    misfits = (
                        dict.fromkeys(np.flatnonzero(column.is_null()).tolist(), problem) | misfits
                    )
                values[key], problems = column, misfits | problems
            for row in np.flatnonzero(examples.broken).tolist():
                problems[row] = "it is not a tf.Example."
            batch = Batch.at(piece.file, frames.offsets, values)
            batch = ledger.reject_rows(batch, problems, "bad tf.Example")
            types = {key: described[key].field.arrow_type for key in keys}
            yield ledger.require(batch, types, nullable=True)

    def check_total(self, split: Split, records: int) -> None:
        check_stated_count(self.num_input_examples, split, records)
        # Looks for each key until it has been seen, which is usually in the first batch.
        unseen, seen = self.feature_description.keys() - split.optional, set[str]()
        pieces = (Piece(position, 0, _WHOLE_FILE, 0) for position in range(len(split.files)))
        for frames in itertools.chain.from_iterable(self._frames(split, each) for each in pieces):
            seen.update(ParsedExamples(frames.payloads()).keys)
            if unseen <= seen:
                return
        for key in sorted(unseen - seen) if records else ():
            raise DataError(
                f"no record has the key {key!r}. {suggest(key, seen)}\n"
                "Correct `feature_description`, or mark the feature `required: false`. A feature "
                "that a Python function makes must then have the key's name."
            )

    def locate(self, split: Split, file: int, offset: int) -> str:
        number = 1
        with contextlib.suppress(DataError):  # reading stops at the very damage being located
            for frames in self._frames(split, Piece(file, 0, _WHOLE_FILE, 0)):
                number += int(np.count_nonzero(frames.offsets < offset))
                if frames.excerpt.end >= offset:
                    break
        return f"{shown(split.files[file])} record {number}"
