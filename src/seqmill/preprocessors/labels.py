"""Turns class labels into words."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.preprocessors.columns import ColumnStep, read_texts, reject_where, updated

_MOST_LISTED = 12


def _by_spelling(labels: Any) -> Any:
    if isinstance(labels, list | tuple):
        labels = dict(enumerate(labels))
    if not isinstance(labels, Mapping):
        raise ValueError("expected a list of words, or a mapping from labels to words")
    if any(isinstance(word, bool) for word in labels.values()):
        raise ValueError('a word is a boolean. In YAML, put quotes around "yes", "no" and "true"')
    return {str(label): word for label, word in labels.items()}


@options
class MapLabels(ColumnStep):
    """`MapLabels(["bad", "good"])` writes `targets: "good"` for `label: 1` or `label: "1"`."""

    labels: Annotated[
        dict[str, str],
        pydantic.Field(min_length=1),
        pydantic.BeforeValidator(_by_spelling, json_schema_input_type=list[str] | dict[str, str]),
    ]
    _: dataclasses.KW_ONLY
    column: str = "label"
    into: str = "targets"

    @property
    def reads(self) -> Collection[str]:
        return (self.column,)

    @property
    def writes(self) -> Collection[str]:
        return (self.into,)

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, texts = read_texts(batch, ledger, self.reads)
        known = list(self.labels)
        # pandas turns a column of integers into floats once a value is missing.
        spellings = {f"{n}.0": word for n, word in self.labels.items() if n.lstrip("-").isdecimal()}
        spellings |= self.labels
        positions = pc.index_in(texts[self.column], pa.array(list(spellings), TEXT))
        words = pa.array(spellings.values(), TEXT).take(positions)
        listed = ", ".join(known[:_MOST_LISTED]) + (", ..." if len(known) > _MOST_LISTED else "")
        batch = updated(batch, {self.into: words})
        return reject_where(
            batch, ledger, words.is_null(), self.column, f"is none of the labels {listed}"
        )
