"""Keeps a column that a function sees under several spellings to one value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from seqmill.columns.batch import ABSENT, Batch, Column, plain_name, python_values


def alike_in_all_spellings(
    batch: Batch, parents: np.ndarray, made: Mapping[str, Column]
) -> Mapping[str, Column]:
    """A function that is shown `Text` and `text` changes only the one that it knows."""
    alike = dict(made)
    for name in made.keys() & batch.columns.keys():
        others = [each for each in batch.spellings_of(name) if each in made]
        if others and name == plain_name(name):
            old = map(python_values(batch.columns[name]).__getitem__, parents.tolist())
            rows = zip(old, *(python_values(made[each]) for each in [name, *others]), strict=True)
            column = [_changed(*row) for row in rows]
            alike |= dict.fromkeys([name, *others], column)
    return alike


def _changed(old: Any, *new: Any) -> Any:
    return next((each for each in new if each is not ABSENT and not _is_same(old, each)), new[0])


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, str) and isinstance(new, bytes):  # as tf.data gives text back
        return old.encode() == new
    return new is old or (type(new) is type(old) and not isinstance(new, np.ndarray) and new == old)
