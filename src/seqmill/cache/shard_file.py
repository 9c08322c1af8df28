"""Reads a shard's blocks, checking every byte against the manifest before handing it on."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import google_crc32c
import numpy as np

from seqmill import storage
from seqmill.cache.earlier_builds import build_name, find_build
from seqmill.cache.index import INDEX_ROW
from seqmill.cache.layout import Layout, index_name, shard_name
from seqmill.cache.manifest import Manifest, ShardEntry
from seqmill.errors import CacheError
from seqmill.hashing import digest

T = TypeVar("T")


def damaged(path: str, problem: str) -> CacheError:
    return CacheError(
        f"{path} {problem}\nRun `seqmill verify`, then `seqmill build --force --only TASK`."
    )


def pruned(task: str, build: str) -> CacheError:
    return CacheError(
        f"build {build} of task {task} is not in this cache: the task was rebuilt, and `seqmill "
        "prune` removed the earlier build or it was never copied here.\nGo on with the newest "
        "build, by `dataset.continue_from(states, newest=True)` on a dataset that is opened anew."
    )


def check_size(path: str, found: int | None, expected: int) -> None:
    if found is None:
        raise damaged(path, "is missing")
    if found != expected:
        raise damaged(path, f"has {found} bytes instead of {expected}")


def read_checked(path: str, sha256: str) -> bytes:
    """A whole file of the cache, which must have this digest."""
    try:
        content = storage.read(path)
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    if digest(content) != sha256:
        raise damaged(path, "does not match its checksum")
    return content


@dataclasses.dataclass(eq=False)
class Folder:
    """Where the files of one build are."""

    path: str

    def read(self, name: str, reader: Callable[[str], T]) -> T:
        return reader(storage.join(self.path, name))


@dataclasses.dataclass(eq=False)
class MovingFolder(Folder):
    """Follows its build when a rebuild takes the task's folder.

    Every read is checked, so a replaced file fails that check. Only then is the build looked for.
    """

    layout: Layout
    task: str
    build: str

    @classmethod
    def of(cls, layout: Layout, manifest: Manifest, path: str | None = None) -> "MovingFolder":
        path = path or layout.task_folder(manifest.task)
        return cls(path, layout, manifest.task, build_name(manifest))

    def read(self, name: str, reader: Callable[[str], T]) -> T:
        tried: set[str] = set()
        path = self.path
        while True:
            try:
                return reader(storage.join(path, name))
            except (CacheError, OSError):  # NFS has errors of its own for a file that is replaced
                tried.add(path)
                self.path = path = self._find()
                if path in tried:
                    raise

    def _find(self) -> str:
        # In this order, since a build is kept before the manifest names another.
        newest = self.layout.read_manifest(self.task)
        if kept := find_build(self.layout, self.task, self.build):
            return kept
        if newest and build_name(newest) != self.build:
            raise pruned(self.task, self.build) from None
        return self.layout.task_folder(self.task)


@dataclasses.dataclass(frozen=True)
class ShardFile:
    """Holds no open file, so that a reader can keep any number of them."""

    folder: Folder
    name: str
    index_name: str
    entry: ShardEntry

    @property
    def path(self) -> str:
        return storage.join(self.folder.path, self.name)

    @property
    def index_path(self) -> str:
        return storage.join(self.folder.path, self.index_name)

    def read_index(self) -> np.ndarray:
        sha256 = self.entry.index_sha256
        content = self.folder.read(self.index_name, lambda path: read_checked(path, sha256))
        return np.frombuffer(content, INDEX_ROW)

    def read_blocks(self, index: np.ndarray, first: int, stop: int) -> bytes:
        """The framed records of blocks `first` to `stop - 1`, in one request."""
        edges = index["offset"][first : stop + 1].tolist()
        checksums = index["crc32c"][first:stop].tolist()
        return self.folder.read(self.name, lambda path: _read_blocks(path, edges, checksums))


def _read_blocks(path: str, edges: list[int], checksums: list[int]) -> bytes:
    try:
        data = storage.read_range(path, edges[0], edges[-1])
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except EOFError:
        raise damaged(path, "is cut short") from None
    view = memoryview(data)
    for start, end, checksum in zip(edges, edges[1:], checksums, strict=False):
        if google_crc32c.value(view[start - edges[0] : end - edges[0]]) != checksum:
            raise damaged(path, f"does not match its checksum at byte {start}")
    return data


def shard_files(folder: Folder, manifest: Manifest, split: str) -> list[ShardFile]:
    shards = manifest.splits[split].shards
    count = len(shards)
    return [
        ShardFile(folder, shard_name(split, number, count), index_name(split, number, count), entry)
        for number, entry in enumerate(shards)
    ]
