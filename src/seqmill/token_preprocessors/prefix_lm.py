"""The objective that continues a text from a random point."""

from typing import Annotated

import numpy as np
import pydantic

from seqmill.columns.examples import Examples
from seqmill.options import options
from seqmill.ragged import Ragged, alternating
from seqmill.token_preprocessors.base import StepContext
from seqmill.token_preprocessors.built_in import Objective
from seqmill.token_preprocessors.histogram import Histogram, Totals


@options
class PrefixLM(Objective):
    """Cuts each document into pieces as long as the inputs, and each piece in two.

    `a b c d e` becomes inputs `a b` and targets `c d e`.
    """

    name = "prefix_lm"

    # The mean share of a piece that becomes the targets, if their length allows it.
    noise_density: Annotated[float, pydantic.Field(gt=0, le=0.5)] = 0.5

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        pieces = self._text(examples, context, rng).split(self.piece_length(context))
        most = pieces.lengths - 1
        least = np.rint((1 - 2 * self.noise_density) * most).astype(np.int64)
        least = np.maximum(least, pieces.lengths - self._room(context, "targets"))
        prefixes = rng.integers(np.clip(least, 1, most), most, endpoint=True)
        rests = pieces.lengths - prefixes
        in_prefix = alternating(prefixes, rests)
        inputs = Ragged.from_lengths(pieces.values[in_prefix], prefixes)
        return self._examples(
            inputs, Ragged.from_lengths(pieces.values[~in_prefix], rests), context
        )

    def expected(self, stored: Histogram, context: StepContext) -> Totals:
        text = self._expected_text(stored, context)
        return self._totals(text.split(self.piece_length(context)), 0, context)
