"""The JSON Schema of a YAML spec, derived from the classes that `from_yaml` constructs."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from seqmill.cache.rates import CountRate
from seqmill.preprocessors import PREPROCESSOR_TYPES
from seqmill.sources import SOURCE_TYPES
from seqmill.spec.from_yaml import FAMILY_MIXING_KEYS, only_required_option
from seqmill.spec.task import Feature, Task
from seqmill.token_preprocessors import TOKEN_PREPROCESSOR_TYPES
from seqmill.vocabularies import VOCABULARY_TYPES

Schema: TypeAlias = dict[str, Any]

_TEXT, _NULL = {"type": "string"}, {"type": "null"}


class _AsWrittenInYaml(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> Schema:
        found = super().function_before_schema(schema)
        # Such a validator on a sequence is how an option takes one item without a list.
        return _any_of(found["items"], found) if found.get("type") == "array" else found

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {"not": {}}  # a Python object, which YAML cannot give

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def spec_schema() -> Schema:
    """Checks keys and types. Only loading a spec checks its names, files and combinations."""
    classes = _Classes()
    task, feature = classes.options(Task), classes.options(Feature)
    feature["properties"]["vocabulary"] = _TEXT
    task["required"].remove("name")
    del task["properties"]["name"]
    task["properties"] |= {
        "source": classes.typed(SOURCE_TYPES),
        "output_features": _named(_any_of(_TEXT, feature)),
        "preprocessors": classes.steps(PREPROCESSOR_TYPES),
        "token_preprocessors": classes.steps(TOKEN_PREPROCESSOR_TYPES),
    }
    mixture = _mixture(classes.options(CountRate))
    values = _any_of(_TEXT, {"type": "array", "items": {"type": ["string", "integer"]}})
    task["properties"]["for_each"] = _named(values) | {"minProperties": 1, "maxProperties": 1}
    task["properties"] |= {key: mixture["properties"][key] for key in FAMILY_MIXING_KEYS}
    task["dependentRequired"] = {key: ["for_each"] for key in FAMILY_MIXING_KEYS}
    sections = {
        "vocabularies": classes.typed(VOCABULARY_TYPES),
        "tasks": task,
        "mixtures": mixture,
    }
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "seqmill spec",
        **_keys(
            {name: _named(each) | {"type": ["object", "null"]} for name, each in sections.items()},
            required=["tasks"],
        ),
        "$defs": classes.definitions,
    }


class _Classes:
    """Gathers the definitions that the classes' schemas refer to."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def options(self, cls: type) -> Schema:
        schema = pydantic.TypeAdapter(cls).json_schema(schema_generator=_AsWrittenInYaml)
        self.definitions |= schema.pop("$defs", {})
        if description := inspect.getdoc(cls):
            schema["description"] = description.partition("\n\n")[0]
        return schema

    def typed(self, types: Mapping[str, type]) -> Schema:
        """With `if` and not `oneOf`, an editor finds the mistake within the named type."""
        cases = []
        for name, cls in types.items():
            options, is_named = self.options(cls), {"type": {"const": name}}
            options["properties"] |= is_named
            cases.append({"if": {"properties": is_named, "required": ["type"]}, "then": options})
        properties = {"type": {"enum": list(types)}}
        return {"type": "object", "properties": properties, "required": ["type"], "allOf": cases}

    def steps(self, types: Mapping[str, type]) -> Schema:
        values, need_nothing = {}, []
        for name, cls in types.items():
            options = values[name] = self.options(cls)
            if bare := only_required_option(cls):
                values[name] = {
                    "description": options.get("description", ""),
                    "if": {"type": "object", "required": [bare]},
                    "then": options,
                    "else": options["properties"][bare],
                }
            elif "required" not in options:
                options["type"] = ["object", "null"]
                need_nothing.append(name)
        with_options = _keys(values) | {"minProperties": 1, "maxProperties": 1}
        step = {"if": _TEXT, "then": {"enum": need_nothing}, "else": with_options}
        return {"type": ["array", "null"], "items": step}


def _mixture(rule: Schema) -> Schema:
    rate = _any_of({"type": "number", "minimum": 0}, rule, _NULL)
    pair = {"type": "array", "prefixItems": [_TEXT, rate], "minItems": 2, "maxItems": 2}
    limit = {"type": ["number", "null"], "exclusiveMinimum": 0}
    entry = _keys({"name": _TEXT, "rate": rate, "max_epochs": limit}, required=["name"])
    member = _any_of(_TEXT, entry, pair)
    members = {"type": "array", "items": member, "minItems": 1}
    phase = {"after_tokens": {"type": ["number", "string"]}, "rates": _any_of(rate, _named(rate))}
    keys = {
        "tasks": members,
        "default_rate": rate,
        "shares_of": {"enum": ["examples", "tokens", None]},
        "phases": {"type": ["array", "null"], "items": _keys(phase, required=phase)},
    }
    return _keys(keys, required=["tasks"])


def _keys(properties: Schema, required: Iterable[str] = ()) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def _named(entry: Schema) -> Schema:
    return {"type": "object", "additionalProperties": entry}


def _any_of(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}
