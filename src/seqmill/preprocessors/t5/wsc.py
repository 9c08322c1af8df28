"""T5's two formats for the Winograd Schema Challenge."""

import dataclasses
import re
import string
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import Batch
from seqmill.columns.casting import TEXT
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.preprocessors.columns import read_as, read_texts, reject_where, updated
from seqmill.preprocessors.t5.text_to_text import FALSE_TRUE, TextToText, class_labels

_POSITION = pa.int32()
_PRONOUN_TYPES = {"text": TEXT, "span2_text": TEXT, "span2_index": _POSITION}
_BOTH_TYPES = {**_PRONOUN_TYPES, "span1_text": TEXT, "span1_index": _POSITION}
_SPACE = re.compile("[ \t\n\f\r]")


class Wsc(TextToText):
    """Marks the noun with `*` and the pronoun with `#`. The target says whether they agree."""

    @property
    def reads(self) -> Collection[str]:
        return *_BOTH_TYPES, "label"

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, fields = read_as(batch, ledger, _BOTH_TYPES)
        inputs = list(map(_both_marked, *(column.to_pylist() for column in fields.values())))
        return class_labels(FALSE_TRUE).apply(updated(batch, {"inputs": inputs}), ledger, salt)


def _both_marked(text: str, pronoun: str, pronoun_at: int, noun: str, noun_at: int) -> str:
    if noun_at < pronoun_at:
        pronoun_at += 2  # the noun's marks count as words
    return "wsc text: " + _marked(_marked(text, noun, noun_at, "*"), pronoun, pronoun_at, "#")


def _marked(text: str, span: str, position: int, mark: str) -> str:
    """As in T5, a span that is not at its position stays unmarked: the data set has such rows."""
    *before, rest = _SPACE.split(text, maxsplit=position) if position else [text]
    if len(before) != position or not all(before) or not rest.startswith(span):
        return text
    return f"{text[: len(text) - len(rest)]}{mark} {span} {mark}{rest[len(span) :]}"


@options
class WscSimple(TextToText):
    """Puts the pronoun between `*`s. The target is the noun, as in T5's own WSC tasks."""

    _: dataclasses.KW_ONLY
    correct_referent_only: bool = False  # for training: drops the rows that give a wrong noun

    @property
    def reads(self) -> Collection[str]:
        return *_PRONOUN_TYPES, "span1_text", *(["label"] if self.correct_referent_only else [])

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        if self.correct_referent_only:
            batch = class_labels(FALSE_TRUE).apply(batch, ledger, salt)
            batch = ledger.keep(batch, pc.equal(batch.columns["targets"], "True"), "wrong referent")
        batch, nouns = read_texts(batch, ledger, ["span1_text"])
        batch, fields = read_as(
            updated(batch, {"targets": nouns["span1_text"]}), ledger, _PRONOUN_TYPES
        )
        starred = map(_pronoun_starred, *(column.to_pylist() for column in fields.values()))
        inputs = pa.array(list(starred), TEXT)
        batch = updated(batch, {"inputs": inputs})
        return reject_where(
            batch, ledger, inputs.is_null(), "span2_index", "does not point at `span2_text`"
        )


def _pronoun_starred(text: str, pronoun: str, position: int) -> str | None:
    words = text.split(" ")
    # The public data set has a position that is one word early, and punctuation on a pronoun.
    for at in range(position, min(position + 2, len(words))) if position >= 0 else ():
        attached = words[at].removeprefix(pronoun)
        if words[at].startswith(pronoun) and not attached.strip(string.punctuation):
            after = ([attached] if attached else []) + words[at + 1 :]
            return " ".join(["wsc:", *words[:at], f"*{pronoun}*", " ".join(after)])
    return None
