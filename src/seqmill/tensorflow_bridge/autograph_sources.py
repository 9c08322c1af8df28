"""Lets AutoGraph find the user's source code on a worker that never imported it.

Without the source, it leaves a function as it is, and a Python `if` on a tensor then fails.
"""

import dataclasses
import functools
import importlib
import linecache
import os
import sys
import types
from typing import Any

from seqmill.user_code.ownership import is_user_module


class TracesUserCode:
    """A base for dataclasses that hold functions on tf.data.

    Their pickle holds the fields and the user's source files, and no graph that was traced.
    """

    def __post_init__(self) -> None:
        # AutoGraph takes a lambda's text from this cache, and would run it as before an edit.
        linecache.checkcache()

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, tuple[str, list[str]]]]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        sources = {
            name: (file, linecache.getlines(file))
            for name, module in list(sys.modules.items())
            if is_user_module(module) and (file := module.__file__)
        }
        return {field.name: getattr(self, field.name) for field in fields}, sources

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, tuple[str, list[str]]]]) -> None:
        fields, sources = state
        vars(self).update(fields)
        for name, (file, lines) in sources.items():
            if not os.path.exists(file):
                linecache.cache[file] = (0, None, lines, file)
            if name not in sys.modules and any("lambda" in line for line in lines):
                sys.modules[name] = _stand_in(name)  # AutoGraph asks for a lambda's module


def _stand_in(name: str) -> types.ModuleType:
    module = types.ModuleType(name)
    vars(module)["__getattr__"] = functools.partial(_import_after_all, module)
    return module


def _import_after_all(stand_in: types.ModuleType, attribute: str) -> Any:
    """Replaces the stand-in with the real module when code asks it for an attribute."""
    if attribute.startswith("__") and attribute != "__path__":
        raise AttributeError(attribute)
    if sys.modules.get(stand_in.__name__) is stand_in:
        del sys.modules[stand_in.__name__]
    return getattr(importlib.import_module(stand_in.__name__), attribute)
