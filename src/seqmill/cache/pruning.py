"""Deletes what a cache no longer needs. The caller holds the cache's lock."""

import collections
import contextlib
import os
from collections.abc import Collection

from seqmill import storage
from seqmill.cache.earlier_builds import EarlierBuild, list_builds, remove_copy
from seqmill.cache.layout import Layout
from seqmill.cache.publishing import own_files, unpublish


def surplus_builds(layout: Layout, keep: int, leaving: Collection[str] = ()) -> list[EarlierBuild]:
    """All earlier builds but the latest `keep` of each task, and all of the tasks `leaving`."""
    surplus: list[EarlierBuild] = []
    kept: dict[str, set[str]] = collections.defaultdict(set)
    for build in list_builds(layout):
        names = kept[build.task]
        if build.task in leaving or not build.replaced_at or build.name in names:
            surplus.append(build)
        # Where publishing was cut short, the latest copy may be the only build that is whole.
        elif len(names) < keep or not (names or layout.is_complete(build.task)):
            names.add(build.name)
        else:
            surplus.append(build)
    return surplus


def task_size(layout: Layout, task: str) -> int:
    """The bytes that removing the task frees, without its earlier builds."""
    own = {layout.task_file(task, name) for name in own_files(layout, task)}
    files = storage.list_files(layout.task_folder(task), recursive=True)
    return sum(file.size for file in files if file.path in own)


def remove_build(layout: Layout, build: EarlierBuild) -> None:
    remove_copy(build.folder)
    _remove_if_empty(layout, os.path.dirname(build.folder))


def remove_task(layout: Layout, task: str) -> None:
    """Leaves the files that seqmill did not write, and the tasks in folders below this one."""
    files = own_files(layout, task)
    unpublish(layout, task)
    for folder in {os.path.dirname(layout.task_file(task, name)) for name in files}:
        _remove_if_empty(layout, folder)


def _remove_if_empty(layout: Layout, folder: str) -> None:
    if storage.is_local(layout.root):  # a store has no empty folders
        with contextlib.suppress(OSError):
            os.removedirs(folder)  # and its parents; the lock file keeps the cache itself
