"""A task's read-time steps, run one after another."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from seqmill.cache.manifest import FeatureCounts, FeatureInfo
from seqmill.columns.examples import Column, Examples
from seqmill.columns.tokens import Tokens
from seqmill.errors import DataError, SpecError
from seqmill.ragged import Ragged
from seqmill.token_preprocessors.base import StepContext, TokenPreprocessor, eos_of
from seqmill.token_preprocessors.histogram import Histogram, Totals
from seqmill.token_preprocessors.joiner import Joiner
from seqmill.token_preprocessors.prefix_token import PrefixToken


class StepChain:
    def __init__(
        self,
        steps: Sequence[TokenPreprocessor],
        features: Mapping[str, FeatureInfo],
        lengths: Mapping[str, int],
    ) -> None:
        self._steps, self._features = steps, features
        self.produces = {name for step in steps for name in step.produces}
        self.fitted = {name for step in steps if step.fits_lengths for name in step.produces}
        self.has_eos_placed: set[str] = set()
        for step in steps:
            if self.has_eos_placed if step.places_eos is None else step.places_eos:
                self.has_eos_placed |= set(step.produces)
            else:
                self.has_eos_placed -= set(step.produces)

        # Each step sees the lengths less the room that the steps after it need.
        self._contexts: list[StepContext] = []
        reserved: collections.Counter[str] = collections.Counter()
        for step in reversed(steps):
            left = {name: length - reserved[name] for name, length in lengths.items()}
            self._contexts.insert(0, StepContext(left, features))
            reserved.update(step.room_needed)

    def check(self) -> None:
        for step, context in zip(self._steps, self._contexts, strict=True):
            for name, length in context.lengths.items():
                if length < 1:
                    raise SpecError(
                        f"the ids that steps add to {name!r} would fill it. Pass a greater length."
                    )
            step.check(context)

    def apply(self, examples: Examples, seed: int, joiner: Joiner) -> Examples:
        for number, (step, context) in enumerate(zip(self._steps, self._contexts, strict=True)):
            context = dataclasses.replace(context, joiner=joiner)
            made = step.apply(examples, context, np.random.default_rng([seed, number]))
            examples = made.with_columns(self._realigned(step, examples, made))
        return examples

    def expected(self, stored: Mapping[str, FeatureCounts]) -> Totals | None:
        """What the steps deliver of a split with these counts; None if only a sample can tell."""
        first, *later = self._steps
        if not first.info().built_in or len(first.consumes) != 1 or first.consumes[0] not in stored:
            return None
        totals = first.expected(Histogram.of(stored[first.consumes[0]]), self._contexts[0])
        if totals is None or not all(isinstance(step, PrefixToken) for step in later):
            return None
        return Totals(totals.examples, totals.tokens + len(later) * totals.examples)

    def _realigned(
        self, step: TokenPreprocessor, given: Examples, made: Examples
    ) -> dict[str, Column]:
        """A user's step may build plain ids from ids that had a mask or documents' starts."""
        columns: dict[str, Column] = {}
        for name in self._features.keys() & given.columns.keys() & made.columns.keys():
            if not isinstance(old := given[name], Tokens) or not isinstance(made[name], Ragged):
                continue
            new = made.ids(name)
            if old.mask is not None and new.mask is None and len(new.values):
                raise DataError(
                    f"the step {step.info().name} lost the loss mask of {name!r}. Cut and join "
                    "with the methods of `examples.ids(name)`, which keep it."
                )
            if old.starts is None or new.starts is not None or step.fits_lengths:
                continue
            if np.array_equal(old.offsets, new.offsets):
                columns[name] = dataclasses.replace(new, starts=old.starts)
            elif (eos := eos_of(self._features[name])) is not None:
                columns[name] = dataclasses.replace(new, starts=np.roll(new.values == eos, 1))
        return columns
