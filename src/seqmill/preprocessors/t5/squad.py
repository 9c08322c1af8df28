"""T5's format for SQuAD."""

import dataclasses
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.preprocessors.columns import joined, read_as, reject_where, updated
from seqmill.preprocessors.t5.spacing import single_spaced, spaced_out
from seqmill.preprocessors.t5.text_to_text import TEXT_LIST, TextToText
from seqmill.ragged import offsets_of

_ANSWERS = "answers.text"
_TYPES = {"question": TEXT, "context": TEXT, _ANSWERS: TEXT_LIST}


@options
class Squad(TextToText):
    """Writes `question: ... context: ...` and the first answer, with punctuation set apart.

    `question`, `context` and the list `answers` are rewritten in the same way, for evaluation.
    """

    _: dataclasses.KW_ONLY
    include_context: bool = True

    @property
    def reads(self) -> Collection[str]:
        return _TYPES

    @property
    def writes(self) -> Collection[str]:
        return *super().writes, "answers"

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, fields = read_as(batch, ledger, _TYPES)
        question, context = spaced_out(fields["question"]), spaced_out(fields["context"])
        counts = pc.list_value_length(fields[_ANSWERS])
        offsets = offsets_of(counts)
        answers = spaced_out(fields[_ANSWERS].flatten())
        unanswered = np.asarray(counts) == 0
        parts = (
            ["question:", question, "context:", context]
            if self.include_context
            else ["squad trivia question:", question]
        )
        written = {
            "inputs": single_spaced(joined(parts, " ")),
            "targets": answers.take(pa.array(offsets[:-1], mask=unanswered)),
            "question": question,
            "context": context,
            "answers": pa.LargeListArray.from_arrays(offsets, answers),
        }
        return reject_where(updated(batch, written), ledger, unanswered, _ANSWERS, "is empty")
