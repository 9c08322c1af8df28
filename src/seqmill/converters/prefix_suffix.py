"""Rows for a decoder-only model whose targets end in a part that is scored by itself."""

from seqmill.columns.examples import Examples
from seqmill.converters.base import Features, Lengths
from seqmill.converters.decoder import PrefixLMFeatureConverter
from seqmill.converters.row_converter import Arrays, Specials, inputs_then_targets
from seqmill.errors import SpecError
from seqmill.options import options


@options
class PrefixSuffixLMFeatureConverter(PrefixLMFeatureConverter):
    """A prefix LM on `inputs`, `targets` and `suffixes`, with `target_suffix_weights` besides.

    Those are 1 on the suffix, or on the targets of an example whose suffix is empty.
    """

    task_features = ("inputs", "targets", "suffixes")  # type: ignore[assignment]

    def check(self, lengths: Lengths, features: Features) -> None:
        super().check(lengths, features)
        if features["suffixes"].vocabulary != features["targets"].vocabulary:
            raise SpecError(
                f"{type(self).__name__} joins targets and suffixes, but their vocabularies differ. "
                "Give them the same one."
            )

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        inputs, targets, suffixes = map(examples.ids, self.task_features)
        widths = {"inputs": lengths["inputs"], "targets": lengths["targets"] + lengths["suffixes"]}
        special = specials["targets"]
        joined = inputs_then_targets(targets, suffixes, special)
        arrays = super()._arrays(examples.with_columns({"targets": joined}), widths, specials)

        # The same texts fall into the same rows. With their prefixes ending where the scored part
        # starts, the loss weights are the weights that we want.
        unscored = targets.lengths * (suffixes.lengths > 0)
        moved = {
            "inputs": inputs_then_targets(inputs, targets.trim(unscored), special),
            "targets": targets.trim(targets.lengths - unscored).followed_by(suffixes),
        }
        plain = PrefixLMFeatureConverter(pack=self.pack, packing=self.packing)
        weights = plain._arrays(examples.with_columns(dict(moved)), widths, specials)
        return arrays | {"target_suffix_weights": weights["decoder_loss_weights"]}
