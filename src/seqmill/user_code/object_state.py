"""What an object or a class holds that can decide how it behaves."""

import builtins
import copyreg
import dataclasses
import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, MappingView
from typing import Any

import msgspec
import pydantic.fields

from seqmill.user_code.ownership import STANDARD_LIBRARY, is_built_in, is_user_module
from seqmill.user_code.stable_names import is_default, later_fields, stable_name


def variable_keywords(function: Any, names: Iterable[str]) -> list[str]:
    """The names that `**kwargs` would receive. Only there can a function see their order."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return []
    return [name for name in names if name not in parameters]


def exported_name(value: Any) -> str | None:
    module = sys.modules.get(type(value).__module__)
    exported = getattr(module, "__dict__", {}).items() if module is not builtins else ()
    name = next((name for name, each in exported if each is value), None)
    return name and stable_name(type(value).__module__, name)


def state_of(value: Any, is_users: bool) -> tuple:
    """What an object holds, without the results that its cached properties have stored."""
    match value:
        case Mapping() if type(value) in (dict, types.MappingProxyType):
            return tuple(value.items())
        case MappingView():
            return tuple(value)  # type: ignore[arg-type]
        case dataclasses.Field():
            return value.default, value.default_factory
        case pydantic.fields.FieldInfo():
            return value.default, value.default_factory, value.annotation, value.metadata
        case types.MethodType():
            return value.__func__, value.__self__
        case functools.partial():
            order = variable_keywords(value.func, value.keywords)
            return value.func, value.args, tuple(sorted(value.keywords.items())), order
        case functools.cached_property():
            return (value.func,)
        case property():
            return (value.fget,)
        case _ if is_built_in(value) and hasattr(value, "encode_batch"):
            return value.content, value.settings  # all that decides a vocabulary's ids
    if not is_users and (wrapped := inspect.getattr_static(value, "__wrapped__", None)):
        return (getattr(value, "__wrapped__", wrapped),)
    if dataclasses.is_dataclass(value):
        fields = {field.name: field for field in dataclasses.fields(value)}
        kept = [name for name, each in fields.items() if each.metadata.get("in_definition", True)]
        others = getattr(value, "__dict__", {}) if is_users else {}
        state = {name: getattr(value, name, None) for name in kept}
        for name in later_fields(type(value)) & state.keys():
            if is_default(fields[name], state[name]):
                del state[name]
        state |= {name: each for name, each in others.items() if name not in fields}
        return _without_memos(state, type(value))
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # locks and the like, which have no content to describe
        return ()
    if isinstance(reduced, str):
        return (reduced,)
    return tuple(_without_memos(part, type(value)) for part in reduced[1:])


def _without_memos(part: Any, cls: type) -> Any:
    if isinstance(part, Mapping):
        return tuple(
            (name, each)
            for name, each in part.items()
            if not isinstance(getattr(cls, str(name), None), functools.cached_property)
            and name not in ("__module__", "__doc__")
        )
    return tuple(part) if isinstance(part, Iterator) else part


def members_of(cls: type) -> Iterator[tuple[str, Any]]:
    for name, member in vars(cls).items():
        is_special = name.startswith(("__", "_abc_")) or name[:1] == name[-1:] == "_"
        if name in ("__dataclass_fields__", "__pydantic_fields__"):  # they hold the defaults
            yield name, {key: each for key, each in member.items() if key not in later_fields(cls)}
        elif not is_special or _is_written(member):
            yield name, member
    if issubclass(cls, msgspec.Struct):
        yield "__struct_defaults__", cls.__struct_defaults__


def _is_written(member: Any) -> bool:
    """Whether a special member is a method of the user's, and not Python's own bookkeeping."""
    function = getattr(member, "__func__", member)
    if not callable(function) or isinstance(function, type):
        return False
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return is_user_module(sys.modules.get(type(function).__module__))
    is_generated = "__create_fn__" in code.co_qualname
    return not is_generated and not code.co_filename.startswith(STANDARD_LIBRARY)
