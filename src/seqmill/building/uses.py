"""Records what the user's code uses beside a task's inputs, and tells whether that has changed.

Libraries and environment variables are found while planning. Files show only as the code runs, so
each worker writes what it has seen beside the task's blocks, before it reports a unit as finished.
Publishing gathers those notes, and a build that would reuse finished units checks them first.
"""

import contextlib
import functools
import os
import threading
import uuid
from collections.abc import Iterator

import msgspec

from seqmill import storage
from seqmill.building.job import Job
from seqmill.building.used_files import CHANGING, changed_files, look_at
from seqmill.cache.manifest import UsedFile, Uses
from seqmill.errors import DataError
from seqmill.user_code.opened_files import Access, AccessLog


class _Note(msgspec.Struct):
    read: list[tuple[str, UsedFile]]
    written: set[str]  # what the code writes is its scratch space or its log, and no input
    writable: set[str] = set()  # inputs, unless they turn out to change


class _Recorder:
    """Saves each entry of a process's log once for each task that it concerns."""

    def __init__(self, job: Job, log: AccessLog) -> None:
        self.log = log
        self._job, self._cache = job, os.path.join(job.layout.root, "")
        self._saved: dict[str, int] = {}  # by task, how far into the log
        self._inputs: dict[str, set[str]] = {}
        self._lock = threading.Lock()

    def save(self, task: str) -> None:
        with self._lock:
            start, functions = self._saved.get(task, 0), self._job.plans[task].code.functions
            accesses = self.log.accesses[start:]
            note = _Note([], set())
            for access in accesses:
                if access.callers & functions and not self._is_accounted_for(task, access.path):
                    _add(note, access)
            if note.read or note.written:
                path = storage.join(_notes_folder(self._job, task), uuid.uuid4().hex)
                storage.write(path, msgspec.msgpack.encode(note), durable=True)
            self._saved[task] = start + len(accesses)

    def _is_accounted_for(self, task: str, path: str) -> bool:
        if task not in self._inputs:
            inputs = self._job.plans[task].inputs.values()
            self._inputs[task] = {file.path for files in inputs for file in files}
        own = self._job.staging, self._job.blocks.folder
        if path.endswith("/"):  # code that searches the project also lists the cache inside it
            return os.path.join(os.path.abspath(path), "").startswith((*own, self._cache))
        path = os.path.abspath(path)
        return path in self._inputs[task] or path.startswith(own)


_recorder_of = functools.lru_cache(maxsize=8)(_Recorder)
_one_recorder_at_a_time = threading.Lock()


def _add(note: _Note, access: Access) -> None:
    # JSON has no way to write a name that is not UTF-8, so such a file goes unrecorded.
    if access.path.encode(errors="ignore").decode() != access.path:
        return
    if access.purpose == "write":
        if os.path.exists(access.path):
            note.written.add(os.path.abspath(access.path))
        return
    if access.purpose == "either":
        note.writable.add(os.path.abspath(access.path))
    now = look_at(access.path)
    if access.stamp is None:  # a folder, or a file that was not there
        note.read.append((access.path, UsedFile("", None) if now.stamp else now))
    elif now.content is not None:  # or else it was a temporary file
        note.read.append((access.path, now if now.stamp == access.stamp else CHANGING))


@contextlib.contextmanager
def recording_uses(job: Job, task: str) -> Iterator[None]:
    if not job.plans[task].code.functions:
        yield
        return
    with _one_recorder_at_a_time:
        recorder = _recorder_of(job, job.access_log)
    with recorder.log.listening():
        yield
    recorder.save(task)


def gather_uses(job: Job, task: str) -> Uses:
    """Raises if one file had two contents, since the examples would then be a blend."""
    code, files = job.plans[task].code, {}
    for path, versions in _noted_versions(job, task).items():
        if _is_steady(versions):
            files[path] = versions[0]
        elif any(each.content is None for each in versions) or path.endswith("/"):
            files[path] = CHANGING  # perhaps the code's own doing, so the next build settles it
        else:
            raise DataError(
                f"task {task}: {path}, which its code reads, changed during the build.\n"
                "Build again once nothing is writing to it."
            )
    folder = code.folder if files else ""
    return Uses(code.libraries, code.variables, files, folder, bool(files) and job.is_on_cluster)


def outdated_work(job: Job, task: str) -> list[str]:
    """Why the units that an interrupted build has finished cannot be reused."""
    try:
        earlier = gather_uses(job, task)
    except (DataError, msgspec.DecodeError):
        return ["a file that its code reads has changed"]
    return changed_files(earlier, job.plans[task].code)[0]


def _noted_versions(job: Job, task: str) -> dict[str, list[UsedFile]]:
    if not job.plans[task].code.functions:
        return {}
    notes = storage.in_parallel(
        lambda file: msgspec.msgpack.decode(storage.read(file.path), type=_Note),
        [
            file
            for file in storage.list_files(_notes_folder(job, task))
            if not file.path.endswith(storage.UNFINISHED_SUFFIX)
        ],
        remote=job.is_on_cluster,
    )
    written = {path for note in notes for path in note.written}
    versions: dict[str, list[UsedFile]] = {}
    for note in notes:
        for path, version in note.read:
            if os.path.abspath(path) not in written:
                versions.setdefault(path, []).append(version)
    writable = {path for note in notes for path in note.writable}
    return {
        path: seen
        for path, seen in sorted(versions.items())
        if _is_steady(seen) or os.path.abspath(path) not in writable
    }


def _is_steady(versions: list[UsedFile]) -> bool:
    return len({each.content for each in versions}) == 1 and CHANGING not in versions


def _notes_folder(job: Job, task: str) -> str:
    return storage.join(job.blocks_of(task).folder, "uses")
