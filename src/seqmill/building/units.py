"""Cuts a task's splits into units of work of about equal size."""

import contextlib
import dataclasses
import itertools
import socket
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from seqmill import storage
from seqmill.building.failures import failing_split
from seqmill.building.job import Job
from seqmill.building.runs import Block, Run
from seqmill.building.unit_runner import source_columns
from seqmill.errors import DataError, JobError
from seqmill.ragged import Ragged
from seqmill.sources.base import Piece, Split
from seqmill.sources.line_source import LineDataSource
from seqmill.sources.parquet import ParquetDataSource
from seqmill.sources.streams import read_chunks

_COST_OF_A_FILE = 4 << 10  # opening a file takes about as long as tokenizing this many bytes
_UNITS_PER_GROUP = 1024
_FILES_PER_GROUP = 4096

# Cutting may read from every file, which is slow for one worker. These methods treat each file
# without regard to the others, so a split's files can be divided among workers first.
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
    data: Block | None = None  # that of its one piece, which travels as a block of one row

    @property
    def name(self) -> str:
        return "-".join([self.split, *map(str, self.order)])

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def load_pieces(self) -> tuple[Piece, ...]:
        if self.data is None:
            return self.pieces
        data = self.data.load().records.values.tobytes()
        return (dataclasses.replace(self.pieces[0], data=data),)


def divisible_bytes(job: Job) -> int:
    """How much input several workers could share. One huge line is work for only one."""
    (plan, *other_plans), size = job.plans.values(), job.input_bytes
    source, files = plan.task.source, [f for s in plan.splits.values() for f in s.split.files]
    if other_plans or len(files) != 1 or not isinstance(source, LineDataSource):
        return size
    if source.is_plain(files[0]) and storage.is_local(files[0].path):
        with contextlib.suppress(OSError, DataError):  # for the job to report
            chunks = itertools.takewhile(lambda chunk: b"\n" not in chunk, read_chunks(files[0]))
            while size > job.input_bytes - source.max_record_bytes and (chunk := next(chunks, b"")):
                size -= len(chunk)
    return max(size, 0)


def list_file_groups(job: Job, task: str) -> Iterator[FileGroup]:
    plan = job.plans[task]
    for name, each in plan.splits.items():
        files, start, size = each.split.files, 0, 0
        if type(plan.task.source).cut in _CUTS_EACH_FILE_ALONE:
            for position, file in enumerate(files):
                if (
                    size >= _UNITS_PER_GROUP * job.unit_bytes
                    or position - start >= _FILES_PER_GROUP
                ):
                    yield FileGroup(task, name, start, position)
                    start, size = position, 0
                size += file.size
        yield FileGroup(task, name, start, len(files))


def cut_units(job: Job, files: FileGroup) -> Iterator[Unit]:
    """At least one unit for each group of files, so that even an empty split is accounted for."""
    task, name, start, stop = files
    plan = job.plans[task]
    whole = plan.splits[name].split
    split = dataclasses.replace(whole, files=whole.files[start:stop])
    if job.is_on_cluster:
        _check_shared(task, split)
    groups: list[tuple[Piece, ...]] = []
    with failing_split(job, task, split) as failure:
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
    with failing_split(job, unit.task, split) as failure:
        columns = source_columns(plan.task)
        pieces = plan.task.source.scan(split, unit.pieces[0], job.unit_bytes, columns)
        for number, piece in enumerate(pieces):
            yield _send_data(job, Unit(unit.task, unit.split, (*unit.order, number), (piece,)))
    yield dataclasses.replace(unit, pieces=(), error=failure.message)


def find_unit(job: Job, task: str, split: str, order: tuple[int, ...]) -> Unit:
    """Cuts one of the job's units again."""
    files = next(each for each in list_file_groups(job, task) if each[1:3] == (split, order[0]))
    cut = next(each for each in cut_units(job, files) if each.order == order[:2] or each.error)
    return next(each for each in scan_unit(job, cut) if each.order == order or each.error)


def _send_data(job: Job, unit: Unit) -> Unit:
    """What a scan has unpacked is as bulky as records are, so it travels as they do."""
    (piece,) = unit.pieces
    if piece.data is None:
        return unit
    row = Ragged(np.frombuffer(piece.data, np.uint8), np.array([0, len(piece.data)]))
    block = job.blocks_of(unit.task).send(Run(np.zeros(1, np.uint64), row), f"{unit.name}.text")
    return dataclasses.replace(unit, pieces=(dataclasses.replace(piece, data=None),), data=block)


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
