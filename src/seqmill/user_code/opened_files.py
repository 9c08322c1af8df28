"""Notes the files and folders that the user's functions open, through Python's audit hook.

An access is credited to the user's functions on the call stack, and not to the task at hand. A
function that keeps a file's text opens it only once, however many tasks call it afterwards.
"""

import contextlib
import functools
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from seqmill import storage
from seqmill.user_code.ownership import is_library_file, is_seqmill
from seqmill.user_code.survey import CodeSurvey, FunctionKey, function_key

# "either" is a file that may be an input or an output, such as a database or a command's argument.
Purpose = Literal["read", "write", "either"]

_EVENTS = frozenset(
    {
        "open",
        "os.listdir",
        "os.scandir",
        "os.rename",
        "os.system",
        "subprocess.Popen",
        "sqlite3.connect",
    }
)
_LOADERS_OF_CODE = ("importlib._bootstrap", "importlib.metadata", "seqmill.compiling")
_NOT_DATA = re.compile("/(dev(?!/shm/)|proc|sys)/")
_WORDS_OF_A_COMMAND = re.compile(r"""[^\s<>|&;=()'"]+""")
# Where libraries keep settings, credentials and downloads, which differ between machines.
_LIBRARIES_OWN = ("/etc/", os.path.join(os.path.expanduser("~"), "."))


class Access(NamedTuple):
    path: str  # as the code gave it; a listed folder ends with a slash
    stamp: str | None  # of a file that was there when it was opened
    purpose: Purpose
    callers: frozenset[FunctionKey]


class AccessLog:
    def __init__(self, surveys: Sequence[CodeSurvey]) -> None:
        self.accesses: list[Access] = []
        self._functions = {key for each in surveys for key in each.functions}
        # A project may lie in a hidden folder of the home. One that is the home does not own those.
        folders = {f"{each.folder}/" for each in surveys}
        self._folders = tuple(each for each in folders if each.startswith(_LIBRARIES_OWN))
        self._known: set[Access] = set()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        if self._functions:
            _install_hook()
        _listeners.append(self)
        try:
            yield
        finally:
            _listeners.remove(self)

    def note(self, path: str, purpose: Purpose) -> None:
        callers, through_library = set(), False
        for frame, _ in traceback.walk_stack(sys._getframe()):
            module, _ = key = function_key(frame.f_globals, frame.f_code)
            if key in self._functions:
                callers.add(key)
            elif not callers:
                is_traceback = module == "linecache" and path.endswith(".py")
                if module in _LOADERS_OF_CODE or is_traceback:
                    return  # the definition and the libraries' versions cover code
                is_python = module.partition(".")[0] in sys.stdlib_module_names
                through_library |= not is_python and not is_seqmill(module)
        if not callers:
            return
        absolute = os.path.abspath(path)
        if _NOT_DATA.match(absolute) or is_library_file(absolute) or "__pycache__" in path:
            return
        is_in_project = absolute.startswith(self._folders)
        if through_library and absolute.startswith(_LIBRARIES_OWN) and not is_in_project:
            return
        file = None if purpose == "write" else storage.stat(absolute)
        access = Access(path, file.stamp if file else None, purpose, frozenset(callers))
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
            for path, purpose in _paths_in(event, arguments):
                for log in set(_listeners):
                    log.note(path, purpose)
    finally:
        _in_hook.is_set = False


def _paths_in(event: str, arguments: tuple[Any, ...]) -> list[tuple[str, Purpose]]:
    match event, arguments:
        case "open", (path, mode, flags):
            if flags & (os.O_WRONLY | os.O_CREAT):
                return [(os.fsdecode(path), "write")]
            # os.open has no mode. Its path may start from a folder that the event does not name.
            if mode or os.path.isfile(path):
                return [(os.fsdecode(path), "either" if flags & os.O_RDWR else "read")]
        case "os.listdir" | "os.scandir", (folder,):
            return [(os.path.join(os.fsdecode(folder or "."), ""), "read")]
        case "os.rename", (_, target, *_):
            return [(os.fsdecode(target), "write")]
        case "sqlite3.connect", (database,):
            path = re.sub(r"^file:(?://)?([^?]*).*", r"\1", os.fsdecode(database))
            return [(path, "either")] if os.path.isfile(path) else []
        case "os.system", (command,):
            return _named_by([command], "")
        case "subprocess.Popen", (_, command, folder, _):
            return _named_by(command, os.fsdecode(folder or ""))
    return []


def _named_by(command: Sequence[Any], folder: str) -> list[tuple[str, Purpose]]:
    """The files among a command's arguments. An argument may be a whole line for the shell."""
    whole = list(map(os.fsdecode, command))
    words = {*whole, *_WORDS_OF_A_COMMAND.findall(" ".join(whole))}
    paths = (os.path.join(folder, word) for word in sorted(words))
    return [(path, "either") for path in paths if os.path.isfile(path)]
