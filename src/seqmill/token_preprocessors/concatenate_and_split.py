"""Full rows of running text, for a plain language model."""

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.options import options
from seqmill.token_preprocessors.base import StepContext, bos_of, eos_of
from seqmill.token_preprocessors.built_in import BuiltInStep
from seqmill.token_preprocessors.histogram import Histogram, Totals


@options
class ConcatenateAndSplit(BuiltInStep):
    """Joins documents, each with its EOS, and cuts the result at the requested length.

    At length 4, `a b` and `c d e f` become `a b EOS c` and `d e f EOS`.
    """

    name = "concatenate_and_split"
    places_eos = True

    feature: str = "targets"

    @property
    def consumes(self) -> tuple[str, ...]:
        return (self.feature,)

    @property
    def produces(self) -> tuple[str, ...]:
        return (self.feature,)

    def check(self, context: StepContext) -> None:
        super().check(context)
        self._length(context, self.feature)

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        feature = context.features[self.feature]
        text = self._text(examples, context, rng)
        documents = text.with_bos(bos_of(feature)).with_eos(eos_of(feature))
        length = self._length(context, self.feature)
        return Examples({self.feature: context.joiner.cut(documents, length)})

    def expected(self, stored: Histogram, context: StepContext) -> Totals:
        feature = context.features[self.feature]
        tokens = self._expected_text(stored, context).plus(feature.add_bos + feature.add_eos).tokens
        return Totals(tokens / self._length(context, self.feature), tokens)
