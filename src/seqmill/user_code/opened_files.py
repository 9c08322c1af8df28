"""Notes the files and folders that the user's functions open, through Python's audit hook.

An access is credited to the user's functions on the call stack, and not to the task at hand. A
function that keeps a file's text opens it only once, however many tasks call it afterwards.
"""

import contextlib
import functools
import os
import sys
import threading
import traceback
from collections.abc import Iterator, Set
from typing import Any, NamedTuple

from seqmill import storage
from seqmill.user_code.ownership import is_library_file, is_seqmill
from seqmill.user_code.survey import FunctionKey, function_key

_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "os.rename"})
_LOADERS_OF_CODE = ("importlib._bootstrap", "importlib.metadata", "linecache", "seqmill.compiling")
_WRITING = os.O_WRONLY | os.O_RDWR
_NOT_DATA = ("/dev/", "/proc/", "/sys/")
# Where libraries keep settings, credentials and downloads, which differ between machines.
_LIBRARIES_OWN = ("/etc/", os.path.join(os.path.expanduser("~"), "."))


class Access(NamedTuple):
    path: str  # as the code gave it; a listed folder ends with a slash
    stamp: str | None  # of a file that was there when it was opened
    is_write: bool
    callers: frozenset[FunctionKey]


class AccessLog:
    def __init__(self, functions: Set[FunctionKey]) -> None:
        self.accesses: list[Access] = []
        self._functions = functions
        self._known: set[Access] = set()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        _install_hook()
        _listeners.append(self)
        try:
            yield
        finally:
            _listeners.remove(self)

    def note(self, path: str, is_write: bool) -> None:
        callers, through_library = set(), False
        for frame, _ in traceback.walk_stack(sys._getframe()):
            module, _ = key = function_key(frame.f_globals, frame.f_code)
            if key in self._functions:
                callers.add(key)
            elif not callers:
                if module in _LOADERS_OF_CODE:
                    return  # the definition and the libraries' versions cover code
                is_python = module.partition(".")[0] in sys.stdlib_module_names
                through_library |= not is_python and not is_seqmill(module)
        if not callers:
            return
        absolute = os.path.abspath(path)
        if absolute.startswith(_NOT_DATA) or is_library_file(absolute) or "__pycache__" in path:
            return
        if through_library and absolute.startswith(_LIBRARIES_OWN):
            return
        file = None if is_write else storage.stat(absolute)
        access = Access(path, file.stamp if file else None, is_write, frozenset(callers))
        if access not in self._known:
            self._known.add(access)
            self.accesses.append(access)


_listeners: list[AccessLog] = []
_in_hook = threading.local()


@functools.cache
def _install_hook() -> None:
    """Python cannot remove a hook, so there is one for the life of the process."""
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _listeners or getattr(_in_hook, "is_set", False):
        return
    _in_hook.is_set = True
    try:
        # Whatever is wrong with the path, the call itself is about to report it.
        with contextlib.suppress(OSError, TypeError, ValueError):
            if found := _path_in(event, arguments):
                for log in set(_listeners):
                    log.note(*found)
    finally:
        _in_hook.is_set = False


def _path_in(event: str, arguments: tuple[Any, ...]) -> tuple[str, bool] | None:
    """The event's path, and whether that is being written."""
    if event == "os.rename":
        return os.fsdecode(arguments[1]), True
    if event != "open":
        return os.path.join(os.fsdecode(arguments[0] or "."), ""), False
    path, mode, flags = arguments
    is_write = bool(flags & _WRITING)
    # os.open has no mode. Its path may start from a folder that the event does not name.
    return (os.fsdecode(path), is_write) if mode or is_write else None
