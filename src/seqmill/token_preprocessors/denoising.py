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
from seqmill.token_preprocessors.built_in import Objective, joined, split


@options
class Denoising(Objective):
    noise_density: Annotated[float, pydantic.Field(gt=0, lt=1)] = 0.15
    _: dataclasses.KW_ONLY
    merge_examples_to_reduce_padding: bool = True
    # How many of the vocabulary's last ids stand for no text. By default, its `extra_ids`.
    sentinels: pydantic.PositiveInt | None = None

    @abc.abstractmethod
    def _piece_length(self, context: StepContext) -> int:
        """How many tokens of text make one example."""

    @abc.abstractmethod
    def _sentinels_needed(self, piece_length: int) -> int: ...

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
        needed = self._sentinels_needed(self._piece_length(context))
        if needed > (available := self._sentinels(context.features)):
            raise SpecError(
                f"{self.name} needs {needed} sentinels for inputs of length "
                f"{context.lengths['inputs']}, and the vocabulary has {available}. "
                "Raise its `extra_ids`, or ask for shorter inputs or less noise."
            )

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        text = self._text(examples, context, rng)
        if self.merge_examples_to_reduce_padding:
            text = joined(text)
        pieces = split(text, self._piece_length(context))
        noise = self._noise(pieces, context, rng)
        last_id = context.features["targets"].vocabulary.size - 1
        inputs, targets = _hide(pieces, noise, last_id), _hide(pieces, ~noise, last_id)
        return self._examples(inputs, targets, context)

    def _sentinels(self, features: Mapping[str, FeatureInfo]) -> int:
        return self.sentinels or features["targets"].vocabulary.settings.get("extra_ids", 0)


def run_starts(pieces: Ragged, mask: np.ndarray) -> np.ndarray:
    """Where each run of the mask begins. No run goes on from one piece into the next."""
    starts = mask.copy()
    starts[1:] &= ~mask[:-1]
    starts[pieces.offsets[:-1]] = mask[pieces.offsets[:-1]]
    return starts


def count_in_each(pieces: Ragged, mask: np.ndarray) -> np.ndarray:
    return np.add.reduceat(mask, pieces.offsets[:-1], dtype=np.int32)


def _hide(pieces: Ragged, hidden: np.ndarray, last_id: int) -> Ragged:
    """Replaces each hidden run by one sentinel, counting down from `last_id` in each piece."""
    starts = run_starts(pieces, hidden)
    positions = np.flatnonzero(starts)
    earlier_runs = np.searchsorted(positions, pieces.offsets)
    numbers = np.arange(len(positions)) - np.repeat(earlier_runs[:-1], np.diff(earlier_runs))
    values = pieces.values.copy()
    values[positions] = last_id - numbers
    kept = starts | ~hidden
    return Ragged.from_lengths(values.compress(kept), count_in_each(pieces, kept))
