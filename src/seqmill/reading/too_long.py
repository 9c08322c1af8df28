"""Fits a task's examples to the lengths asked for, adds their EOS, and counts what that costs."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np

from seqmill.cache.manifest import FeatureInfo
from seqmill.columns.examples import Column, Examples
from seqmill.columns.tokens import Tokens
from seqmill.errors import DataError
from seqmill.ragged import Ragged, offsets_of
from seqmill.records.decoding import absence_column, skipped_column
from seqmill.token_preprocessors.base import bos_of

TooLong = Literal["trim", "trim_start", "drop", "split"]
Policy = TooLong | Literal["refuse"]  # for what a step has already cut to fit


class Trimmed(NamedTuple):
    """How many examples were trimmed or dropped, and how many tokens that lost."""

    examples: int = 0
    tokens: int = 0


Losses = dict[str, Trimmed]  # by feature


def add_losses(*all_losses: Mapping[str, Trimmed]) -> Losses:
    total: Losses = {}
    for losses in all_losses:
        for name, (examples, tokens) in losses.items():
            before = total.get(name, Trimmed())
            total[name] = Trimmed(before.examples + examples, before.tokens + tokens)
    return total


def count_losses(lost: Mapping[str, np.ndarray]) -> Losses:
    """The sums, from the tokens that each example lost in each feature."""
    counted = {
        name: Trimmed(int(np.count_nonzero(each)), int(each.sum())) for name, each in lost.items()
    }
    return {name: each for name, each in counted.items() if each.examples}


def token_counts(examples: Examples, features: Collection[str]) -> dict[str, np.ndarray]:
    """Each example's tokens, in those of the features that are plain lists of ids here."""
    return {
        name: column.lengths
        for name, column in examples.columns.items()
        if name in features and isinstance(column, Ragged)
    }


@dataclasses.dataclass(frozen=True, eq=False)
class Fitted:
    examples: Examples
    cuts: dict[str, np.ndarray]  # what each of them lost, for the features that were trimmed
    dropped: Losses  # the examples that are not among them


@dataclasses.dataclass(frozen=True)
class Fitter:
    task: str
    features: Mapping[str, FeatureInfo]
    lengths: Mapping[str, int]
    policies: Mapping[str, Policy]  # a list without one is trimmed
    eos_ids: Mapping[str, int]  # of the features that get their EOS here
    drops_untrained: bool  # examples of which no token that a loss mask trains on is left
    # Features that a user's step made, and for which the caller chose no `too_long`.
    made: frozenset[str] = frozenset()

    def room(self, name: str) -> int:
        return self.lengths[name] - (name in self.eos_ids)

    def fit(self, examples: Examples, columns: Collection[str]) -> Fitted:
        kept: dict[str, Column] = {name: examples[name] for name in columns}
        lists = [name for name, column in kept.items() if isinstance(column, Ragged)]
        cuts, goes, to_split = {}, np.zeros(len(examples), bool), None
        for name in lists:
            ids = whole = examples.ids(name)
            if name in self.lengths:
                policy = self.policies.get(name, "trim")
                if name in self.made:
                    self._check_made(name, examples)
                if policy == "drop":
                    goes |= ids.lengths > self.room(name)
                to_split = name if policy == "split" else to_split
                ids = self._shortened(name, ids, policy)
            cut = whole.lengths - ids.lengths + examples.columns.get(skipped_column(name), 0)
            if cut.any():
                cuts[name] = cut
            if self.drops_untrained:
                goes |= ~ids.has_trained() & (whole.lengths > 0)
            if name in self.eos_ids:
                absent = np.asarray(examples.columns.get(absence_column(name), False))
                ids = ids.append(self.eos_ids[name], ~absent | (whole.lengths > 0))
            kept[name] = ids
        fitted = self._without(Fitted(Examples(kept), cuts, {}), goes)
        return self._in_pieces(fitted, to_split) if to_split else fitted

    def _check_made(self, name: str, examples: Examples) -> None:
        """Only its maker knows whether a feature can be trimmed, unless it runs beside another.

        Masked inputs, say, are as long as their targets, and the two are cut at the same place.
        """
        counts, room = token_counts(examples, self.features), self.room(name)
        breaks = counts[name] > room
        for other in counts.keys() & self.lengths.keys() - {name}:
            if self.room(other) == room and self.policies.get(other) == "trim":
                breaks &= counts[other] != counts[name]
        if breaks.any():
            raise DataError(
                f"task {self.task}: a read-time step made {name!r} "
                f"{counts[name][breaks].max() - room} too long for its length, "
                f"{self.lengths[name]}, and trimming may break the example.\nHave the function "
                "fit it to its `lengths` parameter, with room for any EOS, or choose with "
                'too_long="trim", "trim_start" or "drop".'
            )

    def _shortened(self, name: str, ids: Tokens, policy: Policy) -> Tokens:
        room, feature = self.room(name), self.features.get(name)
        longest = ids.lengths.max(initial=0)
        if longest <= room or policy in ("drop", "split"):
            return ids
        if policy == "refuse":
            excess = longest - room
            raise DataError(
                f"task {self.task}: a read-time step made {name!r} to fit its length, "
                f"{self.lengths[name]}, and a later step made it {excess} longer. Trimming would "
                "break the example.\nPut a token in front with the feature's `prefix_token`, or "
                f"have room left for it with `adds: {{{name}: {excess}}}` on the `map_tokens` step."
            )
        if policy == "trim" or not room:
            is_chat = feature is not None and feature.loss_mask == "turns"
            return ids.trim_turns(room) if is_chat else ids.trim(room)
        if feature is None:
            return ids.trim_start(room)
        # A chat's BOS is written by its template.
        bos = feature.vocabulary.bos_id if feature.loss_mask else bos_of(feature)
        if bos is None:
            return ids.trim_start(room)
        has_bos = ids.starts_with(bos)
        return ids.drop_first(has_bos).trim_start(room - has_bos).prepend(bos, has_bos)

    def _in_pieces(self, fitted: Fitted, name: str) -> Fitted:
        """Cuts one feature, whose last piece keeps the EOS, and repeats the other columns."""
        ids, length = fitted.examples.ids(name), self.lengths[name]
        counts = -(-ids.lengths // length)
        sources = np.repeat(np.arange(len(ids)), counts)
        others = {each: fitted.examples[each] for each in fitted.examples.columns if each != name}
        pieces = Examples(others).take(sources).with_columns({name: ids.split(length)})
        is_first = np.arange(len(sources)) == offsets_of(counts)[sources]
        cuts = {each: cut[sources] * is_first for each, cut in fitted.cuts.items()}
        untrained = ~pieces.ids(name).has_trained() & self.drops_untrained
        return self._without(Fitted(pieces, cuts, fitted.dropped), untrained)

    def _without(self, fitted: Fitted, goes: np.ndarray) -> Fitted:
        if not goes.any():
            return fitted
        examples, cuts = fitted.examples, fitted.cuts
        counts = token_counts(examples, self.features)
        lost = {name: (each + cuts.get(name, 0))[goes] for name, each in counts.items()}
        dropped = add_losses(fitted.dropped, count_losses(lost))
        return Fitted(examples.take(~goes), {each: cuts[each][~goes] for each in cuts}, dropped)
