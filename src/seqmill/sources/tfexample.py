"""TFRecord files of tf.Example records."""

import difflib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pydantic

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import names_to_suggest
from seqmill.errors import DataError, suggest
from seqmill.options import options
from seqmill.sources.base import Piece, Split
from seqmill.sources.example_features import Described
from seqmill.sources.files import FileDataSource
from seqmill.sources.record_files import WHOLE_FILE, RecordFiles
from seqmill.sources.stated_counts import StatedCounts, check_stated_count, check_stated_splits
from seqmill.sources.wire import ParsedExamples

_NOT_EMPTY: Any = pydantic.Field(min_length=1)


@options
class TFExampleDataSource(RecordFiles, FileDataSource):
    """Each key of `feature_description` is a column. A record's place is its byte offset."""

    feature_description: dict[str, Described] = _NOT_EMPTY
    num_input_examples: StatedCounts = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_stated_splits(self, self.num_input_examples)

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        for position, size in enumerate(map(self.content_size, split.files)):
            yield Piece(position, 0, WHOLE_FILE, size, needs_scan=size > piece_bytes)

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
            batch = Batch.at(piece.file, frames.offsets, values)
            batch = ledger.reject_rows(batch, problems | examples.problems(), "bad tf.Example")
            types = {key: described[key].field.arrow_type for key in keys}
            yield ledger.require(batch, types, nullable=True)

    def check_total(self, split: Split, records: int) -> None:
        check_stated_count(self.num_input_examples, split, records)
        # Looks for each key until it has been seen, which is usually in the first batch.
        unseen, seen = self.feature_description.keys() - split.optional, set[str]()
        pieces = (Piece(position, 0, WHOLE_FILE, 0) for position in range(len(split.files)))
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
