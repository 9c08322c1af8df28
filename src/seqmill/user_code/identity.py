"""Describes a user's function, class or object by what it does, so that an edit rebuilds its tasks.

A function is its syntax tree, with the helpers and constants that it refers to. Libraries are
known by name only. Nothing depends on the process, or on the folder that the project is in.
"""

import contextvars
import dataclasses
import functools
import inspect
import logging
import os
import sys
import types
from collections.abc import Callable, Mapping, Set
from typing import Any

from seqmill.hashing import digest, digest_of
from seqmill.options import Location
from seqmill.user_code.loading import function_name
from seqmill.user_code.object_state import exported_name, members_of, state_of, variable_keywords
from seqmill.user_code.ownership import is_users
from seqmill.user_code.references import (
    attributes_of,
    closure_of,
    folder_of,
    names_handed_on,
    names_in,
    references,
)
from seqmill.user_code.stable_names import stable_name
from seqmill.user_code.survey import CodeSurvey
from seqmill.user_code.syntax import syntax_of

_FRAMEWORKS = ("seqmill", "seqio", "tensorflow", "numpy", "pyarrow")
_DEEPEST = 60
_SHORT = 16  # hexadecimal digits of each digest, to keep manifests readable
_CONTAINERS = (set, frozenset, list, tuple, dict)
_LARGEST_SURVEYED = 1000  # a larger container is a word list or the like

# During a survey, the user's functions and all the values that the walks have met.
_met: contextvars.ContextVar[tuple[list[Any], list[Any]] | None] = contextvars.ContextVar(
    "met", default=None
)


def survey_code(describe: Callable[[], object]) -> CodeSurvey:
    """Surveys all the code that `describe` has described by this module."""
    met: tuple[list[Any], list[Any]] = [], []
    token = _met.set(met)
    try:
        describe()
    finally:
        _met.reset(token)
    return CodeSurvey.of(*met)


def describe_code(value: Any) -> dict[str, Any]:
    """One digest for the code and one for each thing it uses, so that a change can be named."""
    walk = _Walk(_package_of(value))
    is_function = inspect.isfunction(value) and is_users(value, walk.package)
    parts = walk.function(value) if is_function else {"code": walk.describe(value)}
    return {"name": function_name(value)} | _digests(parts | walk.modules_passed_around())


def describe_arguments(arguments: Mapping[str, Any], function: Any) -> dict[str, Any]:
    walk = _Walk(_package_of(function))
    walk.folder = folder_of(function)
    parts = {name: walk.apart().describe(each) for name, each in arguments.items()}
    if walk.reach.modules:
        walk.describe(function)  # collects the attribute names that it may take from them
        parts |= walk.modules_passed_around()
    if len(order := variable_keywords(function, arguments)) > 1:
        parts["their order"] = order
    plain = {name: each for name, each in arguments.items() if isinstance(each, int)}
    return _digests(parts) | plain


def _digests(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: digest_of(part)[:_SHORT] for name, part in parts.items()}


def _package_of(value: Any) -> str:
    """The package of a step's own code counts as the user's, even where it is installed."""
    while isinstance(value, functools.partial):
        value = value.func
    package = str(getattr(value, "__module__", None)).partition(".")[0]
    return "" if package in _FRAMEWORKS or package in sys.stdlib_module_names else package


@dataclasses.dataclass
class _Reach:
    """What a walk shares with the walks that it starts through `apart`."""

    names: set[str] = dataclasses.field(default_factory=set)
    modules: set[types.ModuleType] = dataclasses.field(default_factory=set)  # used as values
    open_sets: set[int] = dataclasses.field(default_factory=set)


class _Walk:
    """Turns a value, and all that it refers to, into JSON data."""

    def __init__(self, package: str, reach: _Reach | None = None) -> None:
        self.reach = reach or _Reach()
        self.package = package
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that no id is reused
        self._depth = 0
        self.folder: str | None = None

    def describe(self, value: Any) -> Any:
        if met := _met.get():
            if type(value) in _CONTAINERS and len(value) > _LARGEST_SURVEYED:
                return None
            met[1].append(value)
        match value:
            case logging.Logger():
                return "logger"
            case Location():
                return value.portable
            case str() if type(value) is not str and is_users(type(value), self.package):
                pass  # such as an enum's member, whose methods count
            case str() | os.PathLike():
                text = os.fsdecode(value)
                is_inside = self.folder and f"{text}/".startswith(f"{self.folder}/")
                return ascii("." + text.removeprefix(self.folder or "") if is_inside else text)
            case bytes() | bytearray():
                return digest(bytes(value))
        if value is None or type(value) in (bool, int, float, complex):
            return repr(value)
        if type(value) is tuple:
            return list(map(self.describe, value))
        if type(value) in (set, frozenset):
            return self._set(value)
        if id(value) in self._seen:
            return ["again", self._seen[id(value)][0]]
        self._seen[id(value)] = len(self._seen), value
        self._depth += 1
        try:
            return type(value).__name__ if self._depth > _DEEPEST else self._compound(value)
        finally:
            self._depth -= 1

    def function(self, function: types.FunctionType) -> dict[str, Any]:
        if met := _met.get():
            met[0].append(function)
        outer_folder = self.folder
        self.folder = folder_of(function) or outer_folder
        parts = {"code": syntax_of(function.__code__)}
        if function.__defaults__ or function.__kwdefaults__:
            parts["defaults"] = self.describe((function.__defaults__, function.__kwdefaults__))
        if attributes := [item for item in vars(function).items() if not item[0].startswith("_")]:
            parts["attributes"] = self.describe(tuple(attributes))
        self.reach.names |= names_in(function)
        handed_on = names_handed_on(function)
        for name, value in references(function, self.package):
            if isinstance(value, types.ModuleType) and name.rpartition(".")[2] not in handed_on:
                parts[f"uses.{name}"] = _name_of(value)  # its attributes are among the references
                continue
            walk = self if self._depth else self.apart(function)
            parts[f"uses.{name}"] = walk.describe(value)
        self.folder = outer_folder
        return parts

    def modules_passed_around(self) -> dict[str, Any]:
        """For each module that was used as a value, the attributes that any function names.

        One function may pass a module to another, so we cannot tell which of them takes what.
        """
        reach, parts, described = self.reach, {}, set[tuple[types.ModuleType, str]]()
        while pending := {
            (module, name)
            for module in reach.modules
            for name in attributes_of(module, reach.names, self.package)
            if not name.startswith("__") and (module, name) not in described
        }:
            described |= pending
            for module, name in pending:
                walk = self.apart()
                walk.folder = os.path.dirname(vars(module).get("__file__") or "")
                parts[f"uses.{_name_of(module)}.{name}"] = walk.describe(vars(module)[name])
        return parts

    def apart(self, *seen: Any) -> "_Walk":
        """A walk that numbers repeated values afresh, so that its digest stands by itself."""
        walk = _Walk(self.package, self.reach)
        walk.folder, walk._depth = self.folder, self._depth + 1
        walk._seen = {id(each): (number, each) for number, each in enumerate(seen)}
        return walk

    def _set(self, value: Set[Any]) -> Any:
        """Each member on its own, since their order differs from one process to the next."""
        if id(value) in self.reach.open_sets:
            return "again"
        self.reach.open_sets.add(id(value))
        try:
            return sorted(digest_of(self.apart().describe(each)) for each in value)
        finally:
            self.reach.open_sets.remove(id(value))

    def _compound(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            if is_users(value, self.package):
                self.reach.modules.add(value)
            return _name_of(value)
        if isinstance(value, types.FunctionType):
            if is_users(value, self.package):
                return self.function(value)
            # A library's decorator holds the user's function in its closure.
            name = stable_name(str(value.__globals__.get("__name__")), value.__code__.co_qualname)
            return [name, self.describe(tuple(closure_of(value).items()))]
        if isinstance(value, type):
            if is_users(value, self.package):
                return self.describe((value.__name__, value.__bases__, *members_of(value)))
            return stable_name(value.__module__, value.__qualname__)
        if type(value) is list:
            return ["list", *map(self.describe, value)]
        is_own = is_users(type(value), self.package)
        if not is_own and (exported := exported_name(value)):
            return exported  # such as os.environ or the global random generator
        return [self.describe(type(value)), self.describe(state_of(value, is_own))]


def _name_of(module: types.ModuleType) -> str:
    # A file that was run from its path has a name that is made from that path.
    return module.__name__ if module.__spec__ and module.__name__ != "__main__" else "module"
