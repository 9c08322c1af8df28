"""Recognizes the functions and classes of seqio and t5 that seqmill has equals of."""

import dataclasses
import functools
import sys
from collections.abc import Iterable
from typing import Any, Self

from seqmill.tensorflow_bridge.gin_bindings import bound_values


@dataclasses.dataclass(frozen=True)
class LibraryCall:
    """A function by its full name, with the arguments that `functools.partial` and gin give it."""

    name: str
    keywords: dict[str, Any]

    @classmethod
    def of(cls, function: Any) -> Self:
        keywords: dict[str, Any] = {}
        while isinstance(function, functools.partial) and not function.args:
            function, keywords = function.func, function.keywords | keywords
        module = getattr(function, "__module__", "")
        path = getattr(function, "__qualname__", "")
        # A user's decorator copies the names of the function that it wraps.
        found = functools.reduce(_attribute, path.split("."), sys.modules.get(module))
        if found is not function:
            return cls("", {})
        return cls(f"{module}.{path}", bound_values(function) | keywords)


def overridden(value: Any, base: type, methods: Iterable[str]) -> str | None:
    """The first of the methods that is not the base class's own, such as `MyTask.get_dataset`."""
    for method in methods:
        if method in vars(value) or getattr(type(value), method) is not getattr(base, method):
            return f"{type(value).__name__}.{method}"
    return None


def _attribute(holder: Any, name: str) -> Any:
    return getattr(holder, name, None)
