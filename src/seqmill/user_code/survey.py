"""What can be told of a task's code before it runs: its functions, libraries and variables."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import os
import re
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias

from seqmill.user_code.ownership import is_library_file, is_seqmill, is_users
from seqmill.user_code.references import folder_of, late_imports, names_in, references
from seqmill.user_code.syntax import nested_code

# A module's name and a line in it. Unlike a file's path, that is the same on every worker.
FunctionKey: TypeAlias = tuple[str, int]

_HASH_ROUNDS = 100_000  # a variable may hold a password, and many people may read a manifest


@dataclasses.dataclass(frozen=True)
class CodeSurvey:
    functions: frozenset[FunctionKey] = frozenset()
    folder: str = ""  # of the first function
    libraries: dict[str, str] = dataclasses.field(default_factory=dict)  # versions, by module
    variables: dict[str, str] = dataclasses.field(default_factory=dict)  # hashes of those set
    spelt_paths: tuple[str, ...] = ()  # the absolute paths that the code holds as text

    @classmethod
    def of(cls, functions: Sequence[types.FunctionType], values: Sequence[Any]) -> Self:
        """From the user's functions, and every value that they can reach."""
        values = [*values, *(value for each in functions for _, value in references(each))]
        modules = {*map(_module_of, values), *(m for each in functions for m in late_imports(each))}
        packages = {each.partition(".")[0] for each in modules} - {"", *sys.stdlib_module_names}
        versions = {name: _version(name, _installed()) for name in packages if not is_seqmill(name)}
        constants = (code.co_consts for each in functions for code in nested_code(each.__code__))
        literals = set(_texts_in(tuple(constants)))
        variables = _variables(functions, values, literals)
        return cls(
            frozenset(
                function_key(each.__globals__, code)
                for each in functions
                for code in nested_code(each.__code__)
            ),
            next(filter(None, map(folder_of, functions)), ""),
            {name: version for name, version in sorted(versions.items()) if version},
            {name: _hash(name, os.environ[name]) for name in variables},
            tuple(sorted(each for each in literals if each.startswith("/") and each != "/")),
        )


def function_key(module_names: dict[str, Any], code: types.CodeType) -> FunctionKey:
    return str(module_names.get("__name__")), code.co_firstlineno


def _module_of(value: Any) -> str:
    """The module that a value comes from, or nothing if that is the user's."""
    if isinstance(value, types.ModuleType):
        return "" if is_users(value) else value.__name__
    is_code = isinstance(value, types.FunctionType | types.BuiltinFunctionType | type)
    module = sys.modules.get((value if is_code else type(value)).__module__)
    return _module_of(module) if isinstance(module, types.ModuleType) else ""


def _installed() -> tuple[tuple[str, float], ...]:
    """Changes when a package is installed, and so says how long a version can be remembered."""
    return tuple(
        (path, os.path.getmtime(path))
        for path in sys.path
        if os.path.isdir(path) and is_library_file(str(path))
    )


@functools.lru_cache(maxsize=256)
def _version(module: str, installed: object) -> str:
    try:
        return importlib.metadata.version(module)
    except importlib.metadata.PackageNotFoundError:  # such as yaml, which PyYAML installs
        names = sorted(set(_distributions(installed).get(module, ())))
        return ", ".join(map(importlib.metadata.version, names))


@functools.lru_cache(maxsize=1)
def _distributions(installed: object) -> Any:
    return importlib.metadata.packages_distributions()  # slow, since it reads every package's files


def _variables(
    functions: Sequence[types.FunctionType], values: Sequence[Any], literals: set[str]
) -> list[str]:
    """If the code looks at the environment at all, the variables whose names it holds."""
    names = {name for each in functions for name in names_in(each)}
    readers = {"environ", "getenv", "expandvars"}
    if not names & readers and not any(each is os.environ or each is os.getenv for each in values):
        return []
    texts = {*literals, *(each for each in values if isinstance(each, str))}
    texts |= {name for text in texts for name in re.findall(r"\$\{?(\w+)", text)}
    return sorted(texts & os.environ.keys() - {"_"})  # shells set `_`, and code splits at it


def _texts_in(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for each in constant:
            yield from _texts_in(each)


@functools.cache
def _hash(name: str, value: str) -> str:
    salt = os.fsencode(name)
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), salt, _HASH_ROUNDS, 8).hex()
