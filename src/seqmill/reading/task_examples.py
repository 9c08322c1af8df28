"""Turns a task's stored records into its examples: read-time steps, then fitting and EOS."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from seqmill.cache.manifest import TEXT_SUFFIX, Manifest
from seqmill.columns.examples import Column, Examples
from seqmill.columns.tokens import MASK_SUFFIX
from seqmill.errors import DataError, SpecError, naming
from seqmill.ragged import Ragged
from seqmill.reading.too_long import Fitted, Fitter, Policy, TooLong
from seqmill.records.decoding import absence_column, decode_records
from seqmill.records.field import Field
from seqmill.token_preprocessors import TokenPreprocessor
from seqmill.token_preprocessors.base import eos_of
from seqmill.token_preprocessors.chain import StepChain
from seqmill.token_preprocessors.joiner import Joiner


class ExampleMaker:
    """`too_long` is the caller's choice. Without one, a language model gets documents in pieces."""

    def __init__(
        self,
        manifest: Manifest,
        steps: Sequence[TokenPreprocessor],
        lengths: Mapping[str, int],
        too_long: TooLong | Mapping[str, TooLong] | None = None,
        *,
        for_language_model: bool = False,
        drops_untrained: bool = True,
    ) -> None:
        self._task, self._fields, self._features = manifest.task, manifest.fields, manifest.features
        self.steps, self.chain = steps, StepChain(steps, self._features, lengths)
        self._longest = dict.fromkeys(self._features, 0)
        for split in manifest.splits.values():
            for name, counts in split.counts.features.items():
                self._longest[name] = max(self._longest.get(name, 0), counts.longest)
        self._has_ids = {
            name for name, each in self._features.items() if self._longest[name] > each.add_bos
        }
        self._optional = [
            name
            for name, feature in self._features.items()
            if name in self._fields and not feature.required and name not in self.chain.produces
        ]
        self.masked = [name for name, feature in self._features.items() if feature.loss_mask]
        eos_ids = {
            name: eos
            for name, feature in self._features.items()
            if (eos := eos_of(feature)) is not None and name not in self.chain.has_eos_placed
        }
        policies: dict[str, Policy] = {}
        self.fitter = Fitter(self._task, self._features, lengths, policies, eos_ids, False)
        with naming(f"task {self._task}"):
            policies |= self._policies(manifest, too_long, for_language_model)
        if not manifest.from_seqio and not isinstance(too_long, str):
            trimmed = {name for name, policy in policies.items() if policy == "trim"}
            made = frozenset(self.chain.produces & trimmed).difference(too_long or ())
            self.fitter = dataclasses.replace(self.fitter, made=made)
        if drops_untrained and any(map(self.may_be_too_long, self.masked)):
            self.fitter = dataclasses.replace(self.fitter, drops_untrained=True)

    def allow_trimming(self, names: Collection[str]) -> None:
        """Also where a user's step made these features."""
        self.fitter = dataclasses.replace(self.fitter, made=self.fitter.made.difference(names))

    def may_be_too_long(self, name: str) -> bool:
        has_length = name in self.fitter.lengths
        return has_length and (bool(self.steps) or self._longest[name] > self.fitter.room(name))

    @property
    def splits(self) -> bool:
        return "split" in self.fitter.policies.values()

    @property
    def is_one_to_one(self) -> bool:
        """Whether each record gives one example, which depends on nothing else."""
        drops = "drop" in self.fitter.policies.values() or self.fitter.drops_untrained
        return not (self.steps or self.splits or drops)

    def _policies(
        self,
        manifest: Manifest,
        too_long: TooLong | Mapping[str, TooLong] | None,
        for_language_model: bool,
    ) -> dict[str, Policy]:
        """What is done about each feature that can be too long."""
        present = sorted(self._has_ids | self.chain.produces)
        # A list that passes through may be aligned with the ids, and could not follow their cuts.
        lists = [
            name
            for name, field in self._fields.items()
            if field.is_list and name in self.fitter.lengths and name not in self._features
        ]
        # With a loss mask it is no running text: a piece would hold an answer without its prompt.
        is_document = present == ["targets"] and not self._features["targets"].loss_mask
        splits = for_language_model and is_document and not lists and not manifest.from_seqio
        default: TooLong = "split" if splits else "trim"
        if sum(each.loss_mask == "turns" for each in self._features.values()) > 1:
            default = "drop"  # a preference pair would lose the answer that it is about
        policies: dict[str, Policy] = {}
        for name in filter(self.may_be_too_long, present):
            asked = too_long.get(name) if isinstance(too_long, Mapping) else too_long
            if name in self.chain.fitted and asked != "drop" and not manifest.from_seqio:
                policies[name] = "refuse"
            else:
                policies[name] = asked or default
        if cut := [name for name, policy in policies.items() if policy == "split"]:
            if len(cut) > 1 or (len(present) > 1 and not isinstance(too_long, Mapping)):
                raise SpecError(
                    f"only one feature can be split, and there are {' and '.join(present)}. Pass "
                    f"too_long={{{cut[-1]!r}: 'split'}} to repeat the others with each piece."
                )
            if lists:
                raise SpecError(
                    f"{cut[0]!r} cannot be split while the list {lists[0]!r} has a length. Remove "
                    "that length, or choose another `too_long`."
                )
        return policies

    def sample(self) -> Examples:
        """No examples, but every column that they can have. Checks the steps on the way."""
        with naming(f"task {self._task}"):
            self.chain.check()
        examples = self._after_steps(self.no_records(), 0, Joiner())
        for name, feature in self._features.items():
            if name not in examples.columns and feature.required:
                raise SpecError(
                    f"task {self._task}: no feature {name!r} is left after the read-time steps. "
                    "Add a step that produces it, or mark it `required: false`."
                )
            if name not in examples.columns and name in self._has_ids:
                raise SpecError(
                    f"task {self._task}: the read-time steps would drop the stored ids of "
                    f"{name!r}. Join them into the feature that the steps use, with a `template`, "
                    f"or remove {name!r} from `output_features`."
                )
        columns = examples.columns | dict.fromkeys(self._features, Ragged.empty(0))
        for name, policy in self.fitter.policies.items():
            if policy == "split":  # a piece is not what the text says
                columns.pop(name + TEXT_SUFFIX, None)
        return Examples(columns)

    def no_records(self) -> Examples:
        return _no_records(tuple(self._fields.items()))

    def fields_for(self, columns: Collection[str]) -> set[str]:
        """What must be decoded to give these columns."""
        if all(step.info().built_in for step in self.steps):
            needed = {*columns, *(name for step in self.steps for name in step.consumes)}
            needed |= {name + MASK_SUFFIX for name in self.masked if name in needed}
            wanted = needed & self._fields.keys()
        else:
            wanted = set(self._fields)
        wanted = wanted or {min(self._fields)}  # a window needs a column to know its length
        return wanted | {absence_column(name) for name in self._optional if name in wanted}

    def ids_needed(self) -> dict[str, int]:
        """How many stored ids of each feature can survive trimming. A step may need them all."""
        return {
            # The last id read stands in for a stored EOS, and is dropped as that would be.
            name: max(1, self.fitter.room(name) + self._features[name].store_eos)
            for name, policy in self.fitter.policies.items()
            if policy == "trim" and not self.steps and name not in self.masked
        }

    def finish(
        self, stored: Examples, columns: Collection[str], seed: int, joiner: Joiner | None = None
    ) -> Fitted:
        examples = self._after_steps(stored, seed, joiner or Joiner())
        absent: dict[str, Column] = {}
        for name in columns:
            if name not in examples.columns:
                feature = self._features.get(name)
                if feature.required if feature else name in self._fields:
                    raise DataError(
                        f"task {self._task}: a read-time step dropped the column {name!r} from "
                        "some windows only. Return the same columns from every window."
                    )
                absent[name] = Ragged.empty(len(examples))
                absent[absence_column(name)] = np.ones(len(examples), bool)
        return self.fitter.fit(examples.with_columns(absent), columns)

    def _after_steps(self, stored: Examples, seed: int, joiner: Joiner) -> Examples:
        examples = stored.attach_masks(self.masked).with_columns(
            {
                name: stored.ids(name).drop_last(stored.ids(name).lengths > 0)
                for name, feature in self._features.items()
                if feature.store_eos and name in stored.columns
            }
        )
        try:
            return self.chain.apply(examples, seed, joiner)
        except DataError as error:
            raise DataError(f"task {self._task}: {error}") from error.__cause__


@functools.lru_cache(maxsize=64)  # a mixture may have thousands of tasks, and few kinds of record
def _no_records(fields: tuple[tuple[str, Field], ...]) -> Examples:
    return decode_records(Ragged.empty(0, np.uint8), dict(fields), dict(fields))
