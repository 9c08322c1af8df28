"""A task: where its records come from, what is done to them, and what is stored."""

import dataclasses
import functools
import re
from typing import Annotated

import pydantic
from pydantic import InstanceOf

from seqmill.cache.layout import check_name
from seqmill.cache.manifest import SPLIT_NAME, TEXT_SUFFIX
from seqmill.columns.casting import TEXT
from seqmill.columns.tokens import MASK_SUFFIX
from seqmill.errors import SpecError, unknown
from seqmill.options import NOT_IN_DEFINITION, OneOrMore, options
from seqmill.preprocessors import Preprocessor, as_preprocessor
from seqmill.records.field import IDS, Field
from seqmill.sources import DataSource
from seqmill.spec.deduplication import DeduplicateOption, RemoveOverlapOption
from seqmill.spec.feature import Feature
from seqmill.spec.readable import Readable
from seqmill.spec.scoring import ScoringFunction
from seqmill.token_preprocessors import TokenPreprocessor, as_token_preprocessor
from seqmill.token_preprocessors.prefix_token import PrefixToken

__all__ = ["Feature", "Task"]

TRAIN = "train"
MAX_SHARDS = 10_000_000


@options
class Task(Readable):
    name: str = dataclasses.field(metadata=NOT_IN_DEFINITION)
    source: InstanceOf[DataSource]
    output_features: dict[str, InstanceOf[Feature]]
    preprocessors: Annotated[
        tuple[Annotated[Preprocessor, pydantic.PlainValidator(as_preprocessor)], ...],
        pydantic.BeforeValidator(lambda steps: steps or ()),  # seqio's default is None
    ] = ()
    _: dataclasses.KW_ONLY
    token_preprocessors: tuple[
        Annotated[TokenPreprocessor, pydantic.PlainValidator(as_token_preprocessor)], ...
    ] = dataclasses.field(default=(), metadata=NOT_IN_DEFINITION)
    passthrough: dict[str, str] = dataclasses.field(default_factory=dict)  # column to type
    count_by: OneOrMore[str] = ()
    deduplicate: DeduplicateOption = None
    remove_overlap: RemoveOverlapOption = None
    keep_text: bool = True
    shuffle: bool = True
    shards: dict[str, Annotated[int, pydantic.Field(gt=0, le=MAX_SHARDS)]] = dataclasses.field(
        default_factory=dict
    )
    postprocess_fn: ScoringFunction | None = dataclasses.field(
        default=None, metadata=NOT_IN_DEFINITION
    )
    metric_fns: OneOrMore[ScoringFunction] = dataclasses.field(
        default=(), metadata=NOT_IN_DEFINITION
    )

    def __post_init__(self) -> None:
        check_name(self.name)
        for split in self.splits:
            if not re.match(SPLIT_NAME, split):
                raise SpecError(f"split {split!r} cannot name a file. Use letters, digits and _.")
        for split in self.shards.keys() - set(self.splits):
            raise unknown("split in `shards`:", split, self.splits)
        for name, feature in self.output_features.items():
            if feature.prefix_columns and name not in self.stored_features:
                raise SpecError(
                    f"{name!r} is made at read time, when there are no columns to fill its "
                    "`prefix_token` with. Give one fixed token."
                )
            if feature.mask_kind and name not in self.stored_features:
                raise SpecError(f"{name!r} is made at read time, so it cannot have a loss mask.")
        if self.removes_duplicates and TRAIN not in self.splits:
            raise SpecError("`deduplicate` and `remove_overlap` drop from train, which it lacks.")
        for name in self.deduplicate.features if self.deduplicate else ():
            if name not in self.stored_features:
                raise unknown("feature in `deduplicate`:", name, self.stored_features)
        if not self.fields:
            raise SpecError("nothing would be stored. List a feature under `output_features`.")

    @property
    def removes_duplicates(self) -> bool:
        return bool(self.deduplicate or self.remove_overlap)

    @property
    def splits(self) -> tuple[str, ...]:
        return self.source.splits

    @functools.cached_property
    def stored_features(self) -> dict[str, Feature]:
        """The output features, less those that read-time steps make from others."""
        needed = set(self.output_features)
        for step in reversed(self.token_preprocessors):
            for name in set(step.consumes) - self.output_features.keys() - self.passthrough.keys():
                raise unknown(f"feature for {step.info().name}:", name, self.output_features)
            needed = needed - set(step.produces) | set(step.consumes)
        return {name: each for name, each in self.output_features.items() if name in needed}

    @property
    def read_steps(self) -> tuple[TokenPreprocessor, ...]:
        """The token preprocessors, then a step for the `prefix_token` of each feature they make."""
        prefixes = [
            PrefixToken.of(name, feature.prefix_token.format(), feature.vocabulary.token_to_id)
            for name, feature in self.output_features.items()
            if feature.prefix_token and name not in self.stored_features
        ]
        vocabularies = {name: each.vocabulary for name, each in self.output_features.items()}
        steps = [step.with_vocabularies(vocabularies) for step in self.token_preprocessors]
        return (*steps, *prefixes)

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        """Everything that a stored record holds, in stored order."""
        fields = dict.fromkeys(self.stored_features, IDS)
        for name, feature in self.stored_features.items():
            if self.keep_text and feature.vocabulary.input_type == TEXT:
                fields[name + TEXT_SUFFIX] = Field("string")
            if feature.mask_kind:
                fields[name + MASK_SUFFIX] = Field("bool", is_list=True)
        for name in self.passthrough.keys() & {*fields, *self.output_features}:
            raise SpecError(f"{name!r} is stored as a feature, so it cannot also pass through.")
        fields |= {name: Field.parse(type_) for name, type_ in self.passthrough.items()}
        return dict(sorted(fields.items()))
