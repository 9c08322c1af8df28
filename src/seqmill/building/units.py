"""Cuts a task's splits into units of work of about equal size."""

import dataclasses
import socket
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from seqmill import storage
from seqmill.building.failures import failing_task
from seqmill.building.job import Job
from seqmill.building.unit_runner import located_errors, source_columns
from seqmill.errors import JobError
from seqmill.sources.base import Piece, Split
from seqmill.sources.line_source import LineDataSource
from seqmill.sources.parquet import ParquetDataSource

_COST_OF_A_FILE = 4 << 10  # opening a file takes about as long as tokenizing this many bytes
_STRETCH_UNITS = 1024
_STRETCH_FILES = 4096

# These may read from each file that they cut, and treat it without regard to the others.
_CUTS_EACH_FILE_ALONE = (LineDataSource.cut, ParquetDataSource.cut)


class FileGroup(NamedTuple):
    """The files of a split that one worker cuts."""

    task: str
    split: str
    start: int
    stop: int


@dataclasses.dataclass(frozen=True)
class Unit:
    task: str
    split: str
    order: tuple[int, ...]  # sorts the units of a split into source order
    pieces: tuple[Piece, ...] = ()
    error: str | None = None  # why the task failed before this unit could be cut
    parked: str | None = None  # a file that holds the `data` of its one piece

    @property
    def name(self) -> str:
        return "-".join([self.split, *map(str, self.order)])

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def load_pieces(self) -> tuple[Piece, ...]:
        if self.parked is None:
            return self.pieces
        return (dataclasses.replace(self.pieces[0], data=storage.read(self.parked)),)


def list_stretches(job: Job, task: str) -> Iterator[FileGroup]:
    plan = job.plans[task]
    for name, each in plan.splits.items():
        files, start, size = each.split.files, 0, 0
        if type(plan.task.source).cut in _CUTS_EACH_FILE_ALONE:
            for position, file in enumerate(files):
                if size >= _STRETCH_UNITS * job.unit_bytes or position - start >= _STRETCH_FILES:
                    yield FileGroup(task, name, start, position)
                    start, size = position, 0
                size += file.size
        yield FileGroup(task, name, start, len(files))


def cut_units(job: Job, stretch: FileGroup) -> Iterator[Unit]:
    """At least one unit for each stretch, so that even an empty split is accounted for."""
    task, name, start, stop = stretch
    plan = job.plans[task]
    whole = plan.splits[name].split
    split = dataclasses.replace(whole, files=whole.files[start:stop])
    if job.spill_root is None:
        _check_shared(task, split)
    groups: list[tuple[Piece, ...]] = []
    with failing_task(job, task) as failure, located_errors(plan.task, split):
        pieces = plan.task.source.cut(split, job.unit_bytes)
        if start:
            pieces = (dataclasses.replace(each, file=each.file + start) for each in pieces)
        groups = list(_group(pieces, job.unit_bytes))
    for number, group in enumerate(groups or [()]):
        yield Unit(task, name, (start, number), group, failure.message)


def _check_shared(task: str, split: Split) -> None:
    path = split.files[0].path if split.files else None
    if path and storage.is_local(path) and not storage.exists(path):
        raise JobError(
            f"task {task}: the worker on {socket.gethostname()} has no file {path}.\n"
            "Put the inputs on a store, or on a file system that all workers share."
        )


def scan_unit(job: Job, unit: Unit) -> Iterator[Unit]:
    """Cuts a unit that had to be read through first. Other units pass."""
    if not any(piece.needs_scan for piece in unit.pieces):
        yield unit
        return
    plan = job.plans[unit.task]
    split = plan.splits[unit.split].split
    with failing_task(job, unit.task) as failure, located_errors(plan.task, split):
        columns = source_columns(plan.task)
        pieces = plan.task.source.scan(split, unit.pieces[0], job.unit_bytes, columns)
        for number, piece in enumerate(pieces):
            yield _park(job, Unit(unit.task, unit.split, (*unit.order, number), (piece,)))
    yield dataclasses.replace(unit, pieces=(), error=failure.message)


def _park(job: Job, unit: Unit) -> Unit:
    (piece,) = unit.pieces
    if job.spill_root is None or piece.data is None:
        return unit
    path = storage.join(job.spill_folder(unit.task), f"{unit.name}.text")
    storage.write(path, piece.data)
    return dataclasses.replace(unit, pieces=(dataclasses.replace(piece, data=None),), parked=path)


def _group(pieces: Iterable[Piece], unit_bytes: int) -> Iterator[tuple[Piece, ...]]:
    group: list[Piece] = []
    size = 0
    for piece in pieces:
        cost = unit_bytes + 1 if piece.needs_scan else piece.size + _COST_OF_A_FILE
        if group and size + cost > unit_bytes:
            yield tuple(group)
            group, size = [], 0
        group.append(piece)
        size += cost
    if group:
        yield tuple(group)
