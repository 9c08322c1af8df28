"""Rows for a decoder-only model."""

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.converters.base import Features, Lengths
from seqmill.converters.row_converter import Arrays, PadIds, RowConverter
from seqmill.converters.row_grid import Rows
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.ragged import Ragged, alternating


class _DecoderOnly(RowConverter):
    def _rows(self, ids: Ragged, width: int, pad_ids: PadIds) -> Rows:
        return Rows(self._grid((ids, width)), ids, width, pad_ids["targets"])

    def _lm_arrays(self, examples: Examples, lengths: Lengths, pad_ids: PadIds) -> Arrays:
        return self._decoder_arrays(
            self._rows(examples.ids("targets"), lengths["targets"], pad_ids)
        )


@options
class LMFeatureConverter(_DecoderOnly):
    """Predicts every token of `targets` from those before it."""

    task_features = ("targets",)

    pack: bool = True

    def _arrays(self, examples: Examples, lengths: Lengths, pad_ids: PadIds) -> Arrays:
        return self._lm_arrays(examples, lengths, pad_ids)


@options
class PrefixLMFeatureConverter(_DecoderOnly):
    """Joins `inputs` and `targets`, and marks the inputs as visible in both directions."""

    task_features = ("inputs", "targets")

    loss_on_targets_only: bool = True

    def check(self, lengths: Lengths, features: Features) -> None:
        super().check(lengths, features)
        if "inputs" in lengths and features["inputs"].vocabulary != features["targets"].vocabulary:
            raise SpecError(
                f"{type(self).__name__} joins inputs and targets, but their vocabularies differ. "
                "Give them the same one, or use EncDecFeatureConverter."
            )

    def _arrays(self, examples: Examples, lengths: Lengths, pad_ids: PadIds) -> Arrays:
        inputs, targets = examples.ids("inputs"), examples.ids("targets")
        width = lengths["inputs"] + lengths["targets"]
        rows = self._rows(_side_by_side(inputs, targets), width, pad_ids)
        arrays = self._decoder_arrays(rows)
        # The decoder's inputs are shifted, so the prefix reaches one position further in them.
        if self.pack:
            positions, visible = arrays["decoder_positions"], rows.spread(inputs.lengths + 1)
        else:
            positions = np.arange(width, dtype=np.int32)
            visible = inputs.lengths.astype(np.int32)[:, None] + 1
        arrays["decoder_causal_attention"] = (positions < visible).astype(np.int32)
        if self.loss_on_targets_only:
            arrays["decoder_loss_weights"] *= positions >= visible - 1
        return arrays


@options
class DecoderFeatureConverter(PrefixLMFeatureConverter):
    """A prefix LM if `inputs` has a length, and otherwise a plain LM."""

    pack: bool = True

    def _features(self, lengths: Lengths) -> tuple[str, ...]:
        return self.task_features if "inputs" in lengths else LMFeatureConverter.task_features

    def _arrays(self, examples: Examples, lengths: Lengths, pad_ids: PadIds) -> Arrays:
        if "inputs" in lengths:
            return super()._arrays(examples, lengths, pad_ids)
        return self._lm_arrays(examples, lengths, pad_ids)


def _side_by_side(left: Ragged, right: Ragged) -> Ragged:
    is_left = alternating(left.lengths, right.lengths)
    values = np.empty(len(is_left), np.int32)
    values[is_left] = left.values
    values[~is_left] = right.values
    return Ragged(values, left.offsets + right.offsets)
