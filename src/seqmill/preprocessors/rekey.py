"""Gives columns new names."""

from collections.abc import Collection
from typing import Annotated

import numpy as np
import pydantic

from seqmill.columns.batch import ABSENT, Batch, Column
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.errors import unknown
from seqmill.options import OneOrMore, options
from seqmill.preprocessors.columns import ColumnStep, updated


@options
class Rekey(ColumnStep):
    """`Rekey({"targets": "text"})` copies `text` to `targets`. None gives empty text."""

    key_map: Annotated[dict[str, str | None], pydantic.Field(min_length=1)]
    optional: OneOrMore[str] = ()  # the new columns that may be missing or null

    def __post_init__(self) -> None:
        for name in set(self.optional) - self.key_map.keys():
            raise unknown("column in `optional`:", name, self.key_map)

    @property
    def reads(self) -> Collection[str]:
        return self.read_for(self.key_map)

    def read_for(self, wanted: Collection[str]) -> Collection[str]:
        return [old for new, old in self.key_map.items() if old and new in wanted]

    @property
    def writes(self) -> Collection[str]:
        return self.key_map

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        own, batch = batch.columns, with_paths(batch, self.reads)
        for new, old in self.key_map.items():
            if old and new not in self.optional:
                hint = batch.hint_for(old)
                problems = {
                    row: f"field {old!r} is {state}{hint}"
                    for row, state in _gaps(batch.column(old)).items()
                }
                batch = ledger.reject_rows(batch, problems, f"bad field {old}")
        copies = {
            new: batch.column(old) if old else [""] * len(batch)
            for new, old in self.key_map.items()
        }
        return updated(batch.with_columns({name: batch.columns[name] for name in own}), copies)


def _gaps(column: Column) -> dict[int, str]:
    if not isinstance(column, list):
        return dict.fromkeys(np.flatnonzero(column.is_null()).tolist(), "null")
    return {
        row: "null" if value is None else "missing"
        for row, value in enumerate(column)
        if value is None or value is ABSENT
    }
