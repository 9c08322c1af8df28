"""How a task names its postprocessor and metrics, in Python and in YAML."""

import functools
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import pydantic

from seqmill.options import options
from seqmill.user_code.loading import UserFunction, load_function


@options
class _WithArguments:
    function: UserFunction
    arguments: dict[str, Any]


def _load(value: object) -> Callable[..., Any]:
    if not isinstance(value, Mapping):
        return load_function(value)
    given = _WithArguments(**value)
    return functools.partial(given.function, **given.arguments)


# A function, its name as FILE.py:NAME or MODULE:NAME, or {function: ..., arguments: {...}}.
ScoringFunction = Annotated[
    Callable[..., Any], pydantic.PlainValidator(_load, json_schema_input_type=str | _WithArguments)
]
