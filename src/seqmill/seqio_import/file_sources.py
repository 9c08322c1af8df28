"""seqio's text and tf.Example sources on seqmill's readers, which can cut a file anywhere."""

import dataclasses
import glob
import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from seqmill import storage
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import SpecError
from seqmill.options import Location, options
from seqmill.seqio_import import internals
from seqmill.seqio_import.steps import RECORD
from seqmill.sources import TFExampleDataSource
from seqmill.sources.base import Piece, Split
from seqmill.sources.excerpts import Excerpt
from seqmill.sources.files import FileDataSource
from seqmill.sources.line_source import Header, LineDataSource
from seqmill.sources.lines import Spans, positions_of
from seqmill.storage import File


def patterns_of(source: Any) -> dict[str, tuple[Location, ...]]:
    return {
        str(split): tuple(
            map(Location.of, [given] if isinstance(given, str | os.PathLike) else given)
        )
        for split, given in internals.patterns_by_split(source).items()
    }


def files_of(patterns: tuple[Location, ...], split: str) -> list[File]:
    """The files that seqio would read, in its order. One that is listed twice is read twice."""
    files = []
    for pattern in patterns:
        paths = sorted(set(tf.io.gfile.glob(pattern))) if glob.has_magic(pattern.written) else []
        found = [file for path in paths or [str(pattern)] if (file := storage.stat(path))]
        if not found:
            raise SpecError(f"split {split}: no file matches {pattern}. Correct the path.")
        files += found
    return files


@options
class _ListedAsInSeqio(FileDataSource):
    def list_files(self, split: str) -> list[File]:
        return files_of(self.split_to_filepattern[split], split)

    def notes(self) -> list[str]:
        return []


class _EveryLine(Spans):
    """Keeps blank lines, and lines that are not UTF-8, as TensorFlow does."""

    @classmethod
    def of_excerpt(cls, excerpt: Excerpt, limit: int) -> Self:
        lines = cls.of_lines(excerpt, limit)
        # TensorFlow keeps byte order marks.
        lines.starts[:] = np.append(0, positions_of("\n", excerpt.data[:-1]) + 1)
        if not excerpt.data.endswith(b"\n") and not excerpt.data[lines.starts[-1] :].strip(b"\r"):
            return lines[:-1]
        return lines

    def blank(self) -> np.ndarray:
        return np.zeros(len(self), bool)

    not_text = blank


@options
class SeqioLines(_ListedAsInSeqio, LineDataSource):
    """The lines that `tf.data.TextLineDataset` gives."""

    def lines_of(self, excerpt: Excerpt) -> Spans:
        return _EveryLine.of_excerpt(excerpt, self.max_record_bytes)

    def parse(
        self, lines: Spans, header: Header, columns: frozenset[str] | None, ledger: Ledger
    ) -> Batch:
        records = lines.text().view(pa.large_binary())
        if b"\r" in lines.excerpt.data:  # TensorFlow removes those inside a line too
            records = pc.replace_substring(records, "\r", "")
        return Batch.at(lines.excerpt.file, lines.offsets, {RECORD: records})


@options
class SeqioExamples(_ListedAsInSeqio, TFExampleDataSource):
    """The serialized records, which TensorFlow's own parser reads in the task's first step."""

    feature_description: dict[str, Any] = dataclasses.field(default_factory=dict)

    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        for frames in self._frames(split, piece):
            records = frames.payloads().text().view(pa.large_binary())
            yield Batch.at(piece.file, frames.offsets, {RECORD: records})

    def check_total(self, split: Split, records: int) -> None:
        """A key that has a default may be absent from a whole split, as labels often are."""
