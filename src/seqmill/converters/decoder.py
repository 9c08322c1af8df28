"""Rows for a decoder-only model, in seqio's names."""

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.converters.base import Features, Lengths
from seqmill.converters.row_converter import (
    Arrays,
    RowConverter,
    Specials,
    check_joinable,
    inputs_then_targets,
)
from seqmill.converters.row_grid import Rows, Segments
from seqmill.options import options


class _DecoderOnly(RowConverter):
    is_language_model = True

    def _rows(
        self, examples: Examples, text: Segments, width: int, specials: Specials
    ) -> tuple[Rows, Arrays]:
        special = specials["targets"]
        targets, first_ids = self._for_decoder(text, special)
        rows = Rows(self._grid((targets, width)), targets, width, special.pad)
        return rows, self._decoder_arrays(rows, first_ids, special) | self._task_ids(examples, rows)

    def _lm_arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        # A row that is not packed has no segment ids, so its documents run on into each other.
        cut = Segments.of_documents if self.pack else Segments.of_examples
        return self._rows(examples, cut(examples.ids("targets")), lengths["targets"], specials)[1]


@options
class LMFeatureConverter(_DecoderOnly):
    """Predicts every token of `targets` from those before it."""

    task_features = ("targets",)

    pack: bool = True

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        return self._lm_arrays(examples, lengths, specials)


@options
class PrefixLMFeatureConverter(_DecoderOnly):
    """Joins `inputs` and `targets`, and marks the inputs as visible in both directions."""

    task_features = ("inputs", "targets")

    loss_on_targets_only: bool = True

    def check(self, lengths: Lengths, features: Features) -> None:
        super().check(lengths, features)
        check_joinable(self, lengths, features)

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        inputs, special = examples.ids("inputs"), specials["targets"]
        text = inputs_then_targets(inputs, examples.ids("targets"), special)
        width = lengths["inputs"] + lengths["targets"]
        rows, arrays = self._rows(examples, Segments.of_examples(text), width, specials)
        # The decoder's inputs start with one id that is no target: a BOS, or one put in its place.
        prefixes = np.maximum(inputs.lengths - special.starts_with_bos(text), 0) + 1
        if self.pack:
            positions, visible = arrays["decoder_positions"], rows.spread(prefixes)
        else:
            positions, visible = np.arange(width, dtype=np.int32), prefixes[:, None]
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

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        if "inputs" in lengths:
            return super()._arrays(examples, lengths, specials)
        return self._lm_arrays(examples, lengths, specials)
