"""The file from which a job's workers learn their tasks.

Every worker loads it, so long lists of input files lie apart, in pages that are read on demand.
"""

import dataclasses
import functools
import io
import pickle
from collections.abc import Sequence
from typing import Any

import msgspec

from seqmill import storage
from seqmill.building.plan import SplitPlan, TaskPlan
from seqmill.errors import JobError
from seqmill.hashing import digest
from seqmill.storage import File
from seqmill.user_code.opened_files import AccessLog
from seqmill.user_code.shipping import pack_plans

MOST_FILES_INLINE = 10_000
FILES_PER_PAGE = 1024


@dataclasses.dataclass(frozen=True)
class SavedPlans:
    by_task: dict[str, TaskPlan]
    work_ids: dict[str, str]  # saved, since computing one would read every page of the task's files
    log: AccessLog  # of the files that this process's copy of the user's code opens


def save_plans(path: str, plans: Sequence[TaskPlan]) -> str:
    """Returns the digest that `load_plans` needs."""
    work_ids = [plan.work_id for plan in plans]
    files = sum(len(each.split.files) for plan in plans for each in plan.splits.values())
    if files > MOST_FILES_INLINE:
        plans = _with_paged_files(plans, f"{path}.files")
    entries = zip(plans, work_ids, strict=True)
    # The surveys come first, since the user's objects may open files while they are unpickled.
    content = pickle.dumps([plan.code for plan in plans])
    content += pack_plans({plan.task.name: (plan, work_id) for plan, work_id in entries})
    storage.write(path, content)
    return digest(content)


@functools.lru_cache(maxsize=8)
def load_plans(path: str, sha256: str) -> SavedPlans:
    try:
        content = storage.read(path)
    except FileNotFoundError:
        raise JobError(
            f"a worker cannot find the job's plan, {path}.\nThe cache must be on a store or on a "
            "file system that all workers share, and only one build may use it at a time."
        ) from None
    # Loading runs code, which being able to write to the cache must not allow.
    if digest(content) != sha256:
        raise JobError(f"{path} was changed during the build.\nBuild again.")
    pickles = io.BytesIO(content)
    log = AccessLog(pickle.load(pickles))
    with log.listening():
        entries = pickle.load(pickles).items()
    return SavedPlans(
        {task: plan for task, (plan, _) in entries},
        {task: work_id for task, (_, work_id) in entries},
        log,
    )


def _with_paged_files(plans: Sequence[TaskPlan], path: str) -> list[TaskPlan]:
    pages = bytearray()

    def paged(plan: SplitPlan) -> SplitPlan:
        files, edges = plan.split.files, [len(pages)]
        for start in range(0, len(files), FILES_PER_PAGE):
            pages.extend(msgspec.msgpack.encode(files[start : start + FILES_PER_PAGE]))
            edges.append(len(pages))
        split = dataclasses.replace(plan.split, files=_PagedFiles(path, len(files), edges))
        return dataclasses.replace(plan, split=split)

    slim = [
        dataclasses.replace(plan, splits={name: paged(each) for name, each in plan.splits.items()})
        for plan in plans
    ]
    storage.write(path, bytes(pages))
    return slim


@dataclasses.dataclass(frozen=True)
class _PagedFiles(Sequence[File]):
    path: str
    length: int
    edges: list[int]  # of its pages, in bytes

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self.length)[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        page, row = divmod(chosen, FILES_PER_PAGE)
        return _read_page(self.path, self.edges[page], self.edges[page + 1])[row]


@functools.lru_cache(maxsize=128)
def _read_page(path: str, start: int, stop: int) -> list[File]:
    return msgspec.msgpack.decode(storage.read_range(path, start, stop), type=list[File])
