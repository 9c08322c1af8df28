"""Rows for a masked language model, such as BERT."""

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.converters.base import Features, Lengths
from seqmill.converters.row_converter import Arrays, PadIds, RowConverter, TokenId
from seqmill.converters.row_grid import Rows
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

    def _arrays(self, examples: Examples, lengths: Lengths, pad_ids: PadIds) -> Arrays:
        inputs, targets, width = examples.ids("inputs"), examples.ids("targets"), lengths["inputs"]
        if len(unequal := np.flatnonzero(inputs.lengths != targets.lengths)):
            raise DataError(
                "EncoderFeatureConverter pairs inputs and targets token by token, but an example "
                f"has {inputs.lengths[unequal[0]]} and {targets.lengths[unequal[0]]} tokens. "
                "Make the inputs by masking the ids of the targets, in a token preprocessor."
            )
        grid = self._grid((inputs, width))
        masked = Rows(grid, inputs, width, pad_ids["inputs"])
        return {
            "encoder_input_tokens": masked.tokens,
            "encoder_target_tokens": Rows(grid, targets, width, pad_ids["targets"]).tokens,
            "encoder_loss_weights": masked.weights() * (masked.tokens == self.mask_id),
            **self._segments("encoder", masked),
        }
