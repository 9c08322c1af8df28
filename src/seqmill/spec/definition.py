"""A task's definition: everything in its spec that decides what is stored."""

import dataclasses
import enum
import json
import math
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from seqmill.cache.manifest import FeatureInfo, Inputs, Manifest, SplitInfo
from seqmill.errors import CacheError, SpecError, naming
from seqmill.hashing import digest_of
from seqmill.options import Location
from seqmill.spec.task import Feature, Task
from seqmill.user_code.identity import describe_arguments, describe_code, survey_code
from seqmill.user_code.ownership import is_built_in
from seqmill.user_code.stable_names import is_default
from seqmill.user_code.survey import CodeSurvey
from seqmill.vocabularies import Vocabulary
from seqmill.vocabularies.stored import describe_vocabulary

_LONGEST_SHOWN = 40
_PATH = "@path"
_UNSET = object()


def define(task: Task, seed: int) -> dict[str, Any]:
    """JSON data that is equal for two tasks that store the same records from the same inputs."""
    definition = _options_of(task)
    definition |= {"output_features": _describe(task.stored_features), "seed": seed}
    return msgspec.json.decode(msgspec.json.encode(definition))


def survey(task: Task) -> CodeSurvey:
    """Of the user's code that decides what the task stores."""
    # Only their classes, since a vocabulary may not have been trained yet.
    vocabularies = [type(each.vocabulary) for each in task.stored_features.values()]
    return survey_code(lambda: _describe([task.source, task.preprocessors, vocabularies]))


def differences(old: Any, new: Any, path: str = "", *, of_paths: bool = True) -> Iterator[str]:
    """Says where two definitions differ. A build ignores paths, and compares the files instead."""
    if not of_paths:
        old, new = _without_paths(old), _without_paths(new)
    if isinstance(old, list) and isinstance(new, list) and path == "preprocessors":
        old, new = ({str(i): each for i, each in enumerate(steps, 1)} for steps in (old, new))
    if isinstance(old, dict) and isinstance(new, dict) and old.get("type") == new.get("type"):
        for key in {**old, **new}:
            inner = f"{path}.{key}".lstrip(".")
            yield from differences(old.get(key, _UNSET), new.get(key, _UNSET), inner)
        return
    # As JSON, since 1, 1.0 and true are equal in Python.
    before, after = (
        "not set" if each is _UNSET else json.dumps(each, sort_keys=True) for each in (old, new)
    )
    if before != after:
        is_short = max(len(before), len(after)) <= _LONGEST_SHOWN
        yield f"{path} changed" + (f" from {before} to {after}" if is_short else "")


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(each) for key, each in value.items() if key != _PATH}
    if not isinstance(value, list):
        return value
    are_paths = all(isinstance(each, dict) and each.keys() == {_PATH} for each in value)
    return [] if are_paths else list(map(_without_paths, value))


def check_cached(task: Task, manifest: Manifest) -> None:
    """Refuses a cache that was built from another definition of the task."""
    current = define(task, manifest.definition["seed"])
    if changes := list(differences(manifest.definition, current)):
        raise CacheError(
            f"task {task.name} was cached from another definition: {'; '.join(changes)}.\n"
            f"Run `seqmill build SPEC --cache DIR --only {shlex.quote(task.name)}`."
        )


def manifest_without_cache(task: Task, splits: dict[str, SplitInfo]) -> Manifest:
    """What a reader needs to know of a task that is run straight from its source."""
    return Manifest(
        task=task.name,
        build_id="",
        fingerprint="",
        definition={"stored": None} if hasattr(task, "stored") else {},  # see `from_seqio`
        inputs=Inputs({}, {}),
        fields=task.fields,
        features=describe_features(task),
        token_preprocessors=[step.info() for step in task.read_steps],
        splits=splits,
    )


def describe_features(task: Task) -> dict[str, FeatureInfo]:
    return {name: _describe_feature(name, each) for name, each in task.output_features.items()}


def _describe_feature(name: str, feature: Feature) -> FeatureInfo:
    vocabulary = describe_vocabulary(feature.vocabulary)
    for token in ("eos", "bos"):
        if getattr(feature, f"adds_{token}") and getattr(vocabulary, f"{token}_id") is None:
            raise SpecError(
                f"feature {name!r} has `add_{token}: true`, but its vocabulary has no such token. "
                f"Set it to false, or name the token on the vocabulary (`{token}_token`, or "
                f"`{token}_id` for ready ids)."
            )
    if feature.chat:
        with naming(f"feature {name!r}"):
            feature.chat_encoder()
    is_plain = feature.mask_kind is None  # otherwise the ids are stored whole
    return FeatureInfo(
        vocabulary,
        add_eos=feature.add_eos and is_plain,
        add_bos=feature.adds_bos,
        store_eos=feature.store_eos and is_plain,
        required=feature.required,
        loss_mask=feature.mask_kind,
    )


def _feature_options(feature: Feature) -> dict[str, Any]:
    """What the vocabulary's files decide counts as if the spec had said it."""
    options = _options_of(feature)
    options.pop("add_bos", None)
    if feature.adds_bos:
        options["add_bos"] = True
    if feature.chat:
        options["chat_template"] = digest_of(feature.chat_settings())[:16]
    return options


def _describe(value: Any) -> Any:
    match value:
        case Location():
            return {_PATH: value.portable}
        case enum.Enum():
            return _describe(value.value)
        case float() if not math.isfinite(value):
            return repr(value)
        case None | bool() | int() | float() | str():
            return value
        case Mapping():
            return {str(key): _describe(each) for key, each in value.items()}
        case list() | tuple():
            return [_describe(each) for each in value]
        case Vocabulary():
            info = describe_vocabulary(value)
            described = {"type": info.type, "content": info.sha256, **info.settings}
            return described if is_built_in(value) else described | describe_code(type(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and is_built_in(value):
        kind = {"type": type(value).__name__, "version": getattr(value, "version", 1)}
        return kind | (
            _feature_options(value) if isinstance(value, Feature) else _options_of(value)
        )
    return describe_code(value)


def _options_of(value: Any) -> dict[str, Any]:
    # Defaults are left out, so that a release which adds an option rebuilds nothing.
    return {
        field.name: _describe_option(value, field.name)
        for field in dataclasses.fields(value)
        if field.metadata.get("in_definition", True)
        and not is_default(field, getattr(value, field.name))
    }


def _describe_option(owner: Any, name: str) -> Any:
    if name == "arguments":  # only the user's function knows what they mean
        return describe_arguments(owner.arguments, getattr(owner, "function", None))
    return _describe(getattr(owner, name))
