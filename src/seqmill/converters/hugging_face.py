"""Rows with the names and types that the models of transformers take."""

import dataclasses
from typing import Any

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.columns.tokens import IGNORED_LABEL, Tokens
from seqmill.converters.base import Features, Lengths, pad_id
from seqmill.converters.row_converter import (
    Arrays,
    RowConverter,
    Specials,
    check_joinable,
    inputs_then_targets,
)
from seqmill.converters.row_grid import Rows, Segments
from seqmill.errors import SpecError
from seqmill.options import options


class _ForTransformers(RowConverter):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bos_id is not None:
            raise SpecError(
                "the model shifts the labels itself, so `bos_id` has no effect here. "
                "Set `add_bos` on the feature instead."
            )
        if self.pack and not self.is_language_model:
            raise SpecError(
                f"{type(self).__name__} cannot pack: the model would not keep the examples of a "
                "row apart. Remove `pack`."
            )

    def _rows(self, segments: Segments, width: int, pad: int) -> Rows:
        return Rows(self._grid((segments, width)), segments, width, pad)


@options
class CausalLMFeatureConverter(_ForTransformers):
    """For a decoder-only model. If `inputs` has a length, it comes first and is not trained on."""

    task_features = ("targets",)
    is_language_model = True

    pack: bool = True
    _: dataclasses.KW_ONLY
    cumulative_lengths: bool = False  # for flash attention

    def gives_row(self, examples: Examples, lengths: Lengths, features: Features) -> np.ndarray:
        return (super().convert(examples, lengths, features)["labels"] != IGNORED_LABEL).any(axis=1)

    def _features(self, lengths: Lengths) -> tuple[str, ...]:
        return ("inputs", "targets") if "inputs" in lengths else self.task_features

    def check(self, lengths: Lengths, features: Features) -> None:
        super().check(lengths, features)
        check_joinable(self, lengths, features)

    def convert(self, examples: Examples, lengths: Lengths, features: Features) -> Arrays:
        arrays = super().convert(examples, lengths, features)
        # A text of one token has nothing to predict, and a batch without a label has the loss NaN.
        if (kept := (arrays["labels"] != IGNORED_LABEL).any(axis=1)).all():
            return arrays
        return {name: array[kept] for name, array in arrays.items()}

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        text, special = examples.ids("targets"), specials["targets"]
        if "inputs" in lengths:
            inputs = examples.ids("inputs")
            untrained = Tokens(inputs.values, inputs.offsets, np.zeros(len(inputs.values), bool))
            text = inputs_then_targets(untrained, text, special)
        width = sum(lengths[name] for name in self._features(lengths))
        rows = self._rows(Segments.of_documents(text), width, special.pad)
        positions = rows.positions()
        arrays = _causal_arrays(rows, positions) | {"position_ids": positions.astype(np.int64)}
        if self.pack:  # given this mask, the model would ignore where the positions start again
            del arrays["attention_mask"]
        return arrays | self._task_ids(examples, rows)

    def padding_values(self, features: Features) -> dict[str, int]:
        return {"input_ids": pad_id(features["targets"]), "labels": IGNORED_LABEL}

    def finish_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Counts through the rows as if they were laid end to end."""
        if not self.cumulative_lengths:
            return batch
        starts = batch["position_ids"] == 0
        # The padding at the end of a row, where every position is 0, makes one sequence.
        is_padding = np.logical_and.accumulate(starts[:, ::-1], axis=1)[:, ::-1]
        starts[:, 1:] &= ~is_padding[:, :-1]
        edges = np.append(np.flatnonzero(starts), starts.size).astype(np.int32)
        longest = int(np.diff(edges).max(initial=0))
        lengths = {"cu_seq_lens_q": edges, "cu_seq_lens_k": edges}
        return batch | lengths | {"max_length_q": longest, "max_length_k": longest}


@options
class Seq2SeqFeatureConverter(_ForTransformers):
    """For T5, BART and their kin, which make the decoder's inputs from the labels themselves."""

    task_features = ("inputs", "targets")

    pack: bool = False

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        inputs, targets = (
            self._rows(Segments.of_examples(examples.ids(name)), lengths[name], specials[name].pad)
            for name in self.task_features
        )
        return {**_input_arrays(inputs), "labels": _labels(targets, targets.weights() > 0)}

    def padding_values(self, features: Features) -> dict[str, int]:
        return {"input_ids": pad_id(features["inputs"]), "labels": IGNORED_LABEL}


@options
class PreferenceFeatureConverter(_ForTransformers):
    """The better and the worse answer to a prompt, each after that prompt, as DPO takes them."""

    task_features = ("chosen", "rejected")

    pack: bool = False

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        arrays = {}
        for side in self.task_features:
            text = Segments.of_examples(examples.ids(side))
            rows = self._rows(text, lengths[side], specials[side].pad)
            for name, array in _causal_arrays(rows, rows.positions()).items():
                arrays[f"{side}_{name}"] = array
        return arrays

    def padding_values(self, features: Features) -> dict[str, int]:
        pad_ids = {f"{side}_input_ids": pad_id(features[side]) for side in self.task_features}
        return pad_ids | {f"{side}_labels": IGNORED_LABEL for side in self.task_features}


def _input_arrays(rows: Rows) -> Arrays:
    tokens, filled = rows.tokens.astype(np.int64), rows.filled().astype(np.int64)
    return {"input_ids": tokens, "attention_mask": filled}


def _causal_arrays(rows: Rows, positions: np.ndarray) -> Arrays:
    # The model would predict a document's first token from the end of the document before it.
    return {**_input_arrays(rows), "labels": _labels(rows, (rows.weights() > 0) & (positions > 0))}


def _labels(rows: Rows, is_trained: np.ndarray) -> np.ndarray:
    return np.where(is_trained, rows.tokens, np.int64(IGNORED_LABEL))
