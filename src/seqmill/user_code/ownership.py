"""Tells the user's own Python code from seqmill and from installed libraries."""

import inspect
import os
import sys
import sysconfig
import types

STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")


def is_seqmill(module_name: str) -> bool:
    return module_name.partition(".")[0] == "seqmill"


def is_built_in(value: object) -> bool:
    """Whether the object's class is one of seqmill's, and not a user's subclass of it."""
    return is_seqmill(type(value).__module__)


def is_library_file(path: str) -> bool:
    return path.startswith(STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path


def is_users(
    code: types.FunctionType | types.ModuleType | types.FrameType | type, package: str = ""
) -> bool:
    """Whether the user wrote this. `package` counts as theirs even where it is installed."""
    if isinstance(code, type):
        module = sys.modules.get(code.__module__)
        return module is None or is_users(module, package)
    if isinstance(code, types.FrameType):
        names = code.f_globals
    else:
        names = code.__globals__ if isinstance(code, types.FunctionType) else vars(code)
    top, file = str(names.get("__name__")).partition(".")[0], names.get("__file__")
    if not file:  # typed at a prompt, a folder without __init__.py, or built into Python
        return inspect.isfunction(code) or top == "__main__" or "__path__" in names
    is_spec = names.get("__loader__", "") is None  # run from its path, wherever it is installed
    return not is_seqmill(top) and (top == package or is_spec or not is_library_file(file))


def is_user_module(module: types.ModuleType | None) -> bool:
    """Whether this is a Python file of the user's."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return module is not None and str(file).endswith(".py") and is_users(module)
