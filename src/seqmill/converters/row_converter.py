"""The options and checks that all the converters with rows of a fixed width share."""

import abc
import collections
import dataclasses
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import pydantic

from seqmill.columns.examples import Examples
from seqmill.converters.base import FeatureConverter, Features, Lengths, pad_id
from seqmill.converters.packing import rows_in_order, rows_that_fit
from seqmill.converters.row_grid import RowGrid, Rows
from seqmill.errors import SpecError, unknown
from seqmill.options import OneOrMore, options
from seqmill.ragged import Ragged

Arrays = dict[str, np.ndarray]
PadIds = Mapping[str, int]
TokenId = Annotated[int, pydantic.Field(ge=0, lt=2**31)]
# seqio takes a mapping from each name to its type, which the cache already knows.
_Names = Annotated[
    OneOrMore[str],
    pydantic.BeforeValidator(
        lambda names: tuple(names) if isinstance(names, Mapping) else names or ()
    ),
]

_PACKERS = {"fit": rows_that_fit, "in_order": rows_in_order}


@options
class RowConverter(FeatureConverter):
    _: dataclasses.KW_ONLY
    pack: bool = True
    packing: Literal["fit", "in_order"] = "fit"
    bos_id: TokenId = 0
    passthrough_features: _Names = ()
    # Accepted so that calls written for seqio run. Neither has anything to change here.
    use_custom_packing_ops: bool = False
    apply_length_check: bool = True

    def __post_init__(self) -> None:
        if self.pack and self.passthrough_features:
            raise SpecError(
                "a packed row holds several examples, so it cannot carry `passthrough_features`. "
                "Pass `pack=False`."
            )

    @abc.abstractmethod
    def _arrays(self, examples: Examples, lengths: Lengths, pad_ids: PadIds) -> Arrays: ...

    def _features(self, lengths: Lengths) -> tuple[str, ...]:
        return self.task_features

    def reads(self, lengths: Lengths) -> tuple[str, ...]:
        return (*self._features(lengths), *self.passthrough_features)

    def check(self, lengths: Lengths, features: Features) -> None:
        self._require(self._features(lengths), lengths, features)
        if unused := [name for name in features if name in lengths.keys() - self.reads(lengths)]:
            raise SpecError(
                f"{type(self).__name__} would leave out {unused[0]!r}, which has a length. "
                "Remove that length, or use a converter that reads the feature."
            )

    def convert(self, examples: Examples, lengths: Lengths, features: Features) -> Arrays:
        pad_ids = collections.defaultdict(int, {name: pad_id(f) for name, f in features.items()})
        for name in self.reads(lengths):
            _check_column(examples, name, lengths)
        arrays = self._arrays(examples, lengths, pad_ids)
        for name in self.passthrough_features:
            column = examples[name]
            if isinstance(column, Ragged):
                fill = "" if column.values.dtype.hasobject else pad_ids[name]
                column = column.padded(lengths[name], fill)
            arrays[name] = column
        return arrays

    def padding_values(self, features: Features) -> dict[str, int]:
        pad_ids = {name: pad_id(feature) for name, feature in features.items()}
        of_targets = ("decoder_input_tokens", "decoder_target_tokens", "encoder_target_tokens")
        return {
            **pad_ids,
            "encoder_input_tokens": pad_ids.get("inputs", 0),
            **dict.fromkeys(of_targets, pad_ids["targets"]),
        }

    def get_model_feature_lengths(self, task_feature_lengths: Lengths) -> dict[str, int]:
        """The width of each array."""
        lengths = task_feature_lengths
        nothing = Examples(dict.fromkeys(lengths, Ragged.empty(0)))
        arrays = self._arrays(nothing, lengths, dict.fromkeys(lengths, 0))
        passed = {name: lengths[name] for name in self.passthrough_features if name in lengths}
        return {name: array.shape[1] for name, array in arrays.items()} | passed

    def _grid(self, *features: tuple[Ragged, int]) -> RowGrid:
        """The rows for one or two features, each given with its width."""
        sizes = np.stack([ids.lengths for ids, _ in features])
        if not self.pack:
            return RowGrid.one_per_row(sizes.shape[1])
        # An example without any token would leave a gap in the segment ids.
        placed = np.flatnonzero(sizes.any(axis=0))
        widths = np.array([width for _, width in features])
        return RowGrid.from_rows(placed, _PACKERS[self.packing](sizes[:, placed], widths))

    def _segments(self, side: str, rows: Rows) -> Arrays:
        if not self.pack:
            return {}
        return {f"{side}_segment_ids": rows.segment_ids(), f"{side}_positions": rows.positions()}

    def _decoder_arrays(self, targets: Rows) -> Arrays:
        return {
            "decoder_target_tokens": targets.tokens,
            "decoder_input_tokens": targets.shifted(self.bos_id, each_segment=self.pack),
            "decoder_loss_weights": targets.weights(),
            **self._segments("decoder", targets),
        }


def _check_column(examples: Examples, name: str, lengths: Lengths) -> None:
    if name not in examples.columns:
        raise unknown("column for the converter:", name, examples.columns)
    column = examples[name]
    if not isinstance(column, Ragged):
        return
    if name not in lengths:
        raise SpecError(f"{name!r} holds lists, so it needs a length to be padded to. Pass one.")
    if (longest := column.lengths.max(initial=0)) > lengths[name]:
        raise SpecError(
            f"an example has {longest} values in {name!r}, whose length is {lengths[name]}. "
            "Pass a greater length."
        )
