"""Finds the values that a function refers to."""

import contextlib
import dis
import functools
import importlib
import importlib.util
import itertools
import os
import sys
import types
from collections.abc import Iterator, Set
from typing import Any

from seqmill.errors import SpecError
from seqmill.user_code.ownership import is_library_file, is_users
from seqmill.user_code.syntax import nested_code

_DEEPEST_PACKAGE = 6


def folder_of(function: Any) -> str | None:
    file = getattr(function, "__globals__", {}).get("__file__")
    return os.path.dirname(os.path.abspath(file)).rstrip("/") if file else None


def closure_of(function: types.FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def names_in(function: types.FunctionType) -> set[str]:
    """Every global name and attribute that the function spells out."""
    return {name for code in nested_code(function.__code__) for name in code.co_names}


def names_handed_on(function: types.FunctionType) -> set[str]:
    """The names whose values the function uses whole, and not just for an attribute."""
    return {
        step.argval
        for step, following in itertools.pairwise(_instructions(function.__code__))
        if step.opname.startswith("LOAD_")
        and step.opname != "LOAD_CONST"
        and following.opname not in ("LOAD_ATTR", "LOAD_METHOD")
    }


def imports_in(code: types.CodeType, package: str | None) -> Iterator[str]:
    """The full names of the modules that the code imports."""
    steps = _instructions(code)
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError):
                yield importlib.util.resolve_name("." * level.argval + step.argval, package)


def late_imports(function: types.FunctionType) -> Iterator[str]:
    """The modules that the function imports as it runs."""
    return imports_in(function.__code__, function.__globals__.get("__package__"))


@functools.lru_cache(maxsize=256)
def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    every = (each for inner in nested_code(code) for each in dis.get_instructions(inner))
    return [each for each in every if each.opname != "EXTENDED_ARG"]


def references(function: types.FunctionType, package: str = "") -> list[tuple[str, Any]]:
    """The values that the function's names stand for, also through the user's own modules."""
    found = closure_of(function)
    attributes = names_in(function)
    for instruction in _instructions(function.__code__):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            found[name] = function.__globals__[name]
    for name in late_imports(function):
        found |= _own_import(name, function, attributes, package)
    found.pop("__name__", None)  # a spec file's module is named after its path
    for name, value in list(found.items()):
        found |= _attributes_used(name, value, attributes, package)
    return sorted(found.items(), key=lambda item: item[0])


def attributes_of(value: Any, names: Set[str] | None, package: str = "") -> dict[str, Any]:
    """What a module of the user's holds under these names, or under any. Empty for other values."""
    if not isinstance(value, types.ModuleType) or not is_users(value, package):
        return {}
    return {name: each for name, each in vars(value).items() if names is None or name in names}


def _attributes_used(path: str, value: Any, names: Set[str], package: str) -> dict[str, Any]:
    """By dotted path, going down through the modules of a package."""
    found: dict[str, Any] = {}
    if path.count(".") <= _DEEPEST_PACKAGE:
        for name, each in attributes_of(value, names, package).items():
            inner = f"{path}.{name}"
            found |= {inner: each} | _attributes_used(inner, each, names, package)
    return found


def check_is_neighbour(name: str, place: str, folder: str, remedy: str) -> None:
    """Refuses the module at `place` for code in a folder that has its own module of that name."""
    own = os.path.join(folder, f"{name}.py")
    if os.path.exists(own) and os.path.realpath(own) != os.path.realpath(place):
        raise SpecError(f"importing {name} would give {place} instead of {own}. {remedy}.")


def _own_import(
    name: str, function: types.FunctionType, attributes: Set[str], package: str
) -> dict[str, Any]:
    """The user's module that a function imports as it runs. Libraries are not imported."""
    top = name.partition(".")[0]
    with contextlib.suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(top)
        place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
        if not place or not os.path.isabs(place):
            return {}
        if is_library_file(place) and top != package:
            return {}
        if not function.__globals__.get("__package__") and (folder := folder_of(function)):
            check_is_neighbour(top, place, folder, "Move the import to the top of its file")
        # Of the names given, those that are modules of this package are imported too.
        module = importlib.__import__(name, fromlist=sorted(attributes))
        return {top: sys.modules[top], name: module}
    return {}
