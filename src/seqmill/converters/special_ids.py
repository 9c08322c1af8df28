"""The ids that a converter adds to a feature, or looks for in it."""

import dataclasses
from typing import Self

import numpy as np

from seqmill.cache.manifest import FeatureInfo
from seqmill.converters.base import pad_id
from seqmill.ragged import Ragged


@dataclasses.dataclass(frozen=True)
class SpecialIds:
    pad: int = 0
    start: int = 0  # the decoder's first input, where a text has no BOS of its own
    bos: int | None = None
    eos: int | None = None

    @classmethod
    def of(cls, feature: FeatureInfo) -> Self:
        vocabulary = feature.vocabulary
        # T5 starts with its padding, 0. Elsewhere 0 may be any token, such as GPT-2's `!`.
        may_have_bos = vocabulary.bos_id is not None and (feature.add_bos or feature.loss_mask)
        if vocabulary.pad_id == 0 and not may_have_bos:
            return cls()
        ids = [vocabulary.bos_id, vocabulary.eos_id, vocabulary.pad_id, 0]
        start = next(id_ for id_ in ids if id_ is not None)
        return cls(pad_id(feature), start, vocabulary.bos_id, vocabulary.eos_id)

    def starts_with_bos(self, ids: Ragged) -> np.ndarray:
        if self.bos is None:
            return np.zeros(len(ids), bool)
        # Where one id is both BOS and EOS, a text that has nothing else is the end of a document.
        return ids.starts_with(self.bos) & (ids.lengths > (self.bos == self.eos))
