"""Speeds up a BPE model where the compiled tokenizer would not pay, or is not installed.

The library sees each distinct word only once. Words are those of `wordwise.cutting`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from seqmill.ragged import Ragged
from seqmill.vocabularies.words import WordCache, Words, code_points
from seqmill.vocabularies.wordwise.cutting import PAIR_HASHES, pair_hash


class BpeWords:
    def __init__(
        self, pieces: list[str], unk_id: int, encode_words: Callable[[list[bytes]], list[bytes]]
    ) -> None:
        """`encode_words` must not normalize, except that it turns spaces into `▁`."""
        self._cache, self._unk_id = WordCache(encode_words), unk_id
        between_pieces = np.cumsum(list(map(len, pieces)))[:-1] - 1
        self._can_cut = np.ones(PAIR_HASHES, bool)
        self._can_cut[np.delete(_pair_hashes(code_points("".join(pieces))), between_pieces)] = False

    def encode(self, normalized: Ragged) -> Ragged:
        words = Words.cut(normalized, lambda points: self._can_cut.take(_pair_hashes(points)))
        ids = self._cache.encode(words)
        # The library gives one id for a run of unknown characters, which a cut may have parted.
        unknown = np.flatnonzero(ids.values == self._unk_id)
        repeats = np.setdiff1d(unknown[1:][np.diff(unknown) == 1], ids.offsets)
        if not len(repeats):
            return ids
        offsets = ids.offsets - repeats.searchsorted(ids.offsets)
        return Ragged(np.delete(ids.values, repeats), offsets)


def _pair_hashes(points: np.ndarray) -> np.ndarray:
    """Of each two neighbours. A space and `▁` count as the same."""
    same: Any = points - (points == ord("▁")) * np.uint32(ord("▁") - ord(" "))
    return np.asarray(pair_hash(same[:-1], same[1:]))
