"""Examples in columns, each with its place in the source."""

import dataclasses
import enum
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from seqmill.errors import nearest, suggest
from seqmill.hashing import Hashes, mix

BATCH_BYTES = 1 << 20  # what a source aims for; one long record may exceed it


class Absent(enum.Enum):
    """Stands in a Python column for an example that does not have the field."""

    ABSENT = enum.auto()


ABSENT = Absent.ABSENT

# Values from JSON or from Python functions stay in a list until a step asks for a type, so that
# fields which nothing uses may hold anything.
Column: TypeAlias = pa.Array | list[Any]


def python_values(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    return column.to_pylist(maps_as_pydicts="lossy" if "map<" in str(column.type) else None)


def columns_of(examples: Sequence[Mapping[str, Any]]) -> dict[str, Column]:
    names = dict.fromkeys(itertools.chain.from_iterable(examples))
    return {name: [example.get(name, ABSENT) for example in examples] for name in names}


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    """Examples as columns, with the place (file and offset) of the record that each came from.

    Shuffle keys, random numbers and error messages are all derived from these places.
    """

    columns: Mapping[str, Column]
    files: np.ndarray  # the position of each example's file in its split
    offsets: np.ndarray  # the byte offset or row of its record in that file
    identities: Hashes  # hashes of the place, which differ among the examples of one record
    # Whether the names came from a table's header: see `spellings`.
    has_header_names: bool = False

    @classmethod
    def at(cls, file: int | np.ndarray, offsets: np.ndarray, columns: Mapping[str, Column]) -> Self:
        """The records that a source found at these offsets of one file."""
        identities = mix(mix(np.zeros(1, np.uint64), file), offsets)
        return cls(columns, np.full(len(offsets), file, np.int64), offsets, identities)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        names = dict.fromkeys(name for batch in batches for name in batch.columns)
        return cls(
            {name: _concatenate([batch.column(name) for batch in batches]) for name in names},
            np.concatenate([batch.files for batch in batches]),
            np.concatenate([batch.offsets for batch in batches]),
            np.concatenate([batch.identities for batch in batches]),
            all(batch.has_header_names for batch in batches),
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def column(self, name: str) -> Column:
        return self.columns[name] if name in self.columns else [ABSENT] * len(self)

    def hint_for(self, name: str) -> str:
        """What to add to the message that a field is missing."""
        if name in self.columns:
            return ""
        if not self.has_header_names:
            return f". {suggest(name, self.columns)}"
        # The names are not listed: if the file has no header, they are a row of private data.
        near = "".join(f" Did you mean {each!r}?" for each in nearest(name, self.columns))
        return f".{near} If the file has no header, set `columns` on the source."

    def examples(self) -> list[dict[str, Any]]:
        examples: list[dict[str, Any]] = [{} for _ in range(len(self))]
        for name, column in self.columns.items():
            for example, value in zip(examples, python_values(column), strict=True):
                if value is not ABSENT:
                    example[name] = value
        return examples

    def with_columns(self, columns: Mapping[str, Column]) -> Self:
        """The same examples with these columns and no others."""
        return dataclasses.replace(self, columns=columns)

    def take(self, rows: np.ndarray) -> Self:
        """These rows. Nothing is counted, so a step that drops rows must use the Ledger."""
        columns = {name: _take(column, rows) for name, column in self.columns.items()}
        places = self.files[rows], self.offsets[rows], self.identities[rows]
        return type(self)(columns, *places, self.has_header_names)


def _take(column: Column, rows: np.ndarray) -> Column:
    return [column[row] for row in rows.tolist()] if isinstance(column, list) else column.take(rows)


def _concatenate(columns: Sequence[Column]) -> Column:
    types = {None if isinstance(column, list) else column.type for column in columns}
    if len(types) == 1 and None not in types:
        return pa.concat_arrays(columns)
    return list(itertools.chain.from_iterable(map(python_values, columns)))
