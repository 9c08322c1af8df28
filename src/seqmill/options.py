"""Declares the options of a source, step or vocabulary once, for both Python and YAML."""

import contextlib
import contextvars
import dataclasses
import functools
import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Annotated, Any, Self, TypeVar, dataclass_transform

import pydantic
from pydantic_core import ErrorDetails, core_schema

from seqmill import storage
from seqmill.errors import SpecError, suggest

T = TypeVar("T")

# Field metadata for an option that cannot change what is stored, so that it causes no rebuild.
NOT_IN_DEFINITION = {"in_definition": False}

_CONFIG = pydantic.ConfigDict(extra="forbid", arbitrary_types_allowed=True)
_base_folder = contextvars.ContextVar("base_folder", default="")
_project_folder = contextvars.ContextVar("project_folder", default="")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, pydantic.Field))
def options(cls: type[T]) -> type[T]:
    """Makes a frozen dataclass whose constructor checks its arguments and raises SpecError."""
    checked: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=_CONFIG)
    validate = checked.__init__

    @functools.wraps(validate)
    def construct(self: T, /, *args: Any, **kwargs: Any) -> None:
        try:
            validate(self, *args, **kwargs)
        except pydantic.ValidationError as error:
            # A misspelt key also shows as a missing one; the misspelling is the cause.
            first = min(error.errors(), key=lambda each: each["type"] == "missing")
            raise SpecError(_explain(first, checked)) from None

    checked.__init__ = construct
    return checked


def _explain(error: ErrorDetails, cls: Any) -> str:
    fields = [field.name for field in dataclasses.fields(cls)]
    as_written = {
        name: str(field.validation_alias.choices[0])
        for name, field in cls.__pydantic_fields__.items()
        if isinstance(field.validation_alias, pydantic.AliasChoices)
    }
    path = [str(part) for part in error["loc"]]
    positional = [field.name for field in dataclasses.fields(cls) if not field.kw_only]
    if error["type"] == "unexpected_positional_argument":
        return (
            f"{cls.__name__} takes only {', '.join(positional) or 'no argument'} by position. "
            "Pass the other arguments by name."
        )
    if path and path[0].isdigit():
        path[0] = positional[int(path[0])]
    key = ".".join(path)
    match error["type"]:
        case "unexpected_keyword_argument" | "extra_forbidden":
            known = map(as_written.get, fields, fields)
            return f"unknown key {key!r}. {suggest(key, known) if len(path) == 1 else ''}".strip()
        case "missing":
            return f"{key!r} is required."
    message = error["msg"].removeprefix("Value error, ")
    if type(error["input"]).__module__.startswith("seqio."):
        message += ". This one is seqio's, and seqmill has its own"
    return f"{key}: {message}" if key else message


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


OneOrMore = Annotated[tuple[T, ...], pydantic.BeforeValidator(_listed)]


class Location(str):
    """An absolute path, URL or glob that remembers how it was written."""

    written: str
    base: str
    portable: str  # the part that stays the same when the project is moved

    @classmethod
    def of(cls, value: str | os.PathLike[str]) -> Self:
        if isinstance(value, cls):
            return value
        if not isinstance(value, str | os.PathLike):
            raise ValueError("expected a path")
        written, base = os.fspath(value), _base_folder.get() or os.getcwd()
        location = cls(storage.absolute(written, base))
        location.written, location.base = written, base
        location.portable = _portable(written)
        return location

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls.of, json_schema_input_schema=core_schema.str_schema()
        )


def _portable(written: str) -> str:
    """An absolute path loses the folders that it shares with the file in which it is written."""
    if not storage.is_local(written):
        return written
    if not os.path.isabs(written):
        return os.path.normpath(written)
    project = _project_folder.get() or _callers_folder()
    shared = os.path.commonpath([written, project]) if os.path.isabs(project) else "/"
    return os.path.relpath(written, shared)


def _callers_folder() -> str:
    """The folder of the file that called a constructor of seqmill's."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("seqmill", "pydantic") and package not in sys.stdlib_module_names:
            return os.path.dirname(os.path.abspath(frame.f_globals.get("__file__") or "file"))
    return "/"


def paths_relative_to(folder: str) -> contextlib.AbstractContextManager[None]:
    """Resolves the Locations made inside against `folder` instead of the working directory."""
    return _setting(_base_folder, folder)


def in_project(folder: str) -> contextlib.AbstractContextManager[None]:
    """Says where the spec lies whose Locations are made inside."""
    return _setting(_project_folder, folder)


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar[str], value: str) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
