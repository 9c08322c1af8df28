"""Makes tasks and mixtures from a YAML spec, by calling the same constructors as Python would."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from seqmill import storage
from seqmill.errors import SpecError, unknown
from seqmill.options import paths_relative_to
from seqmill.preprocessors import PREPROCESSOR_TYPES
from seqmill.sources import SOURCE_TYPES
from seqmill.spec.families import family_members
from seqmill.spec.mixture import Mixture
from seqmill.spec.registry import Spec
from seqmill.spec.task import Feature, Task
from seqmill.spec.yaml_document import parse_yaml
from seqmill.token_preprocessors import TOKEN_PREPROCESSOR_TYPES
from seqmill.vocabularies import VOCABULARY_TYPES, Vocabulary

_SECTIONS = {"vocabularies": "vocabulary", "tasks": "task", "mixtures": "mixture"}
FAMILY_MIXING_KEYS = ("default_rate", "shares_of")  # a mixture's keys that a family takes too
_STEP_LISTS: dict[str, Mapping[str, Any]] = {
    "preprocessors": PREPROCESSOR_TYPES,
    "token_preprocessors": TOKEN_PREPROCESSOR_TYPES,
}


def load_yaml(path: str) -> Spec:
    document = parse_yaml(storage.read(path), path)
    with _within(path):
        sections = _mapping(document, keys=_SECTIONS)
    spec = Spec()
    vocabularies = spec.vocabularies
    with paths_relative_to(os.path.dirname(path)):
        for section, kind in _SECTIONS.items():
            with _within(f"{path}, {section}"):
                entries = _mapping(sections.get(section) or {})
            for name, entry in entries.items():
                line = getattr(sections[section], "lines", {}).get(name, "?")
                with _within(f"{path} line {line}, {kind} {name}"):
                    if section == "vocabularies":
                        vocabularies[name] = _typed(entry, VOCABULARY_TYPES)
                    elif section == "tasks" and "for_each" in _mapping(entry):
                        _add_family(spec, name, _mapping(entry))
                    elif section == "tasks":
                        spec.add(_task(name, entry, vocabularies))
                    else:
                        spec.add(_mixture(name, entry))
    return spec


def only_required_option(cls: type) -> str | None:
    """The option that a step takes bare, as in `- rekey: {targets: text}`, if there is one."""
    fields = getattr(cls, "__pydantic_fields__", {})
    required = [name for name, field in fields.items() if field.is_required()]
    return required[0] if len(required) == 1 else None


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        raise SpecError(
            f"{place}: {str(error).removeprefix(place.rpartition(', ')[2] + ': ')}"
        ) from None


def _mapping(value: Any, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise SpecError("expected keys with values, such as `name: value`.")
    for key in value:
        if keys is not None and key not in keys:
            raise unknown("key", str(key), keys)
    return {str(key): each for key, each in value.items()}


def _typed(entry: Any, types: Mapping[str, Any]) -> Any:
    options = _mapping(entry)
    if "type" not in options:
        raise SpecError(f"`type` is required. It is one of {', '.join(types)}.")
    if (name := str(options.pop("type"))) not in types:
        raise unknown("type", name, types)
    return types[name](**options)


def _add_family(spec: Spec, name: str, entry: dict[str, Any]) -> None:
    """A task for each value, and a mixture of them all under the entry's own name."""
    mixing = {key: entry.pop(key) for key in FAMILY_MIXING_KEYS if key in entry}
    members = family_members(name, entry.pop("for_each"), entry)
    for member, each in members.items():
        with _within(member):
            spec.add(_task(member, each, spec.vocabularies))
    spec.add(_mixture(name, {"tasks": list(members), "default_rate": {"by": "examples"}} | mixing))


def _task(name: str, entry: Any, vocabularies: Mapping[str, Vocabulary]) -> Task:
    keys = {field.name for field in dataclasses.fields(Task)} - {"name"} | {"for_each"}
    options = _mapping(entry, keys)
    if "source" in options:
        with _within("source"):
            options["source"] = _typed(options["source"], SOURCE_TYPES)
    for key, types in _STEP_LISTS.items():
        with _within(key):
            steps = options.get(key) or []
            if not isinstance(steps, list):
                raise SpecError("expected a list. Start each step with a dash.")
            options[key] = [_step(step, types) for step in steps]
    if "output_features" in options:
        with _within("output_features"):
            features = _mapping(options["output_features"])
            options["output_features"] = {
                key: _feature(key, each, vocabularies) for key, each in features.items()
            }
    return Task(name, **options)


def _step(entry: Any, types: Mapping[str, Any]) -> Any:
    named = {entry: None} if isinstance(entry, str) else _mapping(entry)
    if len(named) != 1:
        raise SpecError("each step is one name with its options. Start each step with a dash.")
    ((name, value),) = named.items()
    if name not in types:
        raise unknown("step", name, types)
    bare = only_required_option(types[name])
    with _within(name):
        if bare and value is not None and not (isinstance(value, Mapping) and bare in value):
            return types[name](**{bare: value})
        return types[name](**_mapping({} if value is None else value))


def _feature(name: str, entry: Any, vocabularies: Mapping[str, Vocabulary]) -> Feature:
    with _within(name):
        options = _mapping({"vocabulary": entry} if isinstance(entry, str) else entry)
        if "vocabulary" in options:
            if (vocabulary := str(options["vocabulary"])) not in vocabularies:
                raise unknown("vocabulary", vocabulary, vocabularies)
            options["vocabulary"] = vocabularies[vocabulary]
        return Feature(**options)


def _mixture(name: str, entry: Any) -> Mixture:
    options = _mapping(entry, keys=("tasks", "default_rate", "shares_of", "phases"))
    return Mixture(name, options.pop("tasks", []), **options)
