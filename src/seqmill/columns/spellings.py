"""Lets a table's column `Source Text` also go by `source_text`, with one value under both.

The source adds the names that the task uses, so steps read columns by their exact names. Only
writing has to know of spellings, because users' functions are shown a column under two of them.
"""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from seqmill.columns.batch import ABSENT, Batch, Column, python_values


def plain_name(name: str) -> str:
    """The name in lower case, with `_` for spaces."""
    return "_".join(str(name).lower().split())


def with_spellings(batch: Batch, wanted: frozenset[str] | None) -> Batch:
    """Adds a header's columns under the wanted names; with None, under their plain names."""
    counts = collections.Counter(map(plain_name, batch.columns))
    # `Text` beside `TEXT` is ambiguous, so those keep their exact names only.
    plain = {plain_name(name): each for name, each in batch.columns.items()}
    plain = {name: each for name, each in plain.items() if counts[name] == 1}
    names = plain if wanted is None else sorted(wanted)
    added = {name: plain[plain_name(name)] for name in names if plain_name(name) in plain}
    return dataclasses.replace(
        batch, columns={**added, **batch.columns}, has_header_names=len(plain) == len(batch.columns)
    )


def other_spellings(batch: Batch, name: str) -> list[str]:
    others = (each for each in batch.columns if each != name and batch.has_header_names)
    return [each for each in others if plain_name(each) == plain_name(name)]


def alike_in_all_spellings(
    batch: Batch, parents: np.ndarray, made: Mapping[str, Column]
) -> Mapping[str, Column]:
    """A function's results, with a change to `Text` or `text` copied to the other."""
    alike = dict(made)
    for name in made.keys() & batch.columns.keys():
        others = [each for each in other_spellings(batch, name) if each in made]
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
