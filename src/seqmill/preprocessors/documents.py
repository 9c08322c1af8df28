"""Cuts long documents into examples."""

import dataclasses
from collections.abc import Collection

import numpy as np
import pydantic

from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.options import options
from seqmill.preprocessors.columns import ColumnStep, expanded, read_texts

# Where to cut, best first: after a paragraph, a line, a sentence, a word.
_BREAKS = (("\n\n", "\n\r\n"), ("\n",), (". ", "! ", "? ", "。", "！", "？"), (" ", "\t"))


@options
class SplitDocuments(ColumnStep):
    """Cuts a column into pieces of at most `max_characters`, which joined give the text again.

    Each piece is an example of its own, with the document's other columns.
    """

    max_characters: pydantic.PositiveInt
    _: dataclasses.KW_ONLY
    column: str = "text"

    @property
    def reads(self) -> Collection[str]:
        return (self.column,)

    def apply(self, batch: Batch, ledger: Ledger, salt: int) -> Batch:
        batch, texts = read_texts(batch, ledger, self.reads)
        pieces = [self._pieces(text) for text in texts[self.column].to_pylist()]
        parents = np.repeat(np.arange(len(batch)), np.fromiter(map(len, pieces), np.int64))
        made = {self.column: [piece for document in pieces for piece in document]}
        return expanded(batch, ledger, parents, made, "no pieces")

    def _pieces(self, text: str) -> list[str]:
        pieces, start = [], 0
        while len(text) - start > self.max_characters:
            # A cut in the first half would leave a needlessly short piece.
            stop = _best_cut(text, start + self.max_characters // 2, start + self.max_characters)
            pieces.append(text[start:stop])
            start = stop
        return [*pieces, text[start:]]


def _best_cut(text: str, earliest: int, latest: int) -> int:
    for marks in _BREAKS:
        found = [
            at + len(mark) for mark in marks if (at := text.rfind(mark, earliest, latest)) >= 0
        ]
        if found:
            return max(found)
    return latest
