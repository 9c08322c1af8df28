"""Text files that are one document each."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np
import pyarrow as pa

from seqmill import storage
from seqmill.columns.batch import BATCH_BYTES, Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.sources.base import Piece, Split, in_groups
from seqmill.sources.excerpts import too_long
from seqmill.sources.file_options import TextFiles
from seqmill.sources.files import FileDataSource
from seqmill.sources.lines import is_text
from seqmill.sources.matching import shown
from seqmill.sources.other_formats import OtherFormat

_OPENING_COST_BYTES = 1 << 10  # so that a million tiny files are not taken for one small piece
_STORE_REQUESTS_AT_ONCE = 16


@options
class WholeFileDataSource(TextFiles, FileDataSource):
    """Each file is a record with the columns `text` and `file_name`. A piece is several files."""

    provenance_columns: ClassVar[frozenset[str]] = frozenset({"file_name"})
    any_name_is_data: ClassVar[bool] = True

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        return self._pieces(split, range(len(split.files)), piece_bytes)

    def _pieces(self, split: Split, positions: range, most_bytes: int) -> Iterator[Piece]:
        def cost(position: int) -> int:
            return self.content_size(split.files[position]) + _OPENING_COST_BYTES

        for group in in_groups(positions, cost, most_bytes):
            yield Piece(group[0], group[0], group[-1] + 1, sum(map(cost, group)))

    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        with ThreadPoolExecutor(_STORE_REQUESTS_AT_ONCE) as pool:
            each = map if storage.is_local(split.files[piece.file].path) else pool.map
            for part in self._pieces(split, range(piece.start, piece.stop), BATCH_BYTES):
                positions = range(part.start, part.stop)
                contents = each(lambda position: self._document(split, position), positions)
                yield self._batch(split, dict(zip(positions, contents, strict=True)), ledger)

    def _document(self, split: Split, position: int) -> bytes | OtherFormat:
        content = bytearray()
        try:
            for chunk in self.content(split.files[position]):
                content += chunk
                if len(content) > self.max_record_bytes:
                    raise too_long(position, 0, self.max_record_bytes)
        except OtherFormat as error:
            return error  # here a file is one record, so it can be skipped like any bad one
        document = bytes(content).removeprefix(BOM_UTF8)
        if b"\r" not in document:
            return document
        return document.replace(b"\r\n" if b"\n" in document else b"\r", b"\n")

    def _batch(
        self, split: Split, documents: dict[int, bytes | OtherFormat], ledger: Ledger
    ) -> Batch:
        kept = []
        for position, document in documents.items():
            if isinstance(document, OtherFormat):
                ledger.reject(position, 0, "not text", f"it is {document.kind}.", document.remedy)
            elif not document or document.isspace():
                ledger.drop("empty file", 1)
            elif not is_text(document):
                self.reject_encoding(position, 0, ledger)
            else:
                kept.append(position)
        columns = {
            "text": pa.array([documents[each] for each in kept], pa.large_binary()).view(TEXT),
            "file_name": [os.path.basename(split.files[each].path) for each in kept],
        }
        files = np.array(kept, np.int64)
        return Batch.at(files, np.zeros_like(files), columns)

    def locate_all(self, split: Split, places: Sequence[tuple[int, int]]) -> list[str]:
        return [shown(split.files[file]) for file, _ in places]
