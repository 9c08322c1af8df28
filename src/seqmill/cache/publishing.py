"""Replaces a task's files so that, wherever this is cut short, readers never see a blend.

Both markers list the files that seqmill wrote, and nothing else is ever deleted. COMPLETED says
that the folder is whole. PUBLISHING lets the next build recognise the folder and finish the job,
and sends readers to the kept copy of the old build meanwhile.
"""

from collections.abc import Iterable, Mapping

import msgspec

from seqmill import storage
from seqmill.cache.earlier_builds import build_name, keep_build
from seqmill.cache.layout import COMPLETED, MANIFEST, PUBLISHING, Layout, file_sizes
from seqmill.cache.manifest import Manifest, RelativePath
from seqmill.errors import CacheError


class _Marker(msgspec.Struct):
    seqmill_build: str
    files: list[RelativePath]


def _read_marker(layout: Layout, task: str, name: str) -> _Marker | None:
    try:
        return msgspec.json.decode(storage.read(layout.task_file(task, name)), type=_Marker)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def is_published(layout: Layout, task: str, build_id: str) -> bool:
    completed = _read_marker(layout, task, COMPLETED)
    return completed is not None and completed.seqmill_build == build_id


def own_files(layout: Layout, task: str) -> set[str]:
    """What seqmill wrote in the task's folder. Raises if somebody else has the folder."""
    folder = layout.task_folder(task)
    if storage.exists(folder) and storage.is_local(folder):
        raise CacheError(f"{folder} is a file, where task {task} needs a folder.\nMove it away.")
    markers = [_read_marker(layout, task, name) for name in (COMPLETED, PUBLISHING)]
    if any(markers):
        return {name for marker in markers if marker for name in marker.files}
    if not storage.list_files(folder):
        return set()
    if (manifest := _sound_manifest(layout, task)) is None:
        raise CacheError(
            f"{folder} holds files that seqmill did not write, so task {task} is not built there.\n"
            "Move that folder away, or choose another --cache."
        )
    return set(file_sizes(manifest))


def publish(
    layout: Layout,
    manifest: Manifest,
    staged: str,
    metadata: Mapping[str, bytes],
    shard_paths: Mapping[str, str] | None = None,
) -> None:
    """Puts the metadata files in place, with the shards and indexes that wait below `staged`.

    A runner may do this twice at once, and may clear `staged` as soon as one attempt has finished.
    """
    names = [*file_sizes(manifest), MANIFEST, PUBLISHING, COMPLETED]
    paths = {name: storage.join(staged, name) for name in names} | dict(shard_paths or {})
    try:
        _publish(layout, manifest, staged, paths, metadata)
    except (OSError, CacheError):
        if not is_published(layout, manifest.task, manifest.build_id):
            raise


def _publish(
    layout: Layout,
    manifest: Manifest,
    staged: str,
    paths: Mapping[str, str],
    metadata: Mapping[str, bytes],
) -> None:
    task, new = manifest.task, file_sizes(manifest)
    old, replaced = own_files(layout, task), _sound_manifest(layout, task)

    def put_in_place(name: str) -> None:
        storage.put_in_place(paths[name], layout.task_file(task, name))

    # All writing comes first, so that a full disk cannot cost the old cache.
    written = {
        **metadata,
        MANIFEST: manifest.encode(),
        PUBLISHING: msgspec.json.encode(_Marker(manifest.build_id, sorted({*old, *new}))),
        COMPLETED: _completed_marker(manifest),
    }
    for name, content in written.items():
        storage.write(paths[name], content, durable=True)
    found = {file.path: file.size for file in storage.list_files(staged, recursive=True)}
    for name, size in new.items():
        if found.get(paths[name]) != size:
            raise CacheError(f"{paths[name]} was changed during the build.\nBuild again.")
    if replaced and build_name(replaced) != build_name(manifest):
        keep_build(layout, replaced, manifest.build_id)

    # In this order: a COMPLETED that appears later is another attempt's, and must stay.
    was_complete = layout.is_complete(task)
    if is_published(layout, task, manifest.build_id):
        return
    put_in_place(PUBLISHING)
    # Where each file gives way to its equal, the folder stays whole.
    if not (replaced and _content(replaced) == _content(manifest)):
        if was_complete:
            storage.remove(layout.task_file(task, COMPLETED))
        if _undo_late_removal(layout, task, replaced):
            return
    is_remote = not storage.is_local(staged)
    storage.in_parallel(put_in_place, new, remote=is_remote)
    _remove_files(layout, task, old - set(new))
    put_in_place(MANIFEST)
    put_in_place(COMPLETED)
    storage.remove(layout.task_file(task, PUBLISHING))


def _undo_late_removal(layout: Layout, task: str, replaced: Manifest | None) -> bool:
    """Puts COMPLETED back if another attempt finished just before this one removed it.

    The manifest is put in place after the data, so a new manifest shows that this has happened.
    """
    current = _sound_manifest(layout, task)
    if current is None or (replaced and current.build_id == replaced.build_id):
        return False
    publishing = _read_marker(layout, task, PUBLISHING)
    if publishing is None or publishing.seqmill_build == current.build_id:  # no later job is at it
        storage.write(layout.task_file(task, COMPLETED), _completed_marker(current), durable=True)
        storage.remove(layout.task_file(task, PUBLISHING))
    return True


def unpublish(layout: Layout, task: str) -> None:
    """Removes the task's files. If this is cut short, it can be repeated."""
    files = own_files(layout, task)
    marker = msgspec.json.encode(_Marker("", sorted(files)))
    storage.write(layout.task_file(task, PUBLISHING), marker, durable=True)
    for names in ([COMPLETED], [MANIFEST], files, [PUBLISHING]):
        _remove_files(layout, task, names)


def _remove_files(layout: Layout, task: str, names: Iterable[str]) -> None:
    paths = [layout.task_file(task, name) for name in names]
    storage.in_parallel(storage.remove, paths, remote=not storage.is_local(layout.root))


def _sound_manifest(layout: Layout, task: str) -> Manifest | None:
    try:
        return layout.read_manifest(task)
    except CacheError:
        return None


def _completed_marker(manifest: Manifest) -> bytes:
    return msgspec.json.encode(_Marker(manifest.build_id, sorted(file_sizes(manifest))))


def _content(manifest: Manifest) -> object:
    return build_name(manifest), manifest.files
