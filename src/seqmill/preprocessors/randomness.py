"""Makes a random generator for each example, quickly."""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
from numpy.random.bit_generator import ISeedSequence

from seqmill.hashing import Hashes, mix

_STATE_WORDS = 4  # what PCG64 asks its seed sequence for


class _ReadyState(ISeedSequence):
    """A seed sequence of ready hashes. It skips NumPy's own hashing, which is slow."""

    def __init__(self, words: Hashes) -> None:
        self._words = words

    def generate_state(self, n_words: int, dtype: npt.DTypeLike = np.uint64) -> Hashes:
        return self._words


def generators_from(seeds: Hashes) -> Iterator[np.random.Generator]:
    for words in mix(seeds[:, None], np.arange(_STATE_WORDS)):
        yield np.random.Generator(np.random.PCG64(_ReadyState(words)))  # type: ignore[arg-type]
