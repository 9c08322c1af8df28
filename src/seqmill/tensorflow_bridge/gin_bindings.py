"""The user's gin bindings, which give t5's functions their arguments.

Every use of gin's private parts is here.
"""

import contextlib
import dataclasses
import inspect
import sys
from collections.abc import Iterable
from typing import Any, Self

from seqmill.user_code.identity import describe_code


def bound_values(function: Any, *, resolve: bool = True) -> dict[str, Any]:
    """The arguments that gin would give the function."""
    gin = sys.modules.get("gin")
    try:
        return gin.get_bindings(function, resolve_references=resolve) if gin else {}
    except ValueError:  # it is not configurable
        return {}


def bindings_of(functions: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """The arguments that gin would give each of the functions, by its name."""
    found = {}
    for function in filter(inspect.isfunction, functions):
        # A binding to a macro that has no value fails only the step that uses it.
        with contextlib.suppress(TypeError):
            if values := bound_values(function):
                found[function.__name__] = values
    return found


@dataclasses.dataclass(frozen=True)
class GinBindings:
    text: str = ""
    # Values that gin leaves out of its text, such as a function given to `bind_parameter`.
    objects: dict[str, Any] = dataclasses.field(default_factory=dict)
    # The code that each `@name` stands for, so that an edit to it rebuilds the task.
    referenced: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def current(cls) -> Self:
        gin = sys.modules.get("gin.config")
        if gin is None:
            return cls()
        objects = {
            f"{scope}/{selector}.{parameter}".lstrip("/"): value
            for (scope, selector), values in gin._CONFIG.items()
            for parameter, value in values.items()
            if not gin._is_literally_representable(value)
        }
        referenced = {
            each.selector: describe_code(each.configurable.wrapped)
            for each in gin.iterate_references(gin._CONFIG)
        }
        return cls(gin.config_str().strip(), objects, referenced)

    def __bool__(self) -> bool:
        return bool(self.text or self.objects)

    def bind(self) -> None:
        """Makes the bindings again on a worker, which has not run the module that made them."""
        if not self:
            return
        import gin

        with gin.unlock_config():
            if gin.config_str().strip() != self.text:
                gin.parse_config(self.text, skip_unknown=True)
            for key, value in self.objects.items():
                with contextlib.suppress(ValueError):  # for a library that no step has imported
                    gin.bind_parameter(key, value)
