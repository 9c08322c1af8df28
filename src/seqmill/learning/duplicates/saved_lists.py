"""Keeps each task's list of examples to drop in the cache, and tells when it is stale."""

import collections
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from seqmill import storage
from seqmill.building.drop_list import DropListed, ListPart
from seqmill.building.freshness import compare
from seqmill.building.inputs import fingerprint
from seqmill.building.job import Job
from seqmill.building.plan import OPENED_BY_STEPS, TaskPlan
from seqmill.cache import sealed_json
from seqmill.cache.dropped_examples import DroppedExample
from seqmill.cache.layout import Layout
from seqmill.cache.manifest import Inputs
from seqmill.errors import DataError
from seqmill.hashing import digest, digest_of
from seqmill.learning.duplicates.items import MATCH
from seqmill.learning.duplicates.matching import Drops
from seqmill.learning.duplicates.outcomes import TaskOutcome
from seqmill.learning.duplicates.samples import sample_drops
from seqmill.learning.duplicates.search import Search
from seqmill.learning.passes import plan_pass
from seqmill.learning.results import failing_alone
from seqmill.spec.definition import define
from seqmill.spec.task import Task

_VERSION = 2  # raise it when the same options come to drop other examples

_RECORD = "record.json"
# Holds the record's fingerprint, and is an input of the build, whose reasons show its name.
_FINGERPRINT = "compared-tasks"


class _TaskRead(msgspec.Struct, frozen=True):
    definition: dict[str, Any]
    inputs: Inputs


class _Record(msgspec.Struct, frozen=True):
    """Written after the list and in one step, so that it never names a list that is not whole."""

    request: str
    tasks: dict[str, _TaskRead]
    fingerprint: str
    parts: list[ListPart]  # with paths inside the record's folder, so that a cache can be moved
    reasons: dict[int, str]
    counts: dict[str, int]
    samples: list[DroppedExample]


def list_title(task: str) -> str:
    return f"the duplicates of task {task}"


def list_folder(layout: Layout, task: str) -> str:
    return layout.own_path("duplicates", digest(task.encode())[:32])


def plan_reading(task: Task, splits: Sequence[str], seed: int) -> TaskPlan:
    """Its definition leaves out what cannot change the texts, such as vocabularies and shards."""
    texts = {
        name: [*each.columns(name), each.required] for name, each in task.stored_features.items()
    }
    # A task has to store something, so it is given a column.
    bare = Task(task.name, task.source, {}, task.preprocessors, passthrough={"text": "string"})
    checked = {"output_features": texts, "passthrough": task.passthrough, "count_by": task.count_by}
    definition = msgspec.json.decode(msgspec.json.encode(define(bare, seed) | checked))
    return plan_pass(task, seed, definition, splits)


def why_stale(
    layout: Layout, search: Search, target: int, plans: Mapping[str, TaskPlan], *, amend: bool
) -> list[str]:
    """With `amend`, notes files that were only touched, so that they are not hashed again."""
    folder = list_folder(layout, search.corpora[target].task)
    if (record := _read_record(folder)) is None:
        return ["it is new"]
    if record.request != _request(search, target):
        return ["its options, or the tasks that they name, changed"]
    now = {}
    for task, splits in search.splits_read(target).items():
        before = record.tasks[task]
        reasons, inputs = compare(
            _only(plans[task], splits), before.definition, before.inputs, list
        )
        if reasons:
            return [f"task {task}: {reason}" for reason in reasons]
        now[task] = _TaskRead(before.definition, inputs)
    if not _is_whole(folder, record):
        return ["the saved list is damaged"]
    if amend and now != record.tasks:
        _write_record(folder, msgspec.structs.replace(record, tasks=now))
    return []


def with_drop_list(task: Task, layout: Layout) -> Task:
    """The task with a last step that drops what its list names. The list must be up to date."""
    folder = list_folder(layout, task.name)
    if not task.removes_duplicates or not (record := _read_record(folder)):
        return task
    parts = [_moved(part, storage.join(folder, part.run.file.path)) for part in record.parts]
    file, samples = storage.join(folder, _FINGERPRINT), msgspec.json.encode(record.samples)
    step = DropListed(task.name, parts, record.reasons, record.counts, file, samples)
    return dataclasses.replace(task, preprocessors=(*task.preprocessors, step))


def save_list(
    job: Job, search: Search, layout: Layout, target: int, items: Iterable[TaskOutcome | Drops]
) -> list[str | None]:
    """Records the list that the workers have written, and returns any error."""
    name, items = search.corpora[target].task, list(items)
    outcomes = {each.task: each for each in items if isinstance(each, TaskOutcome)}
    drops = [each for each in items if isinstance(each, Drops)]
    with failing_alone(job, list_title(name)) as failure:
        tasks, fingerprints = _tasks_read(job, search.splits_read(target), outcomes)
        reasons = {
            corpus: search.reason(target, corpus) for each in drops for corpus in each.counts
        }
        counts = collections.Counter[str]()
        for each in drops:
            for corpus, count in each.counts.items():
                counts[reasons[corpus]] += count
        parts = [_moved(p, os.path.basename(p.run.file.path)) for each in drops if (p := each.part)]
        parts.sort(key=lambda part: (part.first_region, part.last_region))
        earliest = np.concatenate([np.zeros(0, MATCH), *(each.earliest for each in drops)])
        extents = [extent for each in outcomes.values() for extent in each.extents]
        samples = sample_drops(job, search, target, earliest, extents)
        request = _request(search, target)
        whole = digest_of([request, fingerprints])
        record = _Record(
            request, tasks, whole, parts, reasons, dict(sorted(counts.items())), samples
        )
        _replace_list(list_folder(layout, name), record)
    return [failure.message]


def _tasks_read(
    job: Job, splits_read: Mapping[str, list[str]], outcomes: Mapping[str, TaskOutcome]
) -> tuple[dict[str, _TaskRead], list[str]]:
    tasks, fingerprints = {}, []
    for task, splits in splits_read.items():
        plan, inputs = job.plans[task], outcomes[task].inputs
        if outcomes[task].error or inputs is None:
            raise DataError(outcomes[task].error)
        files = {split: inputs.files[split] for split in [*splits, OPENED_BY_STEPS]}
        tasks[task] = _TaskRead(plan.definition, msgspec.structs.replace(inputs, files=files))
        fingerprints.append(fingerprint(plan, tasks[task].inputs))
    return tasks, fingerprints


def _replace_list(folder: str, record: _Record) -> None:
    _write_record(folder, record)
    storage.write(storage.join(folder, _FINGERPRINT), record.fingerprint.encode(), durable=True)
    kept = {_RECORD, _FINGERPRINT, *(part.run.file.path for part in record.parts)}
    for file in storage.list_files(folder):
        name = os.path.basename(file.path)
        if name not in kept and name.endswith(".run"):
            storage.remove(file.path)


def _request(search: Search, target: int) -> str:
    corpora = [search.corpora[each] for each in [target, *sorted(search.targets[target])]]
    return digest_of([_VERSION, corpora])


def _only(plan: TaskPlan, splits: Sequence[str]) -> TaskPlan:
    return dataclasses.replace(plan, splits={name: plan.splits[name] for name in splits})


def _moved(part: ListPart, path: str) -> ListPart:
    file = msgspec.structs.replace(part.run.file, path=path)
    return part._replace(run=msgspec.structs.replace(part.run, file=file))


def _is_whole(folder: str, record: _Record) -> bool:
    """The parts' contents are checked when a build reads them."""
    sizes = {os.path.basename(file.path): file.size for file in storage.list_files(folder)}
    return (
        all(sizes.get(part.run.file.path) == part.run.file.size_on_disk for part in record.parts)
        and _FINGERPRINT in sizes
        and storage.read(storage.join(folder, _FINGERPRINT)) == record.fingerprint.encode()
    )


def _read_record(folder: str) -> _Record | None:
    try:
        return sealed_json.decode(storage.read(storage.join(folder, _RECORD)), _Record)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def _write_record(folder: str, record: _Record) -> None:
    storage.write(storage.join(folder, _RECORD), sealed_json.encode(record), durable=True)
