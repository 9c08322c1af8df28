"""Keeps the builds that publishing replaces, for the training runs that still read them.

seqio fixes the names in a task's folder, so that folder holds the newest build. Before any file
there is replaced, the old build is copied to `_seqmill/builds/TASK/@NAME-JOB-ATTEMPT/`. On a disk
the copies are hard links. A copy counts only once it has the marker KEPT, which is written last.
"""

import collections
import contextlib
import dataclasses
import datetime
import os
import re
import uuid
from typing import Annotated

import msgspec

from seqmill import storage
from seqmill.cache.layout import MANIFEST, Layout, file_sizes
from seqmill.cache.manifest import Manifest, decode_manifest
from seqmill.errors import CacheError
from seqmill.hashing import digest_of

_BUILDS = "builds"
_KEPT = "KEPT"
_NAME = "[0-9a-f]{16}"
_COPY = re.compile(rf"(?P<task>[^@]+)/@(?P<name>{_NAME})-[^/]+(?=/)")


class _Marker(msgspec.Struct):
    replaced_at: Annotated[datetime.datetime, msgspec.Meta(tz=True)]


@dataclasses.dataclass(frozen=True)
class EarlierBuild:
    task: str
    name: str
    folder: str
    size: int
    replaced_at: datetime.datetime | None  # None for a copy that was never finished


def build_name(manifest: Manifest) -> str:
    """Two builds have the same name if their shards have the same bytes."""
    splits = manifest.splits.items()
    return digest_of({name: [s.index_sha256 for s in each.shards] for name, each in splits})[:16]


def find_build(layout: Layout, task: str, name: str) -> str | None:
    """The folder in which this build is kept, if it is."""
    if not re.fullmatch(_NAME, name):  # it may come from a saved state
        return None
    markers = storage.glob(f"@{name}-*/{_KEPT}", _folder_of(layout, task))
    return os.path.dirname(markers[0].path) if markers else None


def read_kept_manifest(folder: str) -> Manifest:
    path = storage.join(folder, MANIFEST)
    try:
        return decode_manifest(storage.read(path), path)
    except FileNotFoundError:
        raise CacheError(f"{path} is missing, so that earlier build cannot be read.") from None


def list_builds(layout: Layout, task: str | None = None) -> list[EarlierBuild]:
    """Of one task or of all: by task, the most recently replaced first."""
    root = layout.own_path(_BUILDS)
    sizes: dict[tuple[str, str, str], int] = collections.defaultdict(int)
    for file in storage.list_files(_folder_of(layout, task) if task else root, recursive=True):
        if copy := _COPY.match(file.path.removeprefix(f"{root}/")):
            owner = copy["task"].replace("/", ":")
            sizes[owner, copy["name"], storage.join(root, copy[0])] += file.size
    builds = storage.in_parallel(
        lambda key: EarlierBuild(*key, sizes[key], _replaced_at(key[2])),
        [key for key in sizes if task in (None, key[0])],
        remote=not storage.is_local(root),
    )
    return sorted(
        builds, key=lambda b: (b.task, -b.replaced_at.timestamp() if b.replaced_at else 0)
    )


def keep_build(layout: Layout, manifest: Manifest, job_id: str) -> None:
    """Copies the build in the task's folder, unless it is kept already.

    A runner may do this twice at once, and the slower attempt may then copy files that the faster
    one has replaced. So each has a folder of its own, and drops it if the other has finished.
    """
    task, name = manifest.task, build_name(manifest)
    if kept := find_build(layout, task, name):
        _mark(kept)
        return
    of_this_job = storage.join(_folder_of(layout, task), f"@{name}-{job_id[:8]}")
    for each in list_builds(layout, task):
        if each.name == name and not each.replaced_at and not each.folder.startswith(of_this_job):
            remove_copy(each.folder)  # left by a job that was stopped
    folder = f"{of_this_job}-{uuid.uuid4().hex[:8]}"

    def copy(file: str) -> None:
        with contextlib.suppress(FileNotFoundError):  # what is left of a damaged build is kept too
            storage.put_in_place(layout.task_file(task, file), storage.join(folder, file))

    storage.in_parallel(copy, file_sizes(manifest), remote=not storage.is_local(folder))
    storage.write(storage.join(folder, MANIFEST), manifest.encode(), durable=True)
    if find_build(layout, task, name):
        remove_copy(folder)
    else:
        _mark(folder)


def remove_copy(folder: str) -> None:
    """The marker goes first, so that a copy that is half removed no longer counts."""
    storage.remove(storage.join(folder, _KEPT))
    storage.remove_folder(folder)


def _folder_of(layout: Layout, task: str) -> str:
    return Layout(layout.own_path(_BUILDS)).task_folder(task)


def _mark(folder: str) -> None:
    marker = _Marker(datetime.datetime.now(datetime.UTC))
    storage.write(storage.join(folder, _KEPT), msgspec.json.encode(marker), durable=True)


def _replaced_at(folder: str) -> datetime.datetime | None:
    try:
        content = storage.read(storage.join(folder, _KEPT))
        return msgspec.json.decode(content, type=_Marker).replaced_at
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None
