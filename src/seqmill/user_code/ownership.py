"""Tells the user's own Python code from installed libraries."""

import os
import sysconfig
import types

from seqmill.errors import SpecError

STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")


def is_seqmill(module_name: str) -> bool:
    return module_name.partition(".")[0] == "seqmill"


def is_library_file(path: str) -> bool:
    return path.startswith(STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path


def is_user_module(module: types.ModuleType | None) -> bool:
    attributes = getattr(module, "__dict__", {})
    file = attributes.get("__file__")
    return (
        isinstance(file, str)
        and file.endswith(".py")
        and attributes["__name__"].partition(".")[0] != "seqmill"
        # A spec is run from its path, wherever it is installed, and so has no import name.
        and (not is_library_file(file) or attributes.get("__loader__", "") is None)
    )


def check_is_neighbour(name: str, place: str, folder: str, remedy: str) -> None:
    """Refuses the module at `place` for code in a folder that has its own module of that name."""
    own = os.path.join(folder, f"{name}.py")
    if os.path.exists(own) and os.path.realpath(own) != os.path.realpath(place):
        raise SpecError(f"importing {name} would give {place} instead of {own}. {remedy}.")
