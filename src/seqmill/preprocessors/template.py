"""Writes text columns from format strings."""

import functools
import re
import string
from collections.abc import Collection, Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pydantic

from seqmill.columns.batch import Batch, python_values
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.preprocessors.columns import Arrays, ColumnStep, joined, read_texts, updated

# Formats that are meant for numbers. A table gives numbers as text, so they are parsed first:
# with the format `05`, Python would turn the text 12 into 12000.
_FOR_NUMBERS = re.compile(r"^[-+ ]?#?0\d|^[-+]|[bdeEfFgGnoxX%,_]$")
_INTEGER = re.compile(r"\s*[-+]?\d+\s*")


class _Placeholder(NamedTuple):
    column: str
    format_spec: str

    def fill(self, batch: Batch, texts: Arrays) -> pa.Array:
        if not self.format_spec:
            return texts[self.column]
        values = python_values(with_paths(batch, [self.column]).column(self.column))
        return pa.array([self._formatted(value) for value in values], TEXT)

    def _formatted(self, value: Any) -> str | None:
        try:
            if isinstance(value, str) and _FOR_NUMBERS.search(self.format_spec):
                value = int(value) if _INTEGER.fullmatch(value) else float(value)
            return format(value, self.format_spec)
        except (TypeError, ValueError, OverflowError):
            return None


def _parse(name: str, template: str) -> list[str | _Placeholder]:
    parts: list[str | _Placeholder] = []
    try:
        for literal, column, format_spec, conversion in string.Formatter().parse(template):
            parts.append(literal)
            if column == "" or conversion or "{" in (format_spec or ""):
                raise ValueError("a placeholder must be {column} or {column:format}")
            if column:
                parts.append(_Placeholder(column, format_spec or ""))
    except ValueError as error:
        raise SpecError(f"template {name!r}: {error}. Write {{{{ and }}}} for braces.") from None
    return [part for part in parts if part]


def _written(
    parts: list[str | _Placeholder], filled: Mapping[_Placeholder, pa.Array], rows: int
) -> pa.Array:
    values = [part if isinstance(part, str) else filled[part] for part in parts]
    if all(isinstance(value, str) for value in values):
        return pa.repeat(pa.scalar("".join(values), TEXT), rows)
    return values[0] if len(values) == 1 else joined(values)


@options
class Template(ColumnStep):
    """`Template({"inputs": "translate: {en}"})` writes `inputs` from the column `en`."""

    templates: Annotated[dict[str, str], pydantic.Field(min_length=1)]

    def __post_init__(self) -> None:
        _ = self._parts

    @functools.cached_property
    def _parts(self) -> dict[str, list[str | _Placeholder]]:
        return {name: _parse(name, template) for name, template in self.templates.items()}

    @property
    def _placeholders(self) -> list[_Placeholder]:
        parts = (part for parts in self._parts.values() for part in parts)
        return list(dict.fromkeys(part for part in parts if isinstance(part, _Placeholder)))

    @property
    def reads(self) -> Collection[str]:
        return self.read_for(self.templates)

    def read_for(self, wanted: Collection[str]) -> Collection[str]:
        parts = (part for name, parts in self._parts.items() if name in wanted for part in parts)
        return [part.column for part in parts if isinstance(part, _Placeholder)]

    @property
    def writes(self) -> Collection[str]:
        return self.templates

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, texts = read_texts(batch, ledger, self.reads)
        filled = {each: each.fill(batch, texts) for each in self._placeholders}
        written = {name: _written(parts, filled, len(batch)) for name, parts in self._parts.items()}
        problems = {
            row: f"field {each.column!r} has a value that the format {each.format_spec!r} refuses"
            for each, text in filled.items()
            if text.null_count
            for row in np.flatnonzero(text.is_null()).tolist()
        }
        return ledger.reject_rows(updated(batch, written), problems, "bad field for a format")
