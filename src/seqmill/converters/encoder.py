"""Rows for a masked language model, such as BERT."""

import dataclasses

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.converters.base import Features, Lengths
from seqmill.converters.row_converter import Arrays, RowConverter, Specials, TokenId
from seqmill.converters.row_grid import Rows, Segments
from seqmill.errors import DataError, SpecError
from seqmill.options import options


@options
class EncoderFeatureConverter(RowConverter):
    """Takes masked `inputs` and the original `targets`, and puts the loss where `mask_id` is."""

    task_features = ("inputs", "targets")

    mask_id: TokenId

    def check(self, lengths: Lengths, features: Features) -> None:
        super().check(lengths, features)
        if lengths["inputs"] != lengths["targets"]:
            raise SpecError(
                "EncoderFeatureConverter pairs inputs and targets token by token. "
                "Pass the same length for both."
            )

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        inputs, targets, width = examples.ids("inputs"), examples.ids("targets"), lengths["inputs"]
        if len(unequal := np.flatnonzero(inputs.lengths != targets.lengths)):
            raise DataError(
                "EncoderFeatureConverter pairs inputs and targets token by token, but an example "
                f"has {inputs.lengths[unequal[0]]} and {targets.lengths[unequal[0]]} tokens. "
                "Make the inputs by masking the ids of the targets, in a token preprocessor."
            )
        # The two are paired token by token, so the documents of the targets hold for both.
        cut = Segments.of_documents if self.pack else Segments.of_examples
        segments = cut(dataclasses.replace(inputs, starts=targets.starts))
        grid = self._grid((segments, width))
        masked = Rows(grid, segments, width, specials["inputs"].pad)
        original = Rows(grid, cut(targets), width, specials["targets"].pad)
        return {
            "encoder_input_tokens": masked.tokens,
            "encoder_target_tokens": original.tokens,
            "encoder_loss_weights": original.weights() * (masked.tokens == self.mask_id),
            **self._segments("encoder", masked),
            **self._task_ids(examples, original),
        }
