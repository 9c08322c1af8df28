"""Reads, writes and removes files."""

import concurrent.futures
import contextlib
import errno
import hashlib
import io
import os
import re
import shutil
import tempfile
import typing
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, TypeVar

import xxhash

from seqmill.storage import object_stores
from seqmill.storage.listing import stat
from seqmill.storage.paths import is_local, join

T = TypeVar("T")
R = TypeVar("R")

UNFINISHED_SUFFIX = ".seqmill-unfinished"

_READ_AHEAD_BYTES = 256 << 10
_NO_ROOM = {
    errno.ENOSPC: "Free some space on that disk",
    errno.EDQUOT: "Free some space there or raise your quota",
    errno.EFBIG: "Raise `ulimit -f` or give the task more `shards`",
}


def in_parallel(function: Callable[[T], R], items: Iterable[T], *, remote: bool) -> list[R]:
    """`function` of each item, in order. A store answers slowly, but many requests at once."""
    if not remote:
        return list(map(function, items))
    with concurrent.futures.ThreadPoolExecutor(object_stores.PARALLEL_REQUESTS) as pool:
        return list(pool.map(function, items))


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


def content_hash(path: str) -> str | None:
    """Of a local file. A store's stamp is a checksum already."""
    if not is_local(path):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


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
        with (
            naming_full_disk(tempfile.gettempdir()),
            tempfile.NamedTemporaryFile(prefix="seqmill-") as waiting,
        ):
            yield typing.cast(BinaryIO, waiting)
            waiting.flush()
            object_stores.upload(waiting.name, path)
        return
    folder = os.path.dirname(path)
    unfinished = join(folder, f".{uuid.uuid4().hex}{UNFINISHED_SUFFIX}")
    try:
        with naming_full_disk(folder):
            os.makedirs(folder, exist_ok=True)
            with open(unfinished, "wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(unfinished, path)
    except BaseException:
        remove(unfinished)
        raise


@contextlib.contextmanager
def naming_full_disk(folder: str) -> Iterator[None]:
    """The system does not say which disk a failed write was for."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM or error.strerror != os.strerror(error.errno):
            raise  # another failure, or one that has been explained
        shown = re.sub(r"/_seqmill/.*", "", folder)  # the cache, and not a folder that is soon gone
        remedy = _NO_ROOM[error.errno]
        if shown.startswith(tempfile.gettempdir()) and shown == folder:
            remedy += ", or set TMPDIR to another folder"
        raise OSError(error.errno, f"{error.strerror} for {shown}. {remedy}.") from None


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
    with contextlib.suppress(
        OSError
    ):  # a new name needs no temporary one, which a kill would leave
        os.link(staged, path)
        return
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
