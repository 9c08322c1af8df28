"""Joins documents and cuts them into pieces of one length, across the windows of a read."""

from typing import Literal

import numpy as np

from seqmill.columns.tokens import Tokens

# What becomes of the text that is too short for another piece. With "all", no piece is cut.
Holding = Literal["nothing", "rest", "all"]


class Joiner:
    """Holds the short end of the text back until more comes, so that every piece is full.

    It does so only for the first `cut` after each `expect`. Any other call stands alone, and its
    last piece may be short.
    """

    def __init__(self) -> None:
        self.added = 0  # the ids that came since `expect`
        self._held = Tokens.empty(0)
        self._holding: Holding | None = None

    @property
    def held(self) -> int:
        return len(self._held.values)

    def expect(self, holding: Holding) -> None:
        self._holding, self.added = holding, 0

    def keep_last(self, count: int) -> None:
        self._held = self._held.trim_start(count)

    def cut(self, documents: Tokens, length: int) -> Tokens:
        holding, self._holding = self._holding, None
        if holding is None:
            return documents.joined().split(length)
        self.added = len(documents.values)
        text = (Tokens.concatenate([self._held, documents]) if self.held else documents).joined()
        if holding == "all":
            self._held = text
            return text.slice(0, 0)
        pieces = text.split(length)
        given = len(text.values) // length if holding == "rest" else len(pieces)
        self._held = pieces.take(np.arange(given, len(pieces)))  # a copy, which frees the text
        return pieces.slice(0, given)
