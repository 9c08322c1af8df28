"""What the built-in steps share: a manifest holds all of one, and each cuts text into pieces."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pydantic

from seqmill.cache.manifest import FeatureInfo, StepInfo
from seqmill.columns.examples import Examples
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.ragged import Ragged
from seqmill.token_preprocessors.base import StepContext, TokenPreprocessor
from seqmill.user_code.ownership import is_built_in


@options
class BuiltInStep(TokenPreprocessor):
    name: ClassVar[str]

    _: dataclasses.KW_ONLY
    # Keeps one random chunk of this many tokens from each document. T5 uses 65,536.
    random_chunk: pydantic.PositiveInt | None = None

    def info(self) -> StepInfo:
        if not is_built_in(self):
            return super().info()  # a user's subclass, which a manifest cannot bring back
        return StepInfo(self.name, dataclasses.asdict(self))

    def _length(self, context: StepContext, feature: str) -> int:
        if context.lengths.get(feature) is None:
            raise SpecError(
                f"{self.name} cuts text to fit the requested lengths, and {feature!r} has none. "
                f"Pass lengths such as {dict.fromkeys(self.produces, 512)}."
            )
        return context.lengths[feature]

    def _chunks(self, documents: Ragged, rng: np.random.Generator) -> Ragged:
        if self.random_chunk is None:
            return documents
        counts = np.maximum(1, -(-documents.lengths // self.random_chunk))
        skipped = rng.integers(counts) * self.random_chunk
        kept = np.minimum(documents.lengths - skipped, self.random_chunk)
        return Ragged.from_runs(documents.values, documents.offsets[:-1] + skipped, kept)


class Objective(BuiltInStep):
    """A step that makes `inputs` and `targets` from the plain text in `targets`."""

    @property
    def consumes(self) -> tuple[str, ...]:
        return ("targets",)

    @property
    def produces(self) -> tuple[str, ...]:
        return ("inputs", "targets")

    def check_features(self, features: Mapping[str, FeatureInfo]) -> None:
        super().check_features(features)
        if features["inputs"].vocabulary != features["targets"].vocabulary:
            raise SpecError(
                f"{self.name} makes the inputs from the ids of the targets, but their "
                "vocabularies differ. Give them the same one."
            )

    def check(self, context: StepContext) -> None:
        super().check(context)
        for feature in self.produces:
            if (room := self._room(context, feature)) < 2:
                raise SpecError(
                    f"{self.name} needs a length of at least {context.lengths[feature] - room + 2} "
                    f"for {feature!r}. Pass a greater one."
                )

    def _room(self, context: StepContext, feature: str) -> int:
        """How many tokens fit beside BOS and EOS."""
        info = context.features[feature]
        return self._length(context, feature) - info.add_bos - info.add_eos

    def _text(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Ragged:
        return self._chunks(without_bos(examples.ids("targets"), context.features["targets"]), rng)

    def _examples(self, inputs: Ragged, targets: Ragged, context: StepContext) -> Examples:
        made = {"inputs": inputs, "targets": targets}
        return Examples({name: with_bos(ids, context.features[name]) for name, ids in made.items()})


def without_bos(ids: Ragged, feature: FeatureInfo) -> Ragged:
    bos_id = feature.vocabulary.bos_id
    return (
        ids.drop_first(ids.starts_with(bos_id)) if feature.add_bos and bos_id is not None else ids
    )


def with_bos(ids: Ragged, feature: FeatureInfo) -> Ragged:
    bos_id = feature.vocabulary.bos_id
    return (
        ids.prepend(bos_id, np.ones(len(ids), bool))
        if feature.add_bos and bos_id is not None
        else ids
    )


def joined(documents: Ragged) -> Ragged:
    return Ragged(documents.values, documents.offsets[[0, -1]])


def split(documents: Ragged, length: int) -> Ragged:
    """Cuts each document into pieces of this length and a shorter last one, none empty."""
    counts = -(-documents.lengths // length)
    lengths = np.full(counts.sum(), length)
    lengths[np.cumsum(counts)[counts > 0] - 1] = (documents.lengths[counts > 0] - 1) % length + 1
    return Ragged.from_lengths(documents.values, lengths)
