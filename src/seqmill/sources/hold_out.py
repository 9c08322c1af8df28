"""Divides the records of one split among several, by their content."""

import abc
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pydantic
import xxhash

from seqmill.columns.batch import ABSENT, Batch, Column, python_values
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.errors import SpecError
from seqmill.hashing import Hashes, mix
from seqmill.options import OneOrMore, options
from seqmill.sources.base import DataSource, Piece, Split
from seqmill.sources.partitions import with_partitions

Share = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]


@options
class DivisibleDataSource(DataSource):
    """A source that takes `hold_out`. Subclasses give `given_splits` and `records`."""

    # Columns that only say where a record came from, and so do not decide its split.
    provenance_columns: ClassVar[frozenset[str]] = frozenset()
    reads_files: ClassVar[bool] = True  # whether the `file` of a record's place is a real one

    _: dataclasses.KW_ONLY
    hold_out: dict[str, Share] = dataclasses.field(default_factory=dict)
    hold_out_by: OneOrMore[str] = ()  # the columns that decide; by default, all

    def __post_init__(self) -> None:
        if not self.given_splits:
            raise SpecError("the source has no splits. Name at least one, such as `train`.")
        if self.hold_out_by and not self.hold_out:
            raise SpecError("`hold_out_by` needs `hold_out`, such as {train: 9, validation: 1}.")
        if len(self.hold_out) == 1:
            raise SpecError("`hold_out` needs every share, such as {train: 9, validation: 1}.")
        if self.hold_out and len(self._divided) != 1:
            raise SpecError(
                f"`hold_out` divides one split, so exactly one of {', '.join(self.hold_out)} "
                "must be among the source's splits."
            )

    @property
    @abc.abstractmethod
    def given_splits(self) -> tuple[str, ...]:
        """The splits as they are before hold-out."""

    @abc.abstractmethod
    def records(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        """As `read`, but with only the columns that hold-out hashes: no aliases or partitions."""

    def _completed(self, split: Split, batch: Batch, columns: frozenset[str] | None) -> Batch:
        if self.reads_files:
            batch = with_partitions(batch, split.files)
        return self.with_aliases(batch, columns)

    def with_aliases(self, batch: Batch, columns: frozenset[str] | None) -> Batch:
        """Adds the other names that a task may use for the batch's columns."""
        return batch

    @property
    def splits(self) -> tuple[str, ...]:
        divided = self._divided if self.hold_out else ()
        return (*self.hold_out, *(name for name in self.given_splits if name not in divided))

    def origin(self, split: str) -> str:
        """The given split that holds the records of `split`."""
        return self._divided[0] if split in self.hold_out else split

    def share(self, split: str) -> float:
        return self.hold_out[split] / sum(self.hold_out.values()) if split in self.hold_out else 1

    @functools.cached_property
    def _divided(self) -> tuple[str, ...]:
        given = self.given_splits
        return given if len(given) == 1 else tuple(name for name in given if name in self.hold_out)

    def columns_to_read(self, split: Split, wanted: frozenset[str] | None) -> frozenset[str] | None:
        if split.name not in self.hold_out:
            return wanted
        return wanted.union(self.hold_out_by) if self.hold_out_by and wanted is not None else None

    def read(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        is_divided = split.name in self.hold_out
        if is_divided and split.name != max(sorted(self.hold_out), key=self.share):
            # Blank and bad records belong to no split. Only the largest split counts them.
            ledger = Ledger(skip_bad=ledger.skip_bad)
        for batch in self.records(split, piece, self.columns_to_read(split, columns), ledger):
            if is_divided:
                batch = self._belonging_to(split, batch, ledger)
            if len(batch):
                yield self._completed(split, batch, columns)

    def _belonging_to(self, split: Split, batch: Batch, ledger: Ledger) -> Batch:
        by = frozenset(self.hold_out_by)
        deciding = with_paths(self._completed(split, batch, by), by) if by else batch
        problems = {
            row: f"field {name!r} of `hold_out_by` is missing or null{deciding.hint_for(name)}"
            for name in self.hold_out_by
            for row, value in enumerate(python_values(deciding.column(name)))
            if value is None or value is ABSENT
        }
        # A sum ignores the order of the fields, so both directions of a pair get one hash.
        hashes = np.zeros(len(batch), np.uint64)
        for name in self.hold_out_by or batch.columns.keys() - self.provenance_columns:
            hashes += _hash_column(deciding.column(name))
        hashes = np.delete(hashes, list(problems))
        batch = ledger.reject_rows(batch, problems, "no field to hold out by")

        names = sorted(self.hold_out)  # the order in which a spec lists them must not matter
        bounds = np.cumsum([self.share(name) for name in names])[:-1]
        sides = np.searchsorted(bounds, mix(hashes, 0) / 2.0**64, side="right")
        return batch.take(np.flatnonzero(sides == names.index(split.name)))


def _hash_column(column: Column) -> Hashes:
    if not isinstance(column, list) and column.type == TEXT:
        column = column.view(pa.large_binary())  # the same hashes, without decoding
    return np.fromiter(map(_hash_value, python_values(column)), np.uint64, len(column))


def _hash_value(value: Any) -> int:
    """A hash that ignores the names of fields and the file format. Empty values give 0."""
    if isinstance(value, bytes):
        return xxhash.xxh3_64_intdigest(value) if value else 0
    if value is None or value is ABSENT or (isinstance(value, float) and math.isnan(value)):
        return 0
    if isinstance(value, np.ndarray | np.generic):
        return _hash_value(value.tolist())
    if isinstance(value, Mapping):
        return sum(map(_hash_value, value.values())) % 2**64
    if isinstance(value, list | tuple):
        return sum(map(_hash_value, value)) % 2**64
    return _hash_value(str(value).encode(errors="surrogatepass"))
