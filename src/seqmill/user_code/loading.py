"""Loads the user's own Python files and functions, and says where they failed."""

import contextlib
import contextvars
import functools
import importlib
import os
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import pydantic

from seqmill import storage
from seqmill.errors import SeqmillError, SpecError, suggest
from seqmill.hashing import digest
from seqmill.options import Location
from seqmill.user_code.ownership import is_library_file, is_seqmill, is_user_module, is_users
from seqmill.user_code.references import check_is_neighbour, imports_in

# A stray `sys.exit()` would end the worker without a word.
USER_FAILURES = (Exception, SystemExit)

_LONGEST_MESSAGE = 300

_imported: contextvars.ContextVar[dict[str, types.ModuleType] | None] = contextvars.ContextVar(
    "imported", default=None
)


class _Neighbours:
    """The folders that were put on `sys.path` for the user's files, and what came from them."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self._earlier_modules: set[str] = set()
        self._in_use = False

    @contextlib.contextmanager
    def importable(self, folder: str) -> Iterator[None]:
        was_in_use, wrote_no_bytecode = self._in_use, sys.dont_write_bytecode
        if not was_in_use:
            self._forget()
        # The folder stays afterwards, for imports inside the user's functions.
        sys.path.insert(0, folder)
        self._folders.append(folder)
        importlib.invalidate_caches()
        # Bytecode would hide an edit that keeps a file's size within the same second.
        self._in_use = sys.dont_write_bytecode = True
        try:
            yield
        finally:
            self._in_use, sys.dont_write_bytecode = was_in_use, wrote_no_bytecode

    def _forget(self) -> None:
        """Unloads those modules. Python would reuse them after an edit, or for another project."""
        for name in [
            name for name in sys.modules.keys() - self._earlier_modules if self._own(name)
        ]:
            del sys.modules[name]
        for folder in self._folders:
            if folder in sys.path:
                sys.path.remove(folder)
        self._folders, self._earlier_modules = [], set(sys.modules)

    def _own(self, name: str) -> bool:
        if is_seqmill(name):
            return False
        package = name.partition(".")[0]
        spec = getattr(sys.modules.get(package), "__spec__", None)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        return any(os.path.dirname(place) in self._folders for place in places if place)


_neighbours = _Neighbours()


@contextlib.contextmanager
def importing_each_file_once() -> Iterator[dict[str, types.ModuleType]]:
    """Within this block, a file runs only once, however often a spec names it."""
    imported = _imported.get()
    if imported is None:
        imported = {}
    token = _imported.set(imported)
    try:
        yield imported
    finally:
        _imported.reset(token)


def import_file(path: str | os.PathLike[str]) -> types.ModuleType:
    """Runs a Python file as it is now, and likewise the neighbours that it imports."""
    path = Location.of(path)
    with importing_each_file_once() as imported:
        if path not in imported:
            imported[path] = _run(str(path))
        return imported[path]


def _run(path: str) -> types.ModuleType:
    if not storage.exists(path):
        raise SpecError(f"there is no Python file {path}.")
    stem = re.sub(r"\W", "_", os.path.basename(path).removesuffix(".py"))
    module = types.ModuleType(f"{stem}_{digest(os.fsencode(path))[:12]}")
    module.__file__ = path
    source = storage.read(path)
    folder = os.path.dirname(path)
    root, module.__package__ = _package_of(folder)
    with contextlib.ExitStack() as stack:
        for each in dict.fromkeys([root, folder]):
            if not (module.__package__ and is_library_file(each)):
                stack.enter_context(_neighbours.importable(each))
        stack.enter_context(_failing_as_spec_error(path))
        sys.modules[module.__name__] = module
        code = compile(source, path, "exec", dont_inherit=True)
        for name in () if module.__package__ else imports_in(code, None):
            _refuse_namesake(name.partition(".")[0], folder)
        exec(code, vars(module))
    return module


def _refuse_namesake(name: str, folder: str) -> None:
    if is_user_module(loaded := sys.modules.get(name)):
        check_is_neighbour(name, vars(loaded)["__file__"], folder, "Rename one of the two")


def _package_of(folder: str) -> tuple[str, str]:
    """The folder that holds the outermost package around `folder`, and the name of `folder`'s."""
    parts: list[str] = []
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, part = os.path.split(folder)
        parts.insert(0, part)
    return folder, ".".join(parts)


@contextlib.contextmanager
def _failing_as_spec_error(imported: str) -> Iterator[None]:
    try:
        yield
    except SeqmillError as error:
        raise SpecError(f"{_place_of(error) or imported}: {error}") from error
    except USER_FAILURES as error:
        raise SpecError(f"importing {imported} raised {describe_exception(error)}") from error


def load_function(value: object) -> Callable[..., Any]:
    """A callable as it is, or the one named by `FILE.py:NAME` or `MODULE:NAME`."""
    if callable(value):
        return value
    where, _, name = value.rpartition(":") if isinstance(value, str) else ("", "", "")
    if not where or not name:
        raise SpecError(
            f"expected a function, or its name as FILE.py:NAME or MODULE:NAME, but got {value!r}."
        )
    found: Any
    if where.endswith(".py"):
        found = import_file(where)
    elif where not in sys.modules and storage.exists(Location.of(f"{where}.py")):
        found = import_file(f"{where}.py")
    else:
        with _failing_as_spec_error(where):
            _refuse_namesake(where, Location.of("."))
            found = importlib.import_module(where)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise SpecError(f"{where} has no {name!r}. {suggest(part, public)}")
        found = getattr(found, part)
    if not callable(found):
        raise SpecError(f"{value} is of type {type(found).__name__}, not a function.")
    return found


UserFunction = Annotated[
    Callable[..., Any], pydantic.PlainValidator(load_function, json_schema_input_type=str)
]


def function_name(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def describe_exception(error: BaseException) -> str:
    """Such as `KeyError: 'title' (/project/steps.py line 12)`."""
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "..."
    summary = f"{type(error).__name__}: {message}".removesuffix(": ")
    place = _place_of(error)
    return f"{summary} ({place})" if place else summary


def _place_of(error: BaseException) -> str | None:
    """The last line of the user's own code that the exception came through."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [(frame.f_code.co_filename, line) for frame, line in frames if is_users(frame)]
    if isinstance(error, SyntaxError) and error.lineno and not is_library_file(str(error.filename)):
        places.append((str(error.filename), error.lineno))
    # Compiled libraries end in .pyx, and generated code has names like <string>.
    return next(
        (f"{file} line {line}" for file, line in places[::-1] if file.endswith(".py")), None
    )
