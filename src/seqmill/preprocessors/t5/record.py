"""T5's format for ReCoRD."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.preprocessors.columns import expanded, joined, read_as
from seqmill.preprocessors.t5.text_to_text import NO_ANSWER, TEXT_LIST, TextToText

_TYPES = {"query": TEXT, "entities": TEXT_LIST, "passage": TEXT, "answers": TEXT_LIST}
_HIGHLIGHT = "\n@highlight\n"


class Record(TextToText):
    """Makes one example for each answer of a query, or one with `<unk>` if it has none."""

    @property
    def reads(self) -> Collection[str]:
        return _TYPES

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, fields = read_as(batch, ledger, _TYPES)
        # Highlights become sentences, with a full stop unless the text before has its own ending.
        passage = pc.replace_substring_regex(fields["passage"], f"([.?!\"']){_HIGHLIGHT}", r"\1 ")
        passage = pc.replace_substring(passage, _HIGHLIGHT, ". ")
        entities = pc.binary_join(fields["entities"], pa.scalar(", ", TEXT))
        inputs = joined(
            ["record query:", fields["query"], "entities:", entities, "passage:", passage], " "
        )
        answered = pc.greater(pc.list_value_length(fields["answers"]), 0)
        targets = pc.if_else(answered, fields["answers"], pa.scalar([NO_ANSWER], TEXT_LIST))
        parents = np.asarray(pc.list_parent_indices(targets))
        made = {"inputs": inputs.take(parents), "targets": targets.flatten()}
        return expanded(batch, ledger, parents, made, "no answers")
