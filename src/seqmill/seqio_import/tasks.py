"""A seqio task as a seqmill task that stores the same records."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import seqio
import tensorflow as tf

from seqmill.errors import SpecError
from seqmill.options import options
from seqmill.records.field import Field
from seqmill.seqio_import import internals
from seqmill.seqio_import.equivalents import LibraryCall, overridden
from seqmill.seqio_import.later_steps import APPEND_EOS, take_over_later_steps
from seqmill.seqio_import.sources import take_over_source
from seqmill.seqio_import.steps import Chain, takes
from seqmill.seqio_import.vocabularies import encodes_text_itself, take_over_vocabulary
from seqmill.spec.task import Feature, Task
from seqmill.tensorflow_bridge.gin_bindings import GinBindings
from seqmill.vocabularies import PassThroughVocabulary

_TOKENIZE = "seqio.preprocessors.tokenize"
_TOKENIZE_AND_APPEND_EOS = "seqio.preprocessors.tokenize_and_append_eos"


@options
class SeqioTask(Task):
    """The module's steps decide what is stored, so `output_features` only say how it is read."""

    _: dataclasses.KW_ONLY
    stored: dict[str, Any]  # the features as the build treats them
    wide: tuple[str, ...] = ()  # those whose ids seqio expects as int64

    @functools.cached_property
    def stored_features(self) -> dict[str, Feature]:
        return self.stored

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        return super().fields | dict.fromkeys(self.wide, Field("int64", is_list=True))


class _Tokenizing(NamedTuple):
    """seqio's standard step, which the build does in its place."""

    position: int
    keep_text: bool
    with_eos: bool


def take_over_task(task: Any) -> Task:
    if method := overridden(task, seqio.Task, internals.TASK_METHODS):
        raise SpecError(
            f"only seqio can run {method}.\nMove its work into preprocessors, or leave the task "
            "out with --only."
        )
    cached, later = _divide_at_cache(task)
    features = {
        name: Feature(take_over_vocabulary(each.vocabulary), each.add_eos, each.required)
        for name, each in task.output_features.items()
        if hasattr(each, "vocabulary")
    }
    tokenizing = _standard_tokenizing(cached, features)
    chain = _chain(cached[: tokenizing.position] if tokenizing else cached, task, features)
    source, step, element_spec = take_over_source(task, chain)

    columns = _fields_of(element_spec)
    stored = _tokenized(features, columns, tokenizing) if tokenizing else _ready(features, columns)
    passed = {name: field for name, field in columns.items() if name not in stored}
    declared = {
        name: dataclasses.replace(each, store_eos=name in stored and stored[name].store_eos)
        for name, each in features.items()
        if name not in passed
    }
    eos_fits = not any(features[name].add_eos for name in features.keys() & passed.keys())
    reading = take_over_later_steps(later, declared, eos_fits)
    for name, feature in declared.items():
        if feature.required and name not in stored and not reading.steps:
            raise SpecError(f"no step makes the output feature {name!r}. Add one that does.")

    return SeqioTask(
        task.name,
        source,
        {
            name: dataclasses.replace(
                each, add_eos=each.store_eos or (each.add_eos and reading.append_eos)
            )
            for name, each in declared.items()
        },
        (step,),
        token_preprocessors=reading.steps,
        passthrough={name: _spelt(field) for name, field in passed.items()},
        keep_text=bool(tokenizing and tokenizing.keep_text),
        shuffle=task.shuffle_buffer_size is not None,
        postprocess_fn=task.postprocessor and functools.partial(_postprocess, task.postprocessor),
        metric_fns=tuple(internals.metric_functions(task)),
        stored=stored,
        wide=tuple(name for name in stored if columns[name].dtype == "int64"),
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


def _fields_of(element_spec: Any) -> dict[str, Field]:
    if not isinstance(element_spec, Mapping):
        raise SpecError("its examples are not dicts of features. Add a step that makes them so.")
    return {name: _field_of(name, spec) for name, spec in element_spec.items()}


def _field_of(name: str, spec: Any) -> Field:
    dtypes: dict[Any, Any] = {each: each.name for each in (tf.int32, tf.int64, tf.float32, tf.bool)}
    dtypes[tf.string] = "bytes"
    if isinstance(spec, tf.TensorSpec) and spec.shape.rank in (0, 1) and spec.dtype in dtypes:
        return Field(dtypes[spec.dtype], is_list=spec.shape.rank == 1)
    found = "a dict" if isinstance(spec, Mapping) else repr(spec).replace(", name=None", "")
    raise SpecError(
        f"feature {name!r} is {found}, and a cache holds scalars and vectors of int32, int64, "
        "float32, bool and string.\nDrop, flatten or cast it before the cache (tf.ensure_shape "
        "gives it a rank), or leave the task out with --only."
    )


def _spelt(field: Field) -> str:
    return f"list[{field.dtype}]" if field.is_list else field.dtype


def _tokenized(
    features: Mapping[str, Feature], columns: Mapping[str, Field], tokenizing: _Tokenizing
) -> dict[str, Feature]:
    stored = {}
    for name in sorted(features.keys() & columns.keys()):
        if columns[name] != Field("bytes"):
            raise SpecError(
                f"feature {name!r} is of type {_spelt(columns[name])} when it is tokenized, and a "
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
