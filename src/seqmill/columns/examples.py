"""A window of examples as the reader holds it: named columns of equal length."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from seqmill.columns.tokens import MASK_SUFFIX, Tokens
from seqmill.errors import DataError
from seqmill.ragged import Ragged

# Ids and other lists are Ragged. Scalars, strings (as objects) and padded rows are NumPy arrays.
Column = Ragged | np.ndarray

TASK_COLUMN = "task_id"  # the number of each example's task, if the read asks for it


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

    def ids(self, name: str) -> Tokens:
        column = self.columns[name]
        if not isinstance(column, Ragged):
            raise TypeError(f"column {name!r} holds single values, not lists of ids")
        return Tokens.of(column)

    def attach_masks(self, features: Iterable[str]) -> Self:
        """Moves the column `<feature>_loss_mask`, where there is one, into the feature's ids."""
        columns = dict(self.columns)
        for name in features:
            if name in columns and name + MASK_SUFFIX in columns:
                ids, mask = self.ids(name), self.ids(name + MASK_SUFFIX)
                if not np.array_equal(ids.offsets, mask.offsets):
                    raise DataError(
                        f"{name!r} and {name + MASK_SUFFIX!r} differ in length. A step that adds "
                        "or removes ids must do the same to their loss mask."
                    )
                columns[name] = dataclasses.replace(ids, mask=mask.values.astype(bool, copy=False))
                del columns[name + MASK_SUFFIX]
        return type(self)(columns)

    def detach_masks(self, features: Iterable[str]) -> Self:
        """Gives each of these features a column `<feature>_loss_mask`, as users see masks."""
        columns = dict(self.columns)
        for name in features:
            if name in columns:
                columns[name] = dataclasses.replace(self.ids(name), mask=None)
                columns[name + MASK_SUFFIX] = self.ids(name).loss_mask
        return type(self)(columns)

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
    if any(isinstance(part, Tokens) for part in parts):
        return Tokens.concatenate(parts)
    return Ragged.concatenate(parts) if isinstance(parts[0], Ragged) else np.concatenate(parts)
