"""What the built-in steps share: a manifest holds all of one, and each cuts text into pieces."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pydantic

from seqmill.cache.manifest import FeatureInfo, StepInfo
from seqmill.columns.examples import Examples
from seqmill.columns.tokens import Tokens
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.ragged import Ragged
from seqmill.token_preprocessors.base import StepContext, TokenPreprocessor, bos_of
from seqmill.token_preprocessors.histogram import Histogram, Totals
from seqmill.user_code.ownership import is_built_in


@options
class BuiltInStep(TokenPreprocessor):
    name: ClassVar[str]
    fits_lengths = True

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

    def _text(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Tokens:
        """The documents without their BOS, or a random chunk of each."""
        (name,) = self.consumes
        documents = examples.ids(name).without_bos(bos_of(context.features[name]))
        if self.random_chunk is None:
            return documents
        counts = np.maximum(1, -(-documents.lengths // self.random_chunk))
        skipped = rng.integers(counts) * self.random_chunk
        return documents.section(
            skipped, np.minimum(documents.lengths - skipped, self.random_chunk)
        )

    def _expected_text(self, stored: Histogram, context: StepContext) -> Histogram:
        self.check(context)
        text = stored.plus(-context.features[self.consumes[0]].add_bos)
        return text if self.random_chunk is None else text.random_chunks(self.random_chunk)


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
        if features["targets"].loss_mask:
            raise SpecError(
                f"{self.name} chooses what is predicted, and the targets have a loss mask that "
                "does so too. Remove one of the two."
            )

    def check(self, context: StepContext) -> None:
        super().check(context)
        for feature in self.produces:
            if (room := self._room(context, feature)) < 2:
                raise SpecError(
                    f"{self.name} needs a length of at least {context.lengths[feature] - room + 2} "
                    f"for {feature!r}. Pass a greater one."
                )

    def piece_length(self, context: StepContext) -> int:
        """How many tokens of text make one example."""
        return self._room(context, "inputs")

    def _room(self, context: StepContext, feature: str) -> int:
        """How many tokens fit beside BOS and EOS."""
        info = context.features[feature]
        return self._length(context, feature) - info.add_bos - info.add_eos

    def _totals(self, pieces: Histogram, added: np.ndarray | int, context: StepContext) -> Totals:
        """Of examples made from these pieces, with `added` ids in each besides BOS and EOS."""
        ends = sum(context.lengths[name] - self._room(context, name) for name in self.produces)
        return Totals(pieces.examples, float((pieces.lengths + added + ends) @ pieces.counts))

    def _examples(self, inputs: Ragged, targets: Ragged, context: StepContext) -> Examples:
        made = {"inputs": inputs, "targets": targets}
        return Examples(
            {
                name: Tokens.of(ids).with_bos(bos_of(context.features[name]))
                for name, ids in made.items()
            }
        )
