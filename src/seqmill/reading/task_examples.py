"""Turns a task's stored records into its examples: read-time steps, then trimming and EOS."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from seqmill.cache.manifest import FeatureInfo, Manifest
from seqmill.columns.examples import Column, Examples
from seqmill.errors import DataError, SpecError, naming
from seqmill.ragged import Ragged
from seqmill.records.decoding import absence_column, decode_records, skipped_column
from seqmill.records.field import Field
from seqmill.token_preprocessors import StepContext, TokenPreprocessor


@dataclasses.dataclass(frozen=True, eq=False)
class MadeExamples:
    examples: Examples
    cuts: dict[str, np.ndarray]  # what each example lost, for the features that were trimmed


class ExampleMaker:
    def __init__(
        self, manifest: Manifest, steps: Sequence[TokenPreprocessor], lengths: Mapping[str, int]
    ) -> None:
        self.steps = steps
        self._task, self._fields = manifest.task, manifest.fields
        self._features, self._lengths = manifest.features, lengths
        self._context = StepContext(lengths, manifest.features)
        self._has_eos_placed: dict[str, bool] = {}
        for step in steps:
            came_placed = any(self._has_eos_placed.values())
            is_placed = came_placed if step.places_eos is None else step.places_eos
            self._has_eos_placed |= dict.fromkeys(step.produces, is_placed)
        self._has_ids = {
            name
            for split in manifest.splits.values()
            for name, counts in split.counts.features.items()
            if name in manifest.features and counts.longest > manifest.features[name].add_bos
        }
        produced = {name for step in steps for name in step.produces}
        self._optional = [
            name
            for name, feature in manifest.features.items()
            if name in manifest.fields and not feature.required and name not in produced
        ]

    def sample(self) -> Examples:
        """No examples, but every column that they can have. Checks the steps on the way."""
        with naming(f"task {self._task}"):
            for step in self.steps:
                step.check(self._context)
        stored = _no_records(tuple(self._fields.items()))
        examples = self._after_steps(stored, seed=0)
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
        return examples.with_columns(dict.fromkeys(self._features, Ragged.empty(0)))

    def fields_for(self, columns: Collection[str]) -> set[str]:
        """What must be decoded to give these columns."""
        if all(step.info().built_in for step in self.steps):
            needed = {*columns, *(name for step in self.steps for name in step.consumes)}
            wanted = needed & self._fields.keys()
        else:
            wanted = set(self._fields)
        wanted = wanted or {min(self._fields)}  # a window needs a column to know its length
        return wanted | {absence_column(name) for name in self._optional if name in wanted}

    def ids_needed(self) -> dict[str, int]:
        """How many stored ids of each feature can survive trimming. A step may need them all."""
        return {
            # The last id read stands in for a stored EOS, and is dropped as that would be.
            name: max(1, self._lengths[name] - (_eos_of(feature) is not None) + feature.store_eos)
            for name, feature in self._features.items()
            if name in self._lengths and not self.steps
        }

    def finish(self, stored: Examples, columns: Collection[str], seed: int) -> MadeExamples:
        examples = self._after_steps(stored, seed)
        finished: dict[str, Column] = {}
        cuts = {}
        for name in columns:
            if name not in examples.columns:
                feature = self._features.get(name)
                if feature.required if feature else name in self._fields:
                    raise DataError(
                        f"task {self._task}: a read-time step dropped the column {name!r} from "
                        "some windows only. Return the same columns from every window."
                    )
                finished[name] = Ragged.empty(len(examples))
            elif isinstance(column := examples[name], Ragged):
                finished[name], cut = self._trimmed(name, column, examples)
                if cut.any():
                    cuts[name] = cut
            else:
                finished[name] = column
        return MadeExamples(Examples(finished), cuts)

    def _after_steps(self, stored: Examples, seed: int) -> Examples:
        examples = stored.with_columns(
            {
                name: stored.ids(name).drop_last(stored.ids(name).lengths > 0)
                for name, feature in self._features.items()
                if feature.store_eos and name in stored.columns
            }
        )
        for number, step in enumerate(self.steps):
            try:
                examples = step.apply(
                    examples, self._context, np.random.default_rng([seed, number])
                )
            except DataError as error:
                raise DataError(f"task {self._task}: {error}") from error.__cause__
        return examples

    def _trimmed(self, name: str, ids: Ragged, examples: Examples) -> tuple[Ragged, np.ndarray]:
        eos = None if self._has_eos_placed.get(name) else _eos_of(self._features.get(name))
        kept = ids
        if name in self._lengths:
            kept = ids.trim(self._lengths[name] - (eos is not None))
        cut = ids.lengths - kept.lengths + np.asarray(examples.columns.get(skipped_column(name), 0))
        if eos is None:
            return kept, cut
        absent = np.asarray(examples.columns.get(absence_column(name), False))
        return kept.append(eos, ~absent | (ids.lengths > 0)), cut


@functools.lru_cache(maxsize=64)  # a mixture may have thousands of tasks, and few kinds of record
def _no_records(fields: tuple[tuple[str, Field], ...]) -> Examples:
    return decode_records(Ragged.empty(0, np.uint8), dict(fields), dict(fields))


def _eos_of(feature: FeatureInfo | None) -> int | None:
    return feature.vocabulary.eos_id if feature and feature.add_eos else None
