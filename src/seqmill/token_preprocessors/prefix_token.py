"""The `prefix_token` of a feature that the read-time steps make."""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import pydantic

from seqmill.cache.manifest import StepInfo
from seqmill.columns.examples import Examples
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.token_preprocessors.base import StepContext, TokenPreprocessor, bos_of


@options
class PrefixToken(TokenPreprocessor):
    """Puts one id before a feature's ids, and after its BOS. A Task adds this step by itself."""

    name = "prefix_token"
    places_eos = None

    feature: str
    token_id: pydantic.NonNegativeInt

    @classmethod
    def of(cls, feature: str, token: str, id_of: Callable[[str], int | None]) -> Self:
        if (token_id := id_of(token)) is None:
            raise SpecError(
                f"the `prefix_token` of {feature!r}, {token!r}, is not a token of the vocabulary. "
                "Add it to the vocabulary's reserved tokens."
            )
        return cls(feature, token_id)

    @property
    def consumes(self) -> tuple[str, ...]:
        return (self.feature,)

    @property
    def produces(self) -> tuple[str, ...]:
        return (self.feature,)

    @property
    def room_needed(self) -> Mapping[str, int]:
        return {self.feature: 1}

    def info(self) -> StepInfo:
        return StepInfo(self.name, {"feature": self.feature, "token_id": self.token_id})

    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        ids, bos = examples.ids(self.feature), bos_of(context.features[self.feature])
        prefixed = ids.without_bos(bos).prepend(self.token_id, np.ones(len(ids), bool))
        if bos is not None:
            prefixed = prefixed.prepend(bos, ids.starts_with(bos))
        return examples.with_columns({self.feature: prefixed})
