"""T5's formats for the tasks of GLUE and SuperGLUE."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import unknown
from seqmill.options import options
from seqmill.preprocessors.columns import joined, read_as, read_texts, reject_where, updated
from seqmill.preprocessors.t5.record import Record
from seqmill.preprocessors.t5.text_to_text import FALSE_TRUE, TextToText, class_labels
from seqmill.preprocessors.t5.wsc import Wsc


@dataclasses.dataclass(frozen=True)
class _Classification(TextToText):
    """Writes `PREFIX column: text column: text`, and the word for the label."""

    prefix: str
    columns: Sequence[str]
    words: Sequence[str]
    captions: Sequence[str] = ()  # where the columns are shown under other names

    @property
    def reads(self) -> Collection[str]:
        return *self.columns, "label"

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, texts = read_texts(batch, ledger, self.columns)
        parts = [self.prefix]
        for caption, text in zip(self.captions or self.columns, texts.values(), strict=True):
            parts += [f"{caption}:", text]
        return self._with_targets(updated(batch, {"inputs": joined(parts, " ")}), ledger, salt)

    def _with_targets(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        return class_labels(self.words).apply(batch, ledger, salt)


class _Similarity(_Classification):
    """STS-B's score, rounded to the nearest 0.2, serves as a class."""

    def _with_targets(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        # In 32 bits, since that decides which way T5 rounds a score such as 2.5 or 0.3.
        batch, fields = read_as(batch, ledger, {"label": pa.float32()})
        scores = np.round(np.asarray(fields["label"]) * 5) / 5
        batch = updated(batch, {"targets": [f"{score:.1f}" for score in scores.tolist()]})
        return reject_where(batch, ledger, ~np.isfinite(scores), "label", "is not a finite number")


class _WithoutMarkup(_Classification):
    """MultiRC's paragraphs come with HTML tags."""

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch = super().apply(batch, ledger, salt)
        inputs = pc.replace_substring(batch.columns["inputs"], "<br>", " ")
        return updated(batch, {"inputs": pc.replace_substring_regex(inputs, "</?b>", "")})


@options
class _Benchmark(TextToText):
    task: str

    formats: ClassVar[Mapping[str, TextToText]]

    def __post_init__(self) -> None:
        if self.task not in self.formats:
            raise unknown(f"{self.name} task", self.task, self.formats)

    @property
    def reads(self) -> Collection[str]:
        return self.formats[self.task].reads

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        return self.formats[self.task].apply(batch, ledger, salt)


_SENTENCES = ("sentence1", "sentence2")
_INFERENCE = ("hypothesis", "premise")
_ENTAILMENT = ("entailment", "not_entailment")
_MNLI = _Classification("mnli", _INFERENCE, ("entailment", "neutral", "contradiction"))
_RTE = _Classification("rte", _INFERENCE, _ENTAILMENT)


@options
class Glue(_Benchmark):
    """`Glue("cola")` writes `cola sentence: ...` and `acceptable` or `unacceptable`."""

    formats: ClassVar[Mapping[str, TextToText]] = {
        "cola": _Classification("cola", ["sentence"], ["unacceptable", "acceptable"]),
        "sst2": _Classification("sst2", ["sentence"], ["negative", "positive"]),
        "mrpc": _Classification("mrpc", _SENTENCES, ["not_equivalent", "equivalent"]),
        "qqp": _Classification("qqp", ["question1", "question2"], ["not_duplicate", "duplicate"]),
        "stsb": _Similarity("stsb", _SENTENCES, ()),
        "mnli": _MNLI,
        "mnli_matched": _MNLI,
        "mnli_mismatched": _MNLI,
        "qnli": _Classification("qnli", ["question", "sentence"], _ENTAILMENT),
        "rte": _Classification("rte", _SENTENCES, _ENTAILMENT),
        "wnli": _Classification("wnli", _SENTENCES, ["not_entailment", "entailment"]),
        "ax": _MNLI,
    }


@options
class SuperGlue(_Benchmark):
    """`SuperGlue("boolq")` writes `boolq passage: ... question: ...` and `True` or `False`."""

    formats: ClassVar[Mapping[str, TextToText]] = {
        "boolq": _Classification("boolq", ["passage", "question"], FALSE_TRUE),
        "cb": _Classification("cb", _INFERENCE, ["entailment", "contradiction", "neutral"]),
        "copa": _Classification(
            "copa", ["choice1", "choice2", "premise", "question"], ["choice1", "choice2"]
        ),
        "multirc": _WithoutMarkup("multirc", ["question", "answer", "paragraph"], FALSE_TRUE),
        "record": Record(),
        "rte": _RTE,
        "wic": _Classification("wic", [*_SENTENCES, "word"], FALSE_TRUE),
        "wsc": Wsc(),
        "axb": _Classification("rte", ["sentence2", "sentence1"], _ENTAILMENT, _INFERENCE),
        "axg": _RTE,
    }
