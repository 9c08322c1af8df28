"""How many examples have each length, from which a step's output is known without running it."""

from typing import NamedTuple

import numpy as np

from seqmill.cache.manifest import FeatureCounts

_EXACT_UP_TO = 4096  # a manifest rounds longer lengths up


class Totals(NamedTuple):
    examples: float
    tokens: float


class Histogram(NamedTuple):
    """`counts[i]` examples have `lengths[i]` ids. Both are estimates, so neither is whole."""

    lengths: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, stored: FeatureCounts) -> "Histogram":
        """Undoes the rounding of long lengths as far as it can: the tokens add up again."""
        lengths, counts = np.array(sorted(stored.histogram.items()), float).reshape(-1, 2).T
        if (long := lengths > _EXACT_UP_TO).any():
            in_long = stored.tokens - lengths[~long] @ counts[~long]
            lengths[long] *= in_long / (lengths[long] @ counts[long])
        return cls(lengths, counts)

    @property
    def examples(self) -> float:
        return float(self.counts.sum())

    @property
    def tokens(self) -> float:
        return float(self.lengths @ self.counts)

    def plus(self, ids: int) -> "Histogram":
        return Histogram(np.maximum(self.lengths + ids, 0), self.counts)

    def trim(self, longest: int) -> "Histogram":
        return Histogram(np.minimum(self.lengths, longest), self.counts)

    def within(self, longest: int) -> "Histogram":
        return Histogram(self.lengths, self.counts * (self.lengths <= longest))

    def split(self, length: int) -> "Histogram":
        """The pieces, if each example is cut into some of this length and a shorter last one."""
        return self._pieces(length, self.counts)

    def random_chunks(self, length: int) -> "Histogram":
        """One of each example's pieces, taken at random."""
        return self._pieces(length, self.counts / np.maximum(np.ceil(self.lengths / length), 1))

    def joined_and_split(self, length: int) -> "Histogram":
        return Histogram(np.array([length]), np.array([self.tokens / length]))

    def _pieces(self, length: int, weights: np.ndarray) -> "Histogram":
        full, rest = np.divmod(self.lengths, length)
        return Histogram(np.append(rest, length), np.append(weights * (rest > 0), full @ weights))
