"""Full rows of running text, for a plain language model."""

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.options import options
from seqmill.token_preprocessors.base import StepContext
from seqmill.token_preprocessors.built_in import BuiltInStep, joined, split, with_bos, without_bos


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
        text = self._chunks(without_bos(examples.ids(self.feature), feature), rng)
        documents = with_bos(text, feature)
        if feature.add_eos and feature.vocabulary.eos_id is not None:
            documents = documents.append(feature.vocabulary.eos_id, np.ones(len(documents), bool))
        length = self._length(context, self.feature)
        return Examples({self.feature: split(joined(documents), length)})
