"""What all of T5's formats have in common."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from seqmill.columns.casting import TEXT
from seqmill.preprocessors.columns import ColumnStep
from seqmill.preprocessors.labels import MapLabels

TEXT_LIST = pa.large_list(TEXT)
NO_ANSWER = "<unk>"  # the target of a test example whose answer is not public
FALSE_TRUE = ("False", "True")


class TextToText(ColumnStep):
    @property
    def writes(self) -> Collection[str]:
        return "inputs", "targets"


def class_labels(words: Sequence[str]) -> MapLabels:
    """Writes `targets` from a `label` that is a class's number, its word, or -1."""
    by_number = {str(number): word for number, word in enumerate(words)}
    return MapLabels({**by_number, **{word: word for word in words}, "-1": NO_ANSWER})
