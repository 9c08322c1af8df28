"""Accounts for every record that is dropped or multiplied between a source and its shards."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqmill.columns.batch import ABSENT, Batch, Column, python_values
from seqmill.columns.casting import convert, kind_of
from seqmill.errors import RecordError
from seqmill.hashing import mix

BAD_RECORDS_KEPT = 10
BLANK_REASONS = ("blank line", "empty row", "empty file")  # for what is no record at all

_SKIP_REMEDY = "or set `on_bad_record: skip` on the source to count such records and go on."


class BadRecord(NamedTuple):
    file: int
    offset: int
    problem: str


@dataclasses.dataclass
class Ledger:
    """Sources and steps lose no record except through one of these methods."""

    skip_bad: bool = False
    read: int = 0  # kept by the build, from what the source yields and drops
    added: int = 0
    dropped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    bad: int = 0
    first_bad: list[BadRecord] = dataclasses.field(default_factory=list)

    @property
    def net_loss(self) -> int:
        return self.dropped.total() - self.added

    def drop(self, reason: str, count: int) -> None:
        """Counts records that are left out on purpose, such as blank lines."""
        if count:
            self.dropped[reason] += int(count)

    def reject(
        self, file: int, offset: int, reason: str, problem: str, remedy: str = "Fix the record"
    ) -> None:
        """Reports a bad record: raises, unless the source skips them. Never quote its content."""
        if not self.skip_bad:
            raise RecordError(int(file), int(offset), f"{problem}\n{remedy}, {_SKIP_REMEDY}")
        self.drop(reason, 1)
        self.bad += 1
        if len(self.first_bad) < BAD_RECORDS_KEPT:
            self.first_bad.append(BadRecord(int(file), int(offset), problem))

    def reject_rows(
        self,
        batch: Batch,
        problems: Mapping[int, str],
        reason: str,
        remedy: str = "Fix the record",
    ) -> Batch:
        """The batch without the bad rows, each of which is given with its problem."""
        if not problems:
            return batch
        rejected = set()
        for row, problem in sorted(problems.items()):
            if (place := (batch.files[row], batch.offsets[row])) in rejected:
                self.drop(reason, 1)  # another example of the same record
            else:
                self.reject(*place, reason, problem, remedy)
                rejected.add(place)
        return batch.take(np.delete(np.arange(len(batch)), list(problems)))

    def keep(self, batch: Batch, mask: np.ndarray | pa.Array, reason: str) -> Batch:
        """The rows of the mask; the others are counted as dropped."""
        rows = np.flatnonzero(np.asarray(mask))
        self.drop(reason, len(batch) - len(rows))
        return batch if len(rows) == len(batch) else batch.take(rows)

    def expand(
        self, batch: Batch, parents: np.ndarray, columns: Mapping[str, Column], reason: str
    ) -> Batch:
        """New examples, the i-th made from row `parents[i]`, which must not decrease.

        Rows from which nothing was made are counted as dropped.
        """
        siblings_before = np.arange(len(parents)) - np.searchsorted(parents, parents)
        fruitful = int(np.count_nonzero(siblings_before == 0))
        self.drop(reason, len(batch) - fruitful)
        self.added += len(parents) - fruitful
        identities = mix(batch.identities[parents], siblings_before)
        places = batch.files[parents], batch.offsets[parents], identities
        return Batch(columns, *places, batch.has_header_names)

    def require(
        self, batch: Batch, types: Mapping[str, pa.DataType], *, nullable: bool = False
    ) -> Batch:
        """The batch with these columns as Arrow arrays of these types. Other rows are bad."""
        for name, target in types.items():
            original = batch.column(name)
            array, misfits = convert(original, target)
            if array.null_count and not nullable:
                misfits = np.asarray(array.is_null())
            problems = {}
            if misfits.any():
                values = python_values(original)
                hint = batch.hint_for(name)
                problems = {
                    row: f"field {name!r} {_misfit(values[row], target)}{hint}"
                    for row in np.flatnonzero(misfits).tolist()
                }
            converted = batch.with_columns({**batch.columns, name: array})
            batch = self.reject_rows(converted, problems, f"bad field {name}")
        return batch


def _misfit(value: object, target: pa.DataType) -> str:
    if value is ABSENT or value is None:
        return "is missing" if value is ABSENT else "is null"
    kind = kind_of(target)
    if kind == "text" and isinstance(value, str | bytes):
        return "is not valid UTF-8 text"
    wanted = kind if kind == "text" else str(target).replace("large_", "").replace("item: ", "")
    if isinstance(value, str):
        return f"is text that cannot be read as {wanted}" if value.strip() else "is empty"
    return f"has a value of type {type(value).__name__} that cannot be read as {wanted}"
