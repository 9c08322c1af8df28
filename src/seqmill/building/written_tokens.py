"""Finds the special tokens that a task's own steps write, and marks the data's before they do."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import Batch, Column, python_values
from seqmill.columns.casting import kind_of
from seqmill.spec.task import Task
from seqmill.user_code.ownership import is_seqmill
from seqmill.vocabularies.special_tokens import DATA_MARK, any_of, marked, unmarked


@dataclasses.dataclass(frozen=True)
class WrittenTokens:
    tokens: frozenset[str]  # those that the options of built-in steps spell
    first_step: int | None  # the position of the first such step

    @classmethod
    def of(cls, task: Task) -> Self:
        features = task.stored_features.values()
        special = {token for each in features for token in each.vocabulary.tokens_found_in_text}
        by_step = [
            {token for text in _options(step) for token in special if token in text}
            for step in task.preprocessors
        ]
        first = next((position for position, tokens in enumerate(by_step) if tokens), None)
        return cls(frozenset().union(*by_step), first)

    def mark(self, batch: Batch) -> Batch:
        pattern = re.compile(any_of(self.tokens))
        return _changed(batch, self.tokens, lambda values: marked(values, pattern))

    def unmark(self, batch: Batch) -> Batch:
        return _changed(batch, frozenset([DATA_MARK]), unmarked) if self.tokens else batch


def _options(value: Any) -> Iterator[str]:
    """The texts that a built-in step may write. A pattern is only looked for."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _options(each)
    elif dataclasses.is_dataclass(value) and is_seqmill(type(value).__module__):
        names = (field.name for field in dataclasses.fields(value) if "pattern" not in field.name)
        yield from _options([getattr(value, name) for name in names])


def _changed(batch: Batch, sought: frozenset[str], change: Callable[[Any], Any]) -> Batch:
    """Changes the values of each column, except of those in which nothing sought can be found."""

    def changed(column: Column) -> Column:
        if isinstance(column, list):
            return change(column)
        found = (pc.any(pc.match_substring(column, each)).as_py() for each in sought)
        if "string" not in str(column.type) or (kind_of(column.type) == "text" and not any(found)):
            return column
        return pa.array(change(python_values(column)), column.type)

    return batch.with_columns({name: changed(column) for name, column in batch.columns.items()})
