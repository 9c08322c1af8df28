"""What the built-in steps share: reading columns as types, and writing new ones."""

import abc
import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from seqmill.columns.batch import Batch, Column, python_values
from seqmill.columns.casting import TEXT, kind_of
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths, written_inside
from seqmill.columns.spellings import other_spellings
from seqmill.options import OneOrMore, options
from seqmill.preprocessors.base import Preprocessor

Arrays = Mapping[str, pa.Array]

_NUMBERS = (int, float, np.number, np.bool_)


class ColumnStep(Preprocessor):
    """A step that reads some columns, writes some, and keeps all the others."""

    @property
    @abc.abstractmethod
    def reads(self) -> Collection[str]: ...

    @property
    def writes(self) -> Collection[str]:
        return ()

    def columns_needed(self, after: frozenset[str] | None) -> frozenset[str] | None:
        return None if after is None else after.difference(self.writes).union(self.reads)

    def columns_behind(self, after: frozenset[str] | None) -> frozenset[str] | None:
        return None if after is None else after.difference(self.writes).union(self.read_for(after))

    def read_for(self, wanted: Collection[str]) -> Collection[str]:
        """The columns that the step reads in order to give the wanted ones."""
        return self.reads


@options
class NamedColumnsStep(ColumnStep):
    """A step whose first option names the columns that it reads."""

    columns: Annotated[OneOrMore[str], pydantic.Field(min_length=1)]

    @property
    def reads(self) -> Collection[str]:
        return self.columns


def updated(batch: Batch, columns: Mapping[str, Column]) -> Batch:
    """Writes each column under all its spellings, or into the object that its path reaches."""
    for name, column in columns.items():
        others = (each for each in other_spellings(batch, name) if each not in columns)
        written = written_inside(batch, name, column) or dict.fromkeys([name, *others], column)
        batch = batch.with_columns({**batch.columns, **written})
    return batch


def read_as(batch: Batch, ledger: Ledger, types: Mapping[str, pa.DataType]) -> tuple[Batch, Arrays]:
    """The batch without its bad rows, and the named columns converted to their types.

    The batch keeps its own values, so that reading a number as text does not make it text.
    """
    found = with_paths(batch, types).columns
    spelt = {
        name: _numbers_as_text(found[name])
        for name in types
        if types[name] == TEXT and name in found
    }
    # Row numbers stand in for the identities, to show which rows the ledger kept.
    numbers = np.arange(len(batch), dtype=np.uint64)
    numbered = dataclasses.replace(batch, columns={**found, **spelt}, identities=numbers)
    good = ledger.require(numbered, types)
    arrays = {name: good.columns[name] for name in types}
    return batch if len(good) == len(batch) else batch.take(good.identities), arrays


def read_texts(batch: Batch, ledger: Ledger, names: Iterable[str]) -> tuple[Batch, Arrays]:
    return read_as(batch, ledger, dict.fromkeys(names, TEXT))


def _numbers_as_text(column: Column) -> Column:
    """Numbers and booleans as Python's `str` writes them. Arrow's own way differs."""
    if isinstance(column, list):
        if set(map(type, column)) == {str}:
            return column
    elif kind_of(column.type) not in ("a float", "a boolean"):
        return column
    return [_number(each) if isinstance(each, _NUMBERS) else each for each in python_values(column)]


def _number(value: object) -> str | None:
    return str(value) if value == value else None  # pandas writes NaN for a missing value


def reject_where(
    batch: Batch, ledger: Ledger, bad: np.ndarray | pa.Array, name: str, problem: str
) -> Batch:
    """The batch without the rows of a mask, whose field `name` has this problem."""
    problems = dict.fromkeys(np.flatnonzero(bad).tolist(), f"field {name!r} {problem}")
    return ledger.reject_rows(batch, problems, f"bad field {name}")


def joined(parts: Iterable[str | pa.Array], separator: str = "") -> pa.Array:
    """Each row's parts in one string. A `str` stands for itself in every row."""
    values = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*values, pa.scalar(separator, TEXT))


def expanded(
    batch: Batch, ledger: Ledger, parents: np.ndarray, made: Mapping[str, Column], reason: str
) -> Batch:
    """Like `Ledger.expand`, with each parent's other columns repeated for its children."""
    others = {name: column for name, column in batch.columns.items() if name not in made}
    if not np.array_equal(parents, np.arange(len(batch))):
        shared = {name: _shareable(column) for name, column in others.items()}
        others = dict(batch.with_columns(shared).take(parents).columns)
    return updated(ledger.expand(batch, parents, others, reason), made)


def _shareable(column: Column) -> Column:
    # A list repeats references, where Arrow would copy a long document once for each piece of it.
    is_text = not isinstance(column, list) and kind_of(column.type) == "text"
    return python_values(column) if is_text else column
