"""File operations on any path, local or on an object store."""

import concurrent.futures
import contextlib
import dataclasses
import errno
import glob as local_glob
import io
import os
import re
import shutil
import stat as file_modes
import tempfile
import typing
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, TypeVar

from seqmill.errors import SpecError
from seqmill.storage import object_stores

T = TypeVar("T")
R = TypeVar("R")

UNFINISHED_SUFFIX = ".seqmill-unfinished"

_READ_AHEAD_BYTES = 256 << 10
_BROKEN_URL = re.compile(r"(gs|gcs|s3a?):/(?!/[^/])")
_FIXED_FOLDERS = re.compile(r"(?:[^*?[]|\[[*?[]\])*/")


@dataclasses.dataclass(frozen=True)
class File:
    path: str
    size: int
    stamp: str  # changes whenever the content does: times on disk, the checksum on a store
    name: str = dataclasses.field(default="", compare=False)  # below the fixed part of its glob


def is_local(path: str) -> bool:
    return "://" not in path


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def absolute(path: str | os.PathLike[str], base: str | None = None) -> str:
    path = os.path.expanduser(os.fspath(path).removeprefix("file://"))
    if _BROKEN_URL.match(path):
        raise SpecError(
            f"{path} lacks a slash or its bucket. Write gs://BUCKET/FOLDER or s3://BUCKET/FOLDER, "
            "as a string: pathlib.Path removes the second slash."
        )
    if base and is_local(path) and not os.path.isabs(path):
        path = join(base, path)
    if is_local(path):
        return os.path.abspath(path)
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{os.path.normpath(rest)}"


def in_parallel(function: Callable[[T], R], items: Iterable[T], *, remote: bool) -> list[R]:
    """`function` of each item, in order. A store answers slowly, but many requests at once."""
    if not remote:
        return list(map(function, items))
    with concurrent.futures.ThreadPoolExecutor(object_stores.PARALLEL_REQUESTS) as pool:
        return list(pool.map(function, items))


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
    return File(path, status.st_size, f"{status.st_mtime_ns}/{status.st_ctime_ns}/{status.st_ino}")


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


def open_input(path: str) -> BinaryIO:
    if is_local(path):
        return open(path, "rb")
    return io.BufferedReader(_RangeReader(path), _READ_AHEAD_BYTES)


class _RangeReader(io.RawIOBase):
    """A driver's own file would take a short answer for the end of the object."""

    def __init__(self, path: str) -> None:
        if (file := stat(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such object", path)
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, self._file.size)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self._file.size)

    def _next(self, most: int) -> bytes:
        start = self._position
        stop = max(start, min(start + most, self._file.size))
        data = read_range(self._file.path, start, stop)
        self._position = stop
        return data


def read(path: str) -> bytes:
    if not is_local(path):
        return object_stores.read(path)
    with open(path, "rb") as file:
        return file.read()


def read_range(path: str, start: int, stop: int) -> bytes:
    """Exactly these bytes. Raises EOFError if the file ends before `stop`."""
    if start == stop:
        return b""
    if is_local(path):
        with open(path, "rb") as file:
            file.seek(start)
            data = file.read(stop - start)
    else:
        data = object_stores.read(path, start, stop)
    if len(data) != stop - start:
        raise EOFError(f"{path} ends before byte {stop}")
    return data


@contextlib.contextmanager
def create(path: str, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Writes a file that appears whole or not at all; if `durable`, also after a power cut."""
    if not is_local(path):
        # Uploaded once it is whole, so that a failure leaves no unfinished upload to pay for.
        with tempfile.NamedTemporaryFile(prefix="seqmill-") as waiting:
            yield typing.cast(BinaryIO, waiting)
            waiting.flush()
            object_stores.upload(waiting.name, path)
        return
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    unfinished = join(folder, f".{uuid.uuid4().hex}{UNFINISHED_SUFFIX}")
    try:
        with open(unfinished, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(unfinished, path)
    except BaseException:
        remove(unfinished)
        raise


def release_written(file: BinaryIO) -> None:
    """Starts writing to disk early and recycles the memory, which makes large files cheaper."""
    if hasattr(os, "posix_fadvise"):
        file.flush()
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write(path: str, data: bytes, *, durable: bool = False) -> None:
    if not is_local(path):
        object_stores.write(path, data)
        return
    with create(path, durable=durable) as file:
        file.write(data)


def put_in_place(staged: str, path: str) -> None:
    """Gives `path` the content of `staged` in one step. `staged` stays, so this can be repeated."""
    if not is_local(path):
        object_stores.copy(staged, path)
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    link = f"{staged}.{uuid.uuid4().hex}{UNFINISHED_SUFFIX}"
    try:
        os.link(staged, link)
        os.replace(link, path)
    except OSError:  # a file system without hard links, or a task folder on another disk
        with open_input(staged) as source, create(path, durable=True) as target:
            shutil.copyfileobj(source, target)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if is_local(path):
            os.remove(path)
        else:
            object_stores.remove(path)


def remove_folder(folder: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        if is_local(folder):
            shutil.rmtree(folder)
        else:
            object_stores.remove_folder(folder)
