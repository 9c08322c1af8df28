"""Checks a cache against its manifests, byte for byte."""

import contextlib
import dataclasses
import fnmatch
import functools
import os
from collections.abc import Callable, Iterator

from seqmill import storage
from seqmill.cache.earlier_builds import list_builds, read_kept_manifest
from seqmill.cache.layout import Layout, file_sizes
from seqmill.cache.manifest import Manifest
from seqmill.cache.mixtures import list_mixtures, read_mixture
from seqmill.cache.shard_file import (
    Folder,
    ShardFile,
    check_size,
    damaged,
    read_checked,
    shard_files,
)
from seqmill.errors import CacheError
from seqmill.records.checking import whole_records

_BLOCKS_AT_ONCE = 128


@dataclasses.dataclass(frozen=True)
class Finding:
    task: str  # empty for what belongs to no task
    problem: str | None = None


@dataclasses.dataclass(frozen=True)
class Check:
    """One file's worth of work, which any worker can do."""

    task: str
    work: Callable[[], object]

    def run(self) -> Finding:
        try:
            self.work()
        except CacheError as error:
            return Finding(self.task, str(error).partition("\n")[0])
        return Finding(self.task)


def mixture_checks(layout: Layout) -> list[Check]:
    names = list_mixtures(layout)
    return [Check("", functools.partial(read_mixture, layout, name)) for name in names]


def task_checks(layout: Layout, task: str) -> Iterator[Check]:
    yield Check(task, functools.partial(_complete_manifest, layout, task))
    try:
        manifest = _complete_manifest(layout, task)
    except CacheError:
        return
    yield from _build_checks(layout, manifest, layout.task_folder(task))
    for path in _strays(layout, manifest):
        yield Check(task, functools.partial(_report_stray, path))
    for folder in (each.folder for each in list_builds(layout, task) if each.replaced_at):
        yield Check(task, functools.partial(read_kept_manifest, folder))
        with contextlib.suppress(CacheError):  # which that check reports
            yield from _build_checks(layout, read_kept_manifest(folder), folder)


def _build_checks(layout: Layout, manifest: Manifest, folder: str) -> Iterator[Check]:
    whole_files = {storage.join(folder, name): each.sha256 for name, each in manifest.files.items()}
    for feature in manifest.features.values():
        whole_files[layout.vocabulary_file(feature.vocabulary.sha256)] = feature.vocabulary.sha256
    for path, sha256 in whole_files.items():
        yield Check(manifest.task, functools.partial(read_checked, path, sha256))
    for split in manifest.splits:
        for shard in shard_files(Folder(folder), manifest, split):
            yield Check(manifest.task, functools.partial(_check_shard, shard))


def _complete_manifest(layout: Layout, task: str) -> Manifest:
    manifest = layout.read_manifest(task)
    if manifest is None or not layout.is_complete(task):
        raise CacheError(f"{layout.task_folder(task)} is incomplete: its build did not finish")
    return manifest


def _check_shard(shard: ShardFile) -> None:
    found = storage.stat(shard.path)
    check_size(shard.path, found.size if found else None, shard.entry.size)
    index = shard.read_index()
    blocks, records = len(index) - 1, 0
    for first in range(0, blocks, _BLOCKS_AT_ONCE):
        stop = min(first + _BLOCKS_AT_ONCE, blocks)
        data = shard.read_blocks(index, first, stop)
        # The index vouches only for what the build wrote, so each record is checked as well.
        offsets, start = whole_records(data), int(index["offset"][first])
        if offsets[-1] != len(data):
            raise damaged(shard.path, f"has a damaged record at byte {start + offsets[-1]}")
        records += len(offsets) - 1
    if records != shard.entry.examples:
        raise damaged(shard.path, f"has {records} records instead of {shard.entry.examples}")


def _strays(layout: Layout, manifest: Manifest) -> Iterator[str]:
    """The files that seqio would read as shards, though they are none."""
    listed = file_sizes(manifest)
    globs = [f"{name}.tfrecord-*-of-*{len(each.shards)}" for name, each in manifest.splits.items()]
    for file in storage.list_files(layout.task_folder(manifest.task)):
        name = os.path.basename(file.path)
        if name not in listed and any(fnmatch.fnmatchcase(name, glob) for glob in globs):
            yield file.path


def _report_stray(path: str) -> None:
    raise CacheError(f"{path} is a stray file that seqio would read as a shard; remove it")
