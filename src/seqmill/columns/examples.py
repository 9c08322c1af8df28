"""A window of examples as the reader holds it: named columns of equal length."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from seqmill.ragged import Ragged

# Ids and other lists are Ragged. Scalars, strings (as objects) and padded rows are NumPy arrays.
Column = Ragged | np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    columns: dict[str, Column]

    def __post_init__(self) -> None:
        sizes = {name: len(column) for name, column in self.columns.items()}
        if len(set(sizes.values())) > 1:
            raise ValueError(f"columns differ in their number of examples: {sizes}")

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The examples of one or more windows that have the same columns."""
        if len(parts) == 1:
            return parts[0]
        return cls({name: _joined([part[name] for part in parts]) for name in parts[0].columns})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def ids(self, name: str) -> Ragged:
        column = self.columns[name]
        if not isinstance(column, Ragged):
            raise TypeError(f"column {name!r} holds single values, not lists of ids")
        return column

    def with_columns(self, columns: dict[str, Column]) -> Self:
        return type(self)(self.columns | columns)

    def take(self, rows: np.ndarray) -> Self:
        """The examples with these indices, or those of a mask."""
        return type(self)(
            {
                name: column.take(rows) if isinstance(column, Ragged) else column[rows]
                for name, column in self.columns.items()
            }
        )

    def slice(self, start: int, stop: int) -> Self:
        """Examples `start` to `stop`, without a copy."""
        return type(self)(
            {
                name: column.slice(start, stop)
                if isinstance(column, Ragged)
                else column[start:stop]
                for name, column in self.columns.items()
            }
        )


def _joined(parts: list) -> Column:
    return Ragged.concatenate(parts) if isinstance(parts[0], Ragged) else np.concatenate(parts)
