"""Makes columns of values that lie inside objects and lists."""

import dataclasses
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import ABSENT, Batch, Column, python_values
from seqmill.errors import DataError
from seqmill.options import options


@options
class NestedFields:
    """A path such as `translation.de` or `answers.0.text` reaches into a record.

    A task may use a path as a column's name, or give it a name of its own under `fields`.
    """

    _: dataclasses.KW_ONLY
    fields: dict[str, str] = dataclasses.field(default_factory=dict)

    def top_level(self, columns: frozenset[str] | None) -> frozenset[str] | None:
        """The keys of a record that these columns may come from."""
        if columns is None:
            return None
        paths = [self.fields.get(name, name) for name in columns]
        return frozenset([*paths, *(path.partition(".")[0] for path in paths)])

    def with_aliases(self, batch: Batch, columns: frozenset[str] | None) -> Batch:
        # A path that is not in `fields` is followed by the step that uses it, since an earlier
        # step may change the object.
        wanted = self.fields if columns is None else sorted(columns)
        names = [name for name in wanted if name in self.fields or name in batch.columns]
        return _with_nested(batch, {name: self.fields.get(name, name) for name in names})


def with_paths(batch: Batch, names: Iterable[str]) -> Batch:
    """The batch with a column for each name that is a path, such as `translation.de`."""
    return _with_nested(batch, {name: name for name in names if name not in batch.columns})


def written_inside(batch: Batch, path: str, column: Column) -> dict[str, Column]:
    """For the path `a.b`, column `a` with each `b` replaced. Empty if there is no such path."""
    key, *steps = str(path).split(".")  # a user's function may return keys of any type
    if not steps or path in batch.columns or key not in batch.columns:
        return {}
    wholes = python_values(batch.columns[key])
    if any(_descend(whole, steps) is ABSENT for whole in wholes):
        return {}
    pairs = zip(wholes, python_values(column), strict=True)
    return {key: [_replaced(whole, steps, value) for whole, value in pairs]}


def _replaced(whole: Any, steps: Sequence[str], value: Any) -> Any:
    if not steps:
        return value
    step, *rest = steps
    if isinstance(whole, dict):
        return whole | {step: _replaced(whole[step], rest, value)}
    if step.isdecimal():
        at = int(step)
        return [*whole[:at], _replaced(whole[at], rest, value), *whole[at + 1 :]]
    # The path runs through each item of a list, and there may now be more or fewer of them.
    if isinstance(value, list) and len(value) == len(whole):
        return [_replaced(item, steps, each) for item, each in zip(whole, value, strict=True)]
    raise DataError(
        f"a step gave another number of values for {'.'.join(steps)!r} than its list has items.\n"
        "Write them under a new name."
    )


def _with_nested(batch: Batch, paths: Mapping[str, str]) -> Batch:
    """The batch with a column under each of these names, taken from the name's path."""
    values = dict(batch.columns)
    for name, path in paths.items():
        key, *steps = path.split(".")
        if steps and key in batch.columns:
            values[name] = _descend_column(batch.columns[key], steps)
            if path in batch.columns:  # a key with a dot in it comes first
                pairs = zip(*map(python_values, (batch.columns[path], values[name])), strict=True)
                values[name] = [inner if own is ABSENT else own for own, inner in pairs]
        elif path in batch.columns:
            values[name] = batch.columns[path]
        else:
            values.pop(name, None)
    return batch.with_columns(values)


def names_to_suggest(
    present: Iterable[str], keys: frozenset[str] | None, found: Container[str], rows: int
) -> dict[str, Column]:
    """If a key is missing, empty columns for the unread keys, so that errors can suggest them."""
    if keys is None or all(key in found for key in keys):
        return {}
    return {name: [ABSENT] * rows for name in present if name not in keys}


def _descend_column(column: Column, steps: Sequence[str]) -> Column:
    while steps and not isinstance(column, list) and pa.types.is_struct(column.type):
        if steps[0] not in column.type.names:
            break
        column, steps = pc.struct_field(column, [steps[0]]), steps[1:]
    if not steps:
        return column
    return [_descend(value, steps) for value in python_values(column)]


def _descend(value: Any, steps: Sequence[str]) -> Any:
    for depth, step in enumerate(steps):
        if isinstance(value, dict):
            value = value.get(step, ABSENT)
        elif not isinstance(value, list):
            return ABSENT
        elif step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else ABSENT
        else:
            items = [_descend(item, steps[depth:]) for item in value]
            return ABSENT if ABSENT in items else items
    return value
