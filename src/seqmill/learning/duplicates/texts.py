"""The texts by which examples are compared."""

import string
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import ABSENT, Batch, Column, python_values
from seqmill.columns.casting import TEXT
from seqmill.preprocessors import Template
from seqmill.spec.deduplication import Deduplicate
from seqmill.spec.task import Task

_BETWEEN_ITEMS = "\N{INFORMATION SEPARATOR TWO}"
_LABELS_OF_MESSAGES = ("role", "from", "type")
_BYTES_OF_AN_INSTRUCTION = 30  # shorter text of a template could well occur in a field too


def compared_columns(task: Task, rule: Deduplicate | None) -> list[str]:
    """In the order of the features' names. Without a rule, those in which to look for overlap."""
    columns = []
    for name in sorted((rule and rule.features) or task.stored_features):
        feature = task.stored_features[name]
        main, *others = feature.columns(name)
        if rule and rule.method == "exact":
            columns += [main, *others]
        else:  # masks, labels and tools are much the same in unrelated examples
            columns += [feature.prompt, main] if feature.prompt else [main]
    return columns


def texts_of(task: Task, batch: Batch, rule: Deduplicate | None = None) -> list[pa.Array]:
    columns = map(batch.column, compared_columns(task, rule))
    if rule and rule.method == "near":
        return [_own_text(task, column) for column in columns]
    return [_as_text(column, is_exact=rule is not None) for column in columns]


def template_literals(task: Task) -> pa.Array:
    """What the task's `template` steps write around the fields."""
    steps = [step for step in task.preprocessors if isinstance(step, Template)]
    templates = [each for step in steps for each in step.templates.values()]
    return pa.array(
        [part[0] for each in templates for part in string.Formatter().parse(each)], TEXT
    )


def joined(texts: Sequence[pa.Array]) -> pa.Array:
    if len(texts) == 1:
        return texts[0]
    return pc.binary_join_element_wise(*texts, pa.scalar("\n", TEXT))


def _own_text(task: Task, column: Column) -> pa.Array:
    """Without system prompts and templates' instructions, which would make all examples similar."""
    if isinstance(column, list) or _holds_messages(column.type):
        column = list(map(_without_system_prompt, python_values(column)))
    text = _as_text(column, is_exact=False)
    for literal in template_literals(task).to_pylist():
        if len(literal.encode()) >= _BYTES_OF_AN_INSTRUCTION:
            text = pc.replace_substring(text, literal, " ")
    return text


def _holds_messages(type_: pa.DataType) -> bool:
    return pa.types.is_nested(type_) and "struct<" in str(type_)


def _without_system_prompt(value: Any) -> Any:
    if isinstance(value, list) and len(value) > 1 and isinstance(first := value[0], Mapping):
        return value[1:] if "system" in (first.get("role"), first.get("from")) else value
    return value


def _as_text(column: Column, is_exact: bool) -> pa.Array:
    """Ready ids and conversations are written out, so that they compare as text does."""
    if not isinstance(column, list):
        if pa.types.is_large_list(column.type) and pa.types.is_integer(column.type.value_type):
            column = pc.binary_join(column.cast(pa.large_list(TEXT)), pa.scalar(" ", TEXT))
        if column.type == TEXT:
            return column.fill_null("") if column.null_count else column
    written = (
        _written_out(each, is_exact).encode(errors="replace") for each in python_values(column)
    )
    return pa.array(list(written), TEXT)


def _written_out(value: Any, is_exact: bool) -> str:
    """Where words are compared, roles and field names are left out: they would break up runs."""
    if isinstance(value, Mapping):
        keys = sorted((key for key in value if value[key] is not None), key=str)
        if is_exact:
            value = [f"{key}: {_written_out(value[key], is_exact)}" for key in keys]
        else:
            value = [value[key] for key in keys if key not in _LABELS_OF_MESSAGES]
    elif hasattr(value, "tolist"):  # an array, whose `str` would leave items out
        value = value.tolist()
    if isinstance(value, list | tuple):
        return _BETWEEN_ITEMS.join(_written_out(each, is_exact) for each in value)
    return "" if value is None or value is ABSENT else str(value)
