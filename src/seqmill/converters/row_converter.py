"""The options and checks that all the converters with rows of a fixed width share."""

import abc
import collections
import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from seqmill.columns.examples import TASK_COLUMN, Examples
from seqmill.columns.tokens import Tokens
from seqmill.converters.base import FeatureConverter, Features, Lengths, pad_id
from seqmill.converters.packing import rows_in_order, rows_that_fit
from seqmill.converters.row_grid import RowGrid, Rows, Segments
from seqmill.converters.special_ids import SpecialIds
from seqmill.errors import SpecError, unknown
from seqmill.options import OneOrMore, options
from seqmill.ragged import Ragged

Arrays = dict[str, np.ndarray]
Specials = Mapping[str, SpecialIds]  # by feature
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
    bos_id: TokenId | None = None  # by default, as suits the vocabulary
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

    @property
    def row_per_example(self) -> bool:
        return not self.pack

    def describe(self) -> dict[str, Any]:
        # The first input moves no example, and saved states of 0.1.0 have 0 for the default.
        return super().describe() | {"bos_id": self.bos_id or 0}

    @abc.abstractmethod
    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays: ...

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
        specials: dict[str, SpecialIds] = collections.defaultdict(SpecialIds)
        specials.update({name: SpecialIds.of(feature) for name, feature in features.items()})
        for name in self.reads(lengths):
            _check_column(examples, name, lengths)
        arrays = self._arrays(examples, lengths, specials)
        if TASK_COLUMN in examples.columns and not self.pack:
            arrays[TASK_COLUMN] = np.asarray(examples[TASK_COLUMN])
        for name in self.passthrough_features:
            column = examples[name]
            if isinstance(column, Ragged):
                fill = "" if column.values.dtype.hasobject else specials[name].pad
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
        arrays = self._arrays(nothing, lengths, dict.fromkeys(lengths, SpecialIds()))
        passed = {name: lengths[name] for name in self.passthrough_features if name in lengths}
        return {name: array.shape[1] for name, array in arrays.items()} | passed

    def _grid(self, *features: tuple[Segments, int]) -> RowGrid:
        """The rows for one or two features, each given with its width."""
        sizes = np.stack([segments.example_lengths for segments, _ in features])
        if not self.pack:
            return RowGrid.one_per_row(sizes.shape[1])
        # An example without any token would leave a gap in the segment ids.
        placed = np.flatnonzero(sizes.any(axis=0))
        widths = np.array([width for _, width in features])
        return RowGrid.from_rows(placed, _PACKERS[self.packing](sizes[:, placed], widths))

    def _task_ids(self, examples: Examples, rows: Rows) -> Arrays:
        """Which task each token is from, if the read asks. `convert` sees to unpacked rows."""
        if not self.pack or TASK_COLUMN not in examples.columns:
            return {}
        return {TASK_COLUMN: rows.spread(np.asarray(examples[TASK_COLUMN]), padding=-1)}

    def _segments(self, side: str, rows: Rows) -> Arrays:
        if not self.pack:
            return {}
        return {f"{side}_segment_ids": rows.segment_ids(), f"{side}_positions": rows.positions()}

    def _for_decoder(self, text: Segments, special: SpecialIds) -> tuple[Segments, np.ndarray]:
        """What the decoder is to predict, and its first input in each segment.

        A text's own BOS is such an input, and no target.
        """
        has_bos = special.starts_with_bos(text.ids)
        first_ids = np.where(has_bos, special.bos or 0, self._start_id(special))
        return Segments(text.ids.drop_first(has_bos), text.counts), first_ids

    def _start_id(self, special: SpecialIds) -> int:
        return special.start if self.bos_id is None else self.bos_id

    def _decoder_arrays(self, targets: Rows, first_ids: np.ndarray, special: SpecialIds) -> Arrays:
        on_padding = self._start_id(special) if self.pack else None
        return {
            "decoder_target_tokens": targets.tokens,
            "decoder_input_tokens": targets.shifted(first_ids, on_padding),
            "decoder_loss_weights": targets.weights(),
            **self._segments("decoder", targets),
        }


def check_joinable(converter: FeatureConverter, lengths: Lengths, features: Features) -> None:
    if "inputs" in lengths and features["inputs"].vocabulary != features["targets"].vocabulary:
        raise SpecError(
            f"{type(converter).__name__} joins inputs and targets, but their vocabularies differ. "
            "Give them the same one, or use EncDecFeatureConverter."
        )


def inputs_then_targets(inputs: Tokens, targets: Tokens, special: SpecialIds) -> Tokens:
    """One text for each example, which has no second BOS in its middle."""
    return inputs.followed_by(
        targets.drop_first(special.starts_with_bos(targets) & (inputs.lengths > 0))
    )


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
