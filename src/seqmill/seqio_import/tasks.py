"""A seqio task as a seqmill task that stores the same records."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import seqio

from seqmill.cache.manifest import TEXT_SUFFIX, Manifest
from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.records.field import IDS, Field
from seqmill.seqio_import import internals
from seqmill.seqio_import.cache_source import SeqioCacheSource
from seqmill.seqio_import.columns import spelt
from seqmill.seqio_import.equivalents import LibraryCall, overridden
from seqmill.seqio_import.held_source import HeldSource, sendable
from seqmill.seqio_import.later_steps import APPEND_EOS, take_over_later_steps
from seqmill.seqio_import.shard_source import SeqioShards
from seqmill.seqio_import.sources import (
    SourceAndStep,
    on_batches,
    on_whole_shards,
    take_over_source,
)
from seqmill.seqio_import.steps import Chain, takes
from seqmill.seqio_import.vocabularies import encodes_text_itself, take_over_vocabulary
from seqmill.spec.task import Feature, Task
from seqmill.tensorflow_bridge.gin_bindings import GinBindings
from seqmill.vocabularies import PassThroughVocabulary

_KEPT_TEXT = Field("string")  # the module's own strings are stored as bytes
_TOKENIZE = "seqio.preprocessors.tokenize"
_TOKENIZE_AND_APPEND_EOS = "seqio.preprocessors.tokenize_and_append_eos"


@options
class SeqioTask(Task):
    """The module's steps decide what is stored, so `output_features` only say how it is read."""

    _: dataclasses.KW_ONLY
    stored: dict[str, Any]  # the features as the build treats them
    wide: tuple[str, ...] = ()  # those whose ids seqio expects as int64
    # The fields that `passthrough` cannot spell, as they have more axes or only some splits.
    special: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def stored_features(self) -> dict[str, Feature]:
        return self.stored

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        """An output feature may pass through here, as text for a `tokenize` after the cache."""
        fields = {name: Field.parse(type_) for name, type_ in self.passthrough.items()}
        fields |= msgspec.convert(self.special, dict[str, Field])
        for name in self.stored:
            fields[name] = Field("int64", is_list=True) if name in self.wide else IDS
            if self.keep_text:
                fields[name + TEXT_SUFFIX] = _KEPT_TEXT
        return dict(sorted(fields.items()))


class _Tokenizing(NamedTuple):
    """seqio's standard step, which the build does in its place."""

    position: int
    keep_text: bool
    with_eos: bool


class _Steps(NamedTuple):
    """A task's preprocessors, by where they run."""

    features: dict[str, Feature]
    chain: Chain  # in the build
    tokenizing: _Tokenizing | None  # in the build, after the chain
    later: Sequence[Any]  # in the reader


def take_over_task(task: Any, seqio_cache: str | None = None) -> Task:
    """Opens the task's source, or its folder in a cache of seqio's, and traces its steps."""
    steps = _steps_of(task, is_cached=bool(seqio_cache))
    source = SeqioCacheSource.of(seqio_cache, task.name) if seqio_cache else sendable(task.source)
    taken_over = take_over_source(source, task.name, steps.chain)
    # After any other last step, the ids need not say what the text says.
    if seqio_cache and _standard_tokenizing(_divide_at_cache(task)[0], {}):
        source.check_vocabularies(task.output_features)
    return _assembled(task, steps, *taken_over)


def task_as_built(task: Any, manifest: Manifest, seqio_cache: str | None) -> Task:
    """Takes from an earlier build what tracing would show. Right if that build is up to date."""
    source = SeqioCacheSource.of(seqio_cache, task.name) if seqio_cache else task.source
    steps = _steps_of(task, is_cached=bool(seqio_cache))
    return _assembled(task, steps, *_as_in(manifest, source, steps))


def task_for_reading(task: Any, manifest: Manifest) -> Task:
    """As `task_as_built`, but the source is never touched, and the chain has no gin bindings."""
    stand_ins = {"SeqioCacheSource": SeqioCacheSource(""), "HeldSource": HeldSource(None, ())}
    kind = manifest.definition["source"].get("source", {}).get("type")
    steps = _steps_of(task, is_cached=kind == "SeqioCacheSource")
    steps = steps._replace(chain=dataclasses.replace(steps.chain, gin=GinBindings()))
    (source, step), columns = _as_in(manifest, stand_ins.get(kind, task.source), steps)
    if isinstance(source, SeqioShards):
        source = dataclasses.replace(source, built_splits=tuple(manifest.splits))
    return _assembled(task, steps, SourceAndStep(source, step), columns)


def _as_in(
    manifest: Manifest, source: Any, steps: _Steps
) -> tuple[SourceAndStep, dict[str, Field]]:
    """What `take_over_source` gave in the build that wrote the manifest."""
    # A chain without functions is the same either way, as far as the definition goes.
    had_whole_shards = "functions" in manifest.definition["source"].get("chain", {})
    way = on_whole_shards if had_whole_shards else on_batches
    columns = {name: field for name, field in manifest.fields.items() if field != _KEPT_TEXT}
    if steps.tokenizing:
        columns |= dict.fromkeys(manifest.definition.get("stored", ()), Field("bytes"))
    order = [*manifest.definition.get("passthrough", ()), *columns]
    return way(source, manifest.task, steps.chain), {n: columns[n] for n in order if n in columns}


def _steps_of(task: Any, *, is_cached: bool) -> _Steps:
    """With `is_cached`, seqio's job has run the steps before the cache already."""
    if method := overridden(task, seqio.Task, internals.TASK_METHODS):
        raise SpecError(
            f"only seqio can run {method}.\nMove its work into preprocessors, or leave the task "
            "out with --only."
        )
    cached, later = _divide_at_cache(task)
    features = {
        name: Feature(take_over_vocabulary(each.vocabulary), each.add_eos, each.required)
        for name, each in task.output_features.items()
        if getattr(each.vocabulary, "size", None) != 0  # a ContinuousFeature has no ids
    }
    if is_cached:  # the features stay in the definition, so that a new vocabulary is checked
        return _Steps(features, Chain(features=features), None, later)
    are_vectors = all(
        name in features and each.rank == 1 for name, each in task.output_features.items()
    )
    tokenizing = _standard_tokenizing(cached, features) if are_vectors else None
    chain = _chain(cached[: tokenizing.position] if tokenizing else cached, task, features)
    return _Steps(features, chain, tokenizing, later)


def _assembled(task: Any, steps: _Steps, run: SourceAndStep, columns: dict[str, Field]) -> Task:
    features, tokenizing = steps.features, steps.tokenizing
    for name in task.output_features.keys() & columns.keys():
        if splits := columns[name].splits:
            raise SpecError(
                f"only split {', '.join(splits)} has the output feature {name!r}.\n"
                "Add a step that gives it to every split, as an empty value if need be."
            )
    stored = _tokenized(features, columns, tokenizing) if tokenizing else _ready(features, columns)
    passed = {name: field for name, field in columns.items() if name not in stored}
    features = {
        name: dataclasses.replace(each, store_eos=name in stored and stored[name].store_eos)
        for name, each in features.items()
    }
    later = take_over_later_steps(steps.later, task.output_features, features, passed)
    made = {name for step in later.steps for name in step.produces}
    for name, feature in features.items():
        if feature.required and name not in columns and name not in made:
            raise SpecError(f"no step makes the output feature {name!r}. Add one that does.")

    return SeqioTask(
        task.name,
        run.source,
        {
            name: dataclasses.replace(
                each, add_eos=each.store_eos or (each.add_eos and later.has_eos)
            )
            for name, each in features.items()
            if name in made or name not in passed
        },
        (run.step,),
        token_preprocessors=later.steps,
        passthrough={name: spelt(field) for name, field in passed.items()},
        keep_text=bool(tokenizing and tokenizing.keep_text),
        shuffle=task.shuffle_buffer_size is not None,
        postprocess_fn=task.postprocessor and functools.partial(_postprocess, task.postprocessor),
        metric_fns=tuple(internals.metric_functions(task)),
        stored=stored,
        wide=tuple(name for name in stored if columns[name].dtype == "int64"),
        special={
            name: msgspec.to_builtins(field)
            for name, field in passed.items()
            if field != Field.parse(spelt(field))
        },
    )


def _postprocess(function: Any, output: Any, example: Mapping[str, Any], is_target: bool) -> Any:
    """seqio's examples hold text as bytes."""
    encoded = {k: v.encode() if isinstance(v, str) else v for k, v in example.items()}
    return function(output, example=encoded, is_target=is_target)


def _divide_at_cache(task: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    if not task.source.caching_permitted:
        raise SpecError("its source does not permit caching. Leave the task out with --only.")
    try:
        steps = list(task.preprocessors)
    except ValueError as error:
        raise SpecError(str(error)) from None
    for position, step in enumerate(steps):
        if isinstance(step, seqio.CacheDatasetPlaceholder):
            return steps[:position], steps[position + 1 :]
    first = next((i for i, step in enumerate(steps) if takes(step, "sequence_length")), len(steps))
    return steps[:first], steps[first:]


def _standard_tokenizing(
    steps: Sequence[Any], features: Mapping[str, Feature]
) -> _Tokenizing | None:
    """Finds seqio's tokenizing step if it comes last, so that no step of the user's needs ids."""
    calls = list(map(LibraryCall.of, steps))
    appends = calls[-1:] == [APPEND_EOS]
    position = len(calls) - 1 - appends
    if position < 0 or not all(encodes_text_itself(each.vocabulary) for each in features.values()):
        return None
    call = calls[position]
    with_eos = call.name == _TOKENIZE_AND_APPEND_EOS or bool(call.keywords.get("with_eos"))
    if call.name not in (_TOKENIZE, _TOKENIZE_AND_APPEND_EOS) or (with_eos and appends):
        return None
    if call.keywords.keys() - {"copy_pretokenized", "with_eos"}:
        return None
    return _Tokenizing(position, call.keywords.get("copy_pretokenized", True), with_eos or appends)


def _chain(steps: Sequence[Any], task: Any, features: Mapping[str, Feature]) -> Chain:
    if not any(takes(step, "output_features") for step in steps):
        return Chain(tuple(steps), GinBindings.current())
    return Chain(tuple(steps), GinBindings.current(), features, task.output_features)


def _tokenized(
    features: Mapping[str, Feature], columns: Mapping[str, Field], tokenizing: _Tokenizing
) -> dict[str, Feature]:
    stored = {}
    for name in sorted(features.keys() & columns.keys()):
        if columns[name] != Field("bytes"):
            raise SpecError(
                f"feature {name!r} is of type {spelt(columns[name])} when it is tokenized, and a "
                "cached feature is one sequence.\nMake it a single string."
            )
        with_eos = tokenizing.with_eos and features[name].add_eos
        stored[name] = Feature(features[name].vocabulary, with_eos, store_eos=with_eos)
    return stored


def _ready(features: Mapping[str, Feature], columns: Mapping[str, Field]) -> dict[str, Feature]:
    """The features that the task's own steps have made ids of, to be stored as they are."""
    ids = (Field("int32", is_list=True), Field("int64", is_list=True))
    return {
        name: Feature(PassThroughVocabulary(v.vocab_size, v.eos_id, unk_id=v.unk_id), add_eos=False)
        for name, feature in features.items()
        if columns.get(name) in ids
        for v in [feature.vocabulary]
    }
