"""The work on one unit: read, preprocess, tokenize, count, serialize and sort."""

import dataclasses
from collections.abc import Generator, Iterator

import msgspec

from seqmill import storage
from seqmill.building.counting import add_counts, count_batch, count_ledger
from seqmill.building.failures import failing_task
from seqmill.building.job import Job
from seqmill.building.runs import Block, Run, SpilledRun, gather
from seqmill.building.shuffle import Destination, shuffle_keys
from seqmill.building.unit_runner import located_errors, new_ledger, read_tokenized
from seqmill.building.units import Unit
from seqmill.cache.manifest import Counts
from seqmill.columns.ledger import BadRecord, Ledger
from seqmill.hashing import salt_of
from seqmill.records.encoding import encode_records


class UnitReport(msgspec.Struct, frozen=True):
    task: str
    split: str
    order: tuple[int, ...]
    counts: Counts = Counts()
    first_bad: list[BadRecord] = []
    runs: list[SpilledRun] = []  # in source order, if the split is not shuffled
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class SortedBlock:
    """Records of a shuffled split, on their way to the shards."""

    origin: Destination
    block: Block


def process_unit(job: Job, unit: Unit) -> Iterator[SortedBlock | UnitReport]:
    """The unit's blocks, if its split is shuffled, and then its report."""
    if error := unit.error or job.failure_of(unit.task):
        yield UnitReport(unit.task, unit.split, unit.order, error=error)
        return
    origin = Destination(unit.task, unit.split, 0, lane=salt_of(*unit.order) >> 1)
    if (report := _finished_earlier(job, unit)) is None:
        report = yield from _process(job, unit, origin)
    if job.plans[unit.task].splits[unit.split].shuffled:
        yield from (SortedBlock(origin, run) for run in report.runs)
        report = msgspec.structs.replace(report, runs=[])
    job.note_progress(unit.size)
    yield report


def _process(job: Job, unit: Unit, origin: Destination) -> Generator[SortedBlock, None, UnitReport]:
    plan = job.plans[unit.task]
    split = plan.splits[unit.split]
    ledger = new_ledger(plan.task)
    counts: list[Counts] = []
    spilled = []
    with failing_task(job, unit.task) as failure, located_errors(plan.task, split.split):
        for number, run in enumerate(gather(_serialize(job, unit, ledger, counts))):
            path = storage.join(job.spill_folder(unit.task), f"{unit.name}.{number}.run")
            if not split.shuffled:
                spilled.append(run.spill(path))
            elif job.spill_root:
                spilled.append(run.sorted().spill(path))
            else:
                yield SortedBlock(origin, run.sorted())
        total = add_counts([count_ledger(ledger), *counts])
    if failure.message:
        return UnitReport(unit.task, unit.split, unit.order, error=failure.message)
    report = UnitReport(unit.task, unit.split, unit.order, total, ledger.first_bad, spilled)
    if job.spill_root:
        storage.write(_report_file(job, unit), msgspec.msgpack.encode(report))
    return report


def _serialize(job: Job, unit: Unit, ledger: Ledger, counts: list[Counts]) -> Iterator[Run]:
    plan = job.plans[unit.task]
    task, split = plan.task, plan.splits[unit.split].split
    for tokenized in read_tokenized(task, split, unit.load_pieces(), ledger, job.seed):
        job.check_running()
        counts.append(count_batch(task, tokenized))
        records = encode_records(tokenized.columns, task.fields)
        yield Run(shuffle_keys(tokenized.batch, job.seed), records)


def _report_file(job: Job, unit: Unit) -> str:
    return storage.join(job.spill_folder(unit.task), f"{unit.name}.report")


def _finished_earlier(job: Job, unit: Unit) -> UnitReport | None:
    """The unit's report from an interrupted local build, if all that it wrote is still there."""
    if job.spill_root is None:
        return None
    try:
        report = msgspec.msgpack.decode(storage.read(_report_file(job, unit)), type=UnitReport)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    folder = job.spill_folder(unit.task)
    is_whole = all(run.path.startswith(folder) and run.is_intact() for run in report.runs)
    return report if is_whole else None
