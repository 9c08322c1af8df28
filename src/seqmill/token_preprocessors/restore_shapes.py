"""Gives features of rank 2 and above, which are stored flat, their shapes back."""

import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from seqmill.cache.manifest import StepInfo
from seqmill.columns.examples import Examples
from seqmill.options import options
from seqmill.records.field import row_lengths_name
from seqmill.token_preprocessors.base import StepContext, TokenPreprocessor


@options
class RestoreShapes(TokenPreprocessor):
    """Only tasks from seqio have such features, and they get this step by themselves."""

    name: ClassVar[str] = "restore_shapes"

    # Each feature's sizes after the first. A leading None stands for rows of different lengths.
    inner: dict[str, list[int | None]]

    @property
    def consumes(self) -> tuple[str, ...]:
        ragged = [name for name, sizes in self.inner.items() if None in sizes]
        return (*self.inner, *map(row_lengths_name, ragged))

    @property
    def produces(self) -> tuple[str, ...]:
        return ()

    def info(self) -> StepInfo:
        return StepInfo(self.name, dataclasses.asdict(self))

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        columns: dict[str, Any] = dict(examples.columns)
        for name, sizes in self.inner.items():
            shaped: Any = (flat.reshape(-1, *filter(None, sizes)) for flat in _rows(columns[name]))
            if None in sizes:
                rows = zip(shaped, _rows(columns.pop(row_lengths_name(name))), strict=True)
                shaped = (np.split(values, np.cumsum(lengths))[:-1] for values, lengths in rows)
            columns[name] = one_object_each(shaped, context.lengths.get(name))
        return Examples(columns)


def one_object_each(values: Iterable[Any], length: int | None) -> np.ndarray:
    """The column of such a feature, trimmed along its first axis as seqio trims it."""
    return np.fromiter((value[:length] for value in values), object)


def _rows(column: Any) -> Iterable[np.ndarray]:
    return map(column.__getitem__, range(len(column)))
