"""Spans of words in a row: their hashes, and where they can lie in texts."""

import numpy as np

from seqmill.hashing import Hashes
from seqmill.ragged import Ragged

_BASE = 0x9E3779B97F4A7C15


class Spans:
    """Hashes any span of some words at once, from running sums of a polynomial modulo 2^64."""

    def __init__(self, words: Hashes) -> None:
        def powers(base: int) -> Hashes:
            return np.full(len(words), base, np.uint64).cumprod(dtype=np.uint64)

        self._sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(words * powers(_BASE))])
        self._inverses = powers(pow(_BASE, -1, 1 << 64))

    def at(self, starts: np.ndarray, lengths: np.ndarray | int) -> Hashes:
        return (self._sums[starts + lengths] - self._sums[starts]) * self._inverses[starts]

    def all_of(self, length: int) -> Hashes:
        """Of every span with this many words, also those that reach into the next text."""
        return (self._sums[length:] - self._sums[:-length]) * self._inverses[: 1 - length]


def rows_of(texts: Ragged) -> np.ndarray:
    return np.repeat(np.arange(len(texts)), texts.lengths)


def starts_of_spans(texts: Ragged, length: int) -> np.ndarray:
    """Where a span of this many words can start without reaching into the next text."""
    ends = np.repeat(texts.offsets[1:], texts.lengths)
    return np.flatnonzero(ends - np.arange(len(ends)) >= length)


def whole_hashes(texts: Ragged) -> Hashes:
    # One more word, so that an empty text at the end has a place to start.
    padded = np.append(texts.values, np.uint64(0))
    return Spans(padded).at(texts.offsets[:-1], texts.lengths)
