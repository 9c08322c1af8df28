"""Compares what the user's code used in an earlier build with what it would find now."""

import functools
import os

from seqmill import storage
from seqmill.cache.manifest import UsedFile, Uses
from seqmill.hashing import digest
from seqmill.user_code.survey import CodeSurvey

CHANGING = UsedFile("", "changing")  # equal to no real content


def look_at(path: str, earlier: UsedFile | None = None) -> UsedFile:
    """The file's content, or the names in a folder if the path ends with a slash."""
    try:
        if path.endswith("/"):
            names = sorted(name for name in os.listdir(path) if not name.startswith((".", "__")))
            return UsedFile("", digest(os.fsencode("/".join(names)))[:32])
        if os.path.isfile(path) and (file := storage.stat(path)):  # reading a pipe would block
            is_same = earlier is not None and earlier.stamp == file.stamp
            content = (
                earlier.content
                if earlier and is_same
                else _content(os.path.abspath(path), file.stamp)
            )
            return UsedFile(file.stamp, content)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        pass
    return UsedFile("", None)


@functools.lru_cache(maxsize=1024)  # many tasks may share one large model
def _content(path: str, stamp: str) -> str | None:
    return storage.content_hash(path)


def compare_uses(code: CodeSurvey, earlier: Uses | None) -> tuple[list[str], Uses]:
    """What has changed, and the record as it would be written now."""
    earlier = earlier or Uses(code.libraries, code.variables)
    changes = [
        f"{name} went from version {version} to {code.libraries[name]}"
        for name, version in earlier.libraries.items()
        # A library may be installed on a cluster's workers, and not on every launcher.
        if code.libraries.get(name, version) != version
    ]
    changes += [
        f"the environment variable {name} changed"
        for name in earlier.variables | code.variables
        if earlier.variables.get(name) != code.variables.get(name)
    ]
    changes_to_files, files = changed_files(earlier, code)
    libraries, folder = earlier.libraries | code.libraries, code.folder if files else ""
    now = Uses(libraries, code.variables, files, folder, earlier.on_cluster)
    return changes + changes_to_files, now


def changed_files(earlier: Uses, code: CodeSurvey) -> tuple[list[str], dict[str, UsedFile]]:
    """What has changed, and the files as they are now."""
    changes, files = [], {}
    # Code that was moved or copied reads the files that went with it, unless it spells out a path.
    expected = {
        _moved(path, earlier.folder, code.folder): each for path, each in earlier.files.items()
    } | {path: each for path, each in earlier.files.items() if path.startswith(code.spelt_paths)}
    for path, before in expected.items():
        files[path] = now = look_at(path, before)
        if now.content is None and earlier.on_cluster:
            files[path] = before  # the workers may have files that this machine lacks
        elif now.content != before.content:
            verb = "changed" if now.content and before.content else "is new"
            changes.append(f"{path}, which its code reads, {verb if now.content else 'is gone'}")
    return changes, files


def _moved(path: str, old_folder: str, folder: str) -> str:
    if not (old_folder and folder and os.path.isabs(path)) or old_folder == folder:
        return path
    relative = os.path.relpath(path, old_folder)
    moved = os.path.normpath(os.path.join(folder, relative)) + "/" * path.endswith("/")
    return moved if not relative.startswith("..") or os.path.exists(moved) else path
