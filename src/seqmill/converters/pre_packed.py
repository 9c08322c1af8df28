"""Converters for examples that are packed rows already."""

import dataclasses
from typing import ClassVar

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.converters.base import FeatureConverter, Features, Lengths, pad_id
from seqmill.converters.row_converter import Arrays, TokenId
from seqmill.errors import DataError, SpecError
from seqmill.options import options


@options
class _PrePacked(FeatureConverter):
    _: dataclasses.KW_ONLY
    # Accepted so that calls written for seqio run. None has anything to change here.
    pack: bool = False
    use_custom_packing_ops: bool = False
    apply_length_check: bool = True

    @property
    def row_per_example(self) -> bool:
        return True

    def check(self, lengths: Lengths, features: Features) -> None:
        """The columns that are read need not be features, nor be named as the lengths are."""
        for name in set(self.task_features) - lengths.keys():
            raise SpecError(
                f"{type(self).__name__} needs a length for {name!r}. "
                f"Pass lengths such as {dict.fromkeys(self.task_features, 512)}."
            )


@options
class PrePackedLMFeatureConverter(_PrePacked):
    """Takes examples that hold a decoder's arrays, each as long as `targets` is asked to be."""

    task_features: ClassVar[tuple[str, ...]] = ("targets",)

    def reads(self, lengths: Lengths) -> tuple[str, ...]:
        kinds = ("input_tokens", "loss_weights", "positions", "segment_ids", "target_tokens")
        return tuple(f"decoder_{kind}" for kind in kinds)

    def convert(self, examples: Examples, lengths: Lengths, features: Features) -> Arrays:
        width, arrays = sum(lengths[name] for name in self.task_features), {}
        for name in self.reads(lengths):
            column = examples.ids(name)
            for length in column.lengths[column.lengths != width]:
                raise DataError(
                    f"{type(self).__name__} got a row of {length} values in {name!r}, and the "
                    f"lengths add up to {width}.\nPass the lengths that the rows were packed to, "
                    "and add no EOS to these features."
                )
            arrays[name] = column.values.reshape(-1, width).astype(np.int32)
        return arrays


@options
class PrePackedPrefixLMFeatureConverter(PrePackedLMFeatureConverter):
    """The same with `decoder_causal_attention`, at the lengths of `inputs` and `targets` added."""

    task_features = ("inputs", "targets")

    def reads(self, lengths: Lengths) -> tuple[str, ...]:
        return (*super().reads(lengths), "decoder_causal_attention")


@options
class PrePackedEncDecFeatureConverter(_PrePacked):
    """Takes packed `inputs` and `targets`, each with its `_segment_ids` and `_positions`."""

    task_features = ("inputs", "targets")

    _: dataclasses.KW_ONLY
    bos_id: TokenId = 0

    def __post_init__(self) -> None:
        if self.pack:
            raise SpecError("these rows are packed already. Leave `pack` out.")

    def check(self, lengths: Lengths, features: Features) -> None:
        self._require(self.task_features, lengths, features)

    def reads(self, lengths: Lengths) -> tuple[str, ...]:
        parts = ("", "_segment_ids", "_positions")
        return tuple(name + part for name in self.task_features for part in parts)

    def padding_values(self, features: Features) -> dict[str, int]:
        of_decoder = ("decoder_input_tokens", "decoder_target_tokens")
        return {
            "encoder_input_tokens": pad_id(features["inputs"]),
            **dict.fromkeys(of_decoder, pad_id(features["targets"])),
        }

    def convert(self, examples: Examples, lengths: Lengths, features: Features) -> Arrays:
        def padded(name: str, part: str = "") -> np.ndarray:
            rows = examples.ids(name + part).trim(lengths[name])
            return rows.padded(lengths[name], 0 if part else pad_id(features[name])).astype(
                np.int32
            )

        arrays = {
            side + part: padded(name, part)
            for side, name in (("encoder", "inputs"), ("decoder", "targets"))
            for part in ("_segment_ids", "_positions")
        }
        targets, segments = padded("targets"), arrays["decoder_segment_ids"]
        starts = np.diff(segments, prepend=-1) != 0
        return arrays | {
            "encoder_input_tokens": padded("inputs"),
            "decoder_target_tokens": targets,
            "decoder_input_tokens": np.where(starts, np.int32(self.bos_id), np.roll(targets, 1, 1)),
            "decoder_loss_weights": (segments > 0).astype(np.int32),
        }
