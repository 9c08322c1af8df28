"""Finds files by name, glob or folder."""

import contextlib
import dataclasses
import functools
import glob as local_glob
import os
import re
import stat as file_modes
from collections.abc import Iterable

from seqmill.errors import SpecError
from seqmill.storage import object_stores
from seqmill.storage.paths import absolute, is_local, join

_MOUNTS = "/proc/self/mountinfo"
_FIXED_FOLDERS = re.compile(r"(?:[^*?[]|\[[*?[]\])*/")


@dataclasses.dataclass(frozen=True)
class File:
    path: str
    size: int
    stamp: str  # changes whenever the content does: times on disk, the checksum on a store
    name: str = dataclasses.field(default="", compare=False)  # below the fixed part of its glob


def _stored_file(path: str, info: object_stores.Info) -> File:
    return File(path, info["size"], object_stores.stamp(info))


def stat(path: str) -> File | None:
    """The file at `path`, or None where there is nothing or a folder."""
    try:
        if not is_local(path):
            info = object_stores.info(path)
            return _stored_file(path, info) if info else None
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if file_modes.S_ISDIR(status.st_mode):
        return None
    # The change time and inode also move under tools that restore the modification time.
    inode = 0 if _is_fuse(status.st_dev) else status.st_ino
    return File(path, status.st_size, f"{status.st_mtime_ns}/{status.st_ctime_ns}/{inode}")


@functools.cache
def _is_fuse(device: int) -> bool:
    """gcsfuse and its like make up inode numbers, which differ from one machine to the next."""
    mount = rf"^\S+ \S+ {os.major(device)}:{os.minor(device)} .* - fuse"
    try:
        with open(_MOUNTS, errors="replace") as mounts:
            return any(re.match(mount, line) for line in mounts)
    except OSError:  # only Linux has that list
        return False


def exists(path: str) -> bool:
    return stat(path) is not None


def glob(pattern: str, base: str) -> list[File]:
    """The files that match, by name. A file that has the pattern as its very name comes alone."""
    literal, pattern = absolute(pattern, base), absolute(pattern, local_glob.escape(base))
    if is_local(literal):
        file = stat(literal)
        files = [file] if file else _local_matches(pattern)
    else:
        files = _stored_matches(literal, pattern)
    is_literal = len(files) == 1 and files[0].path == literal
    skipped = len(literal.rpartition("/")[0] if is_literal else _fixed_folder(pattern)) + 1
    return [File(file.path, file.size, file.stamp, file.path[skipped:]) for file in files]


def _fixed_folder(pattern: str) -> str:
    """The folder before the first wildcard, without the escapes."""
    fixed = _FIXED_FOLDERS.match(pattern)
    assert fixed  # an absolute path has a slash before any wildcard
    return re.sub(r"\[(.)\]", r"\1", fixed.group()).removesuffix("/")


def _local_matches(pattern: str) -> list[File]:
    """Python's glob passes over what it cannot open, which would leave a data set short."""
    parts = re.sub(r"/\*\*$", "/**/*", pattern).split("/")
    for depth in range(_fixed_folder(pattern).count("/") + 2, len(parts)):
        for path in local_glob.iglob("/".join(parts[:depth]), recursive=True):
            _refuse_broken_link(path, pattern)
            if os.path.isdir(path):
                os.scandir(path).close()  # raises if the folder cannot be listed
    paths = local_glob.glob(pattern, recursive=True)
    files = _local_files(paths)
    for path in sorted(set(paths) - {file.path for file in files}):
        _refuse_broken_link(path, pattern)
    return files


def _refuse_broken_link(path: str, pattern: str) -> None:
    if os.path.islink(path) and not os.path.exists(path):
        raise SpecError(
            f"{pattern} reaches {path}, a link to something that does not exist.\n"
            "Restore its target, or remove the link."
        )


def _stored_matches(literal: str, pattern: str) -> list[File]:
    info = None
    with contextlib.suppress(FileNotFoundError):
        info = object_stores.info(literal)
    found = {literal: info} if info else object_stores.glob(pattern, _fixed_folder(pattern))
    for path, each in found.items():
        object_stores.check_readable_in_ranges(path, each)
    return [_stored_file(*item) for item in found.items()]


def list_files(folder: str, *, recursive: bool = False) -> list[File]:
    """The files in a folder, by name; none if the folder does not exist."""
    if not is_local(folder):
        found = object_stores.list_objects(folder, recursive=recursive)
        return [_stored_file(*item) for item in found.items()]
    pattern = join(local_glob.escape(folder), "**" if recursive else "*")
    return _local_files(local_glob.glob(pattern, recursive=True, include_hidden=True))


def _local_files(paths: Iterable[str]) -> list[File]:
    return [file for file in map(stat, sorted(paths)) if file]
