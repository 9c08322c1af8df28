"""What a task and a reader need from a step that works on ids, at read time."""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import Self

import numpy as np

from seqmill.cache.manifest import FeatureInfo, StepInfo
from seqmill.columns.examples import Examples
from seqmill.errors import SpecError
from seqmill.hashing import digest_of
from seqmill.token_preprocessors.histogram import Histogram, Totals
from seqmill.token_preprocessors.joiner import Joiner
from seqmill.vocabularies import Vocabulary


@dataclasses.dataclass(frozen=True)
class StepContext:
    """What the caller asked for, and what the task's features are."""

    lengths: Mapping[str, int]  # a feature without a requested length is absent
    features: Mapping[str, FeatureInfo]
    joiner: Joiner = dataclasses.field(default_factory=Joiner)


class TokenPreprocessor(abc.ABC):
    """A step on a window of one task's examples.

    Ids arrive untrimmed, with their BOS if the feature has one and never with the final EOS, and
    they leave in the same form: the reader trims and adds EOS after the last step.
    """

    # True if the step puts EOS where it belongs, so that the reader adds none to what it produces.
    # None goes by the earlier steps, for one that makes ids from ids as they come.
    places_eos: bool | None = False
    # True if the step cuts what it produces to the lengths. Trimming would break such an example,
    # so the reader refuses one that a later step has made too long.
    fits_lengths: bool = False

    @property
    @abc.abstractmethod
    def consumes(self) -> tuple[str, ...]:
        """The features that the step reads."""

    @property
    @abc.abstractmethod
    def produces(self) -> tuple[str, ...]:
        """The features that the step writes."""

    @property
    def room_needed(self) -> Mapping[str, int]:
        """How many ids the step adds to a feature. The steps before it leave room for those."""
        return {}

    @functools.cached_property
    def code_digest(self) -> str:
        """Changes when a user's step is edited. A saved state holds it."""
        # Imported here, because only a user's own step needs it.
        from seqmill.user_code.identity import describe_code

        try:
            return digest_of(describe_code(self._code()))[:8]
        except SpecError:  # it refers to something that has no description, such as an open file
            return "unknown"

    def _code(self) -> object:
        return self

    def with_vocabularies(self, vocabularies: Mapping[str, Vocabulary]) -> Self:
        """The step with ids in place of any text in its options, for a manifest to record."""
        return self

    def expected(self, stored: Histogram, context: StepContext) -> Totals | None:
        """What comes of examples with these lengths, EOS included. None has a sample measured."""
        return None

    def info(self) -> StepInfo:
        """The step as the manifest records it."""
        return StepInfo(type(self).__name__, built_in=False)

    def check_features(self, features: Mapping[str, FeatureInfo]) -> None:
        """Raises SpecError if the step could not work on these features at any length."""
        for name in self.produces:
            if name not in features:
                raise SpecError(
                    f"{self.info().name} makes {name!r}, which is not an output feature. "
                    "Add it to `output_features`."
                )

    def check(self, context: StepContext) -> None:
        """Raises SpecError, before anything is read, if the step could not do its work."""
        self.check_features(context.features)

    @abc.abstractmethod
    def apply(self, examples: Examples, context: StepContext, rng: np.random.Generator) -> Examples:
        """Any number of examples, made from these alone and with no other randomness than `rng`.

        A step that joins or cuts examples returns only the features that it produces, since no
        other column describes its output. The window may be empty.
        """


def bos_of(feature: FeatureInfo) -> int | None:
    return feature.vocabulary.bos_id if feature.add_bos else None


def eos_of(feature: FeatureInfo) -> int | None:
    return feature.vocabulary.eos_id if feature.add_eos else None
