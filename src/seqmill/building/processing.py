"""A build's work on one unit: tokenized examples become records, in runs sorted by shuffle key."""

from collections.abc import Iterator, Sequence

import msgspec

from seqmill.building.block_store import FinishedUnit
from seqmill.building.job import Job
from seqmill.building.reports import UnitReport, run_unit
from seqmill.building.runs import Block, Run, SpilledRun, gather
from seqmill.building.shuffle import SortedBlock, shuffle_keys
from seqmill.building.unit_runner import UnitRunner
from seqmill.building.units import Unit
from seqmill.hashing import salt_of
from seqmill.records.encoding import encode_records
from seqmill.sources.base import Piece


def process_unit(job: Job, unit: Unit) -> Iterator[SortedBlock | UnitReport]:
    """The unit's blocks and then its report. An unshuffled split's blocks go in the report."""
    origin = job.destination(unit.task, unit.split)._replace(slot=salt_of(*unit.order) >> 1)
    in_order: list[tuple[tuple[int, ...], SpilledRun]] = []
    for item in _recall_or_make_blocks(job, unit):
        if isinstance(item, UnitReport):
            job.blocks.note_progress(unit.size)
            yield msgspec.structs.replace(item, runs=in_order)
        elif job.plans[unit.task].splits[unit.split].shuffled:
            yield SortedBlock(origin, item)
        else:
            assert isinstance(item, SpilledRun)
            in_order.append((unit.order, item))


def _recall_or_make_blocks(job: Job, unit: Unit) -> Iterator[Block | UnitReport]:
    store, spilled = job.blocks_of(unit.task), []
    if not unit.error and (earlier := store.recall(unit.name)):
        yield from earlier.runs
        yield msgspec.msgpack.decode(earlier.report, type=UnitReport)
        return
    for item in run_unit(job, unit, lambda runner, pieces: _make_blocks(job, unit, runner, pieces)):
        if isinstance(item, SpilledRun):
            spilled.append(item)
        elif isinstance(item, UnitReport) and not item.error:
            store.remember(unit.name, FinishedUnit(spilled, msgspec.msgpack.encode(item)))
        yield item


def _make_blocks(
    job: Job, unit: Unit, runner: UnitRunner, pieces: Sequence[Piece]
) -> Iterator[Block]:
    store, is_shuffled = job.blocks_of(unit.task), job.plans[unit.task].splits[unit.split].shuffled
    for run in gather(_serialize(job, runner, pieces)):
        # An unshuffled run waits in a file: its shard is known only once the split is counted.
        yield store.send(run.sorted(), unit.name) if is_shuffled else store.spill(run, unit.name)


def _serialize(job: Job, runner: UnitRunner, pieces: Sequence[Piece]) -> Iterator[Run]:
    for tokenized in runner.tokenized(pieces):
        job.check_running()
        records = encode_records(tokenized.columns, runner.task.fields)
        yield Run(shuffle_keys(tokenized.batch, runner.seed), records)
