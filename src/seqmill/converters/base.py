"""What a reader needs from something that turns examples into a model's arrays."""

import abc
import json
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from seqmill.cache.manifest import FeatureInfo
from seqmill.columns.examples import Column, Examples
from seqmill.errors import SpecError

Lengths = Mapping[str, int]
Features = Mapping[str, FeatureInfo]


class FeatureConverter(abc.ABC):
    """Turns a window of examples into rows. A converter of your own needs only `convert`."""

    # The features that must exist and have a length.
    task_features: ClassVar[tuple[str, ...]] = ()
    # Whether it trains on running text, so that a long document is better cut up than trimmed.
    is_language_model: ClassVar[bool] = False

    @property
    def row_per_example(self) -> bool:
        """Whether each row is made of one example alone, in the order of the examples."""
        return False

    def gives_row(
        self, examples: Examples, lengths: Lengths, features: Features
    ) -> np.ndarray | None:
        """With `row_per_example`, which examples get a row. None if all always do."""
        return None

    @abc.abstractmethod
    def convert(
        self, examples: Examples, lengths: Lengths, features: Features
    ) -> Mapping[str, Column]:
        """Arrays with one entry per row, for examples that are trimmed and have their EOS.

        Every example must come out, and the same window must give the same rows: a reader
        resumes by converting a window again. An empty window gives arrays with no rows, from
        which the reader learns their shapes and types.
        """

    def check(self, lengths: Lengths, features: Features) -> None:
        """Raises SpecError, before anything is read, if `convert` could not do its work."""
        self._require(self.task_features, lengths, features)

    def _require(self, names: tuple[str, ...], lengths: Lengths, features: Features) -> None:
        for name in names:
            if name not in features:
                raise SpecError(
                    f"{type(self).__name__} needs a feature called {name!r}, and the data has "
                    f"{', '.join(features) or 'none'}. Rename a feature or use another converter."
                )
            if lengths.get(name) is None:
                raise SpecError(
                    f"{type(self).__name__} needs a length for {name!r}. "
                    f"Pass lengths such as {dict.fromkeys(names, 512)}."
                )

    def reads(self, lengths: Lengths) -> tuple[str, ...]:
        """The only columns that `convert` uses, so that no other is decoded; empty for all."""
        return ()

    def padding_values(self, features: Features) -> dict[str, int]:
        """What fills each array in a row that only completes a batch; 0 if it is not listed."""
        return {}

    def finish_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        """The batch with any arrays that describe it as a whole and not row by row."""
        return batch

    def describe(self) -> dict[str, Any]:
        """The settings as JSON data. A saved state is refused if they differ."""
        settings = json.dumps(vars(self), skipkeys=True, default=lambda value: type(value).__name__)
        return {"converter": type(self).__qualname__, **json.loads(settings)}


def pad_id(feature: FeatureInfo) -> int:
    """The id that fills rows of tokens: the vocabulary's own, or 0 if it has none."""
    return feature.vocabulary.pad_id or 0
