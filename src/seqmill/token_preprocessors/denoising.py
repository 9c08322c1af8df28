"""T5's denoising format: each run of noise leaves the inputs for a sentinel, and is a target."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Annotated

import numpy as np
import pydantic

from seqmill.cache.manifest import FeatureInfo
from seqmill.columns.examples import Examples
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.ragged import Ragged
from seqmill.token_preprocessors.base import StepContext
from seqmill.token_preprocessors.built_in import Objective
from seqmill.token_preprocessors.histogram import Histogram, Totals


@options
class Denoising(Objective):
    noise_density: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.15
    _: dataclasses.KW_ONLY
    merge_examples_to_reduce_padding: bool = True
    # How many of the vocabulary's last ids stand for no text. By default, its `extra_ids`.
    sentinels: pydantic.PositiveInt | None = None

    @abc.abstractmethod
    def _sentinels_needed(self, piece_length: int) -> int: ...

    @abc.abstractmethod
    def _expected_sentinels(self, piece_lengths: np.ndarray) -> np.ndarray:
        """In the inputs and the targets together."""

    @abc.abstractmethod
    def _noise(self, pieces: Ragged, context: StepContext, rng: np.random.Generator) -> np.ndarray:
        """Which of `pieces.values` are noise."""

    def check_features(self, features: Mapping[str, FeatureInfo]) -> None:
        super().check_features(features)
        if not self._sentinels(features):
            raise SpecError(
                f"{self.name} needs ids that stand for no text, and the vocabulary has none. "
                "Set `extra_ids: 100` on the vocabulary, or, if it already ends in such ids, "
                "give their number as `sentinels` on the step."
            )
        if self._sentinels(features) >= (size := features["targets"].vocabulary.size):
            raise SpecError(
                f"{self.name}: `sentinels` must be below the vocabulary's size, {size}."
            )

    def check(self, context: StepContext) -> None:
        super().check(context)
        needed = self._sentinels_needed(self.piece_length(context))
        if needed > (available := self._sentinels(context.features)):
            raise SpecError(
                f"{self.name} needs {needed} sentinels for inputs of length "
                f"{context.lengths['inputs']}, and the vocabulary has {available}. "
                "Raise its `extra_ids`, or ask for shorter inputs or less noise."
            )

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        text, length = self._text(examples, context, rng), self.piece_length(context)
        merges = self.merge_examples_to_reduce_padding
        pieces = context.joiner.cut(text, length) if merges else text.split(length)
        noise, ids = self._noise(pieces, context, rng), self._sentinel_ids(context.features)
        return self._examples(_hide(pieces, noise, ids), _hide(pieces, ~noise, ids), context)

    def expected(self, stored: Histogram, context: StepContext) -> Totals:
        text, length = self._expected_text(stored, context), self.piece_length(context)
        merges = self.merge_examples_to_reduce_padding
        pieces = text.joined_and_split(length) if merges else text.split(length)
        return self._totals(pieces, self._expected_sentinels(pieces.lengths), context)

    def _sentinels(self, features: Mapping[str, FeatureInfo]) -> int:
        vocabulary = features["targets"].vocabulary
        if named := vocabulary.sentinels:
            return len(named[: self.sentinels])
        return self.sentinels or vocabulary.settings.get("extra_ids", 0)

    def _sentinel_ids(self, features: Mapping[str, FeatureInfo]) -> np.ndarray:
        """Those that the vocabulary names, or else its last ids, counting down."""
        vocabulary = features["targets"].vocabulary
        if vocabulary.sentinels:
            return np.array(vocabulary.sentinels)
        return vocabulary.size - 1 - np.arange(self._sentinels(features))


def run_starts(pieces: Ragged, mask: np.ndarray) -> np.ndarray:
    """Where each run of the mask begins. No run goes on from one piece into the next."""
    starts = mask.copy()
    starts[1:] &= ~mask[:-1]
    starts[pieces.offsets[:-1]] = mask[pieces.offsets[:-1]]
    return starts


def count_in_each(pieces: Ragged, mask: np.ndarray) -> np.ndarray:
    return np.add.reduceat(mask, pieces.offsets[:-1], dtype=np.int32)


def _hide(pieces: Ragged, hidden: np.ndarray, sentinel_ids: np.ndarray) -> Ragged:
    """Replaces each hidden run by one sentinel, starting with the first in each piece."""
    kept = np.flatnonzero(run_starts(pieces, hidden) | ~hidden)
    values, offsets = pieces.values.take(kept), kept.searchsorted(pieces.offsets)
    positions = np.flatnonzero(hidden.take(kept))
    earlier_runs = positions.searchsorted(offsets)
    numbers = np.arange(len(positions)) - np.repeat(earlier_runs[:-1], np.diff(earlier_runs))
    values[positions] = sentinel_ids[numbers]
    return Ragged(values, offsets)
