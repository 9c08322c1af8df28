"""From units of work to published tasks.

The graph has one leaf and no tagged outputs, and counts and errors travel as data: Dask runs
anything else wrongly.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from seqmill.building.completion import finish_job, finish_task
from seqmill.building.job import Job
from seqmill.building.processing import process_unit
from seqmill.building.reports import (
    MOST_REPORTS_AT_ONCE,
    UnitReport,
    merge_reports,
    report_group,
    report_split,
)
from seqmill.building.shuffle import Destination, SortedBlock
from seqmill.building.units import Unit
from seqmill.building.writing import WrittenShard, order_shards, stage_shard
from seqmill.transforms.shuffling import GroupByDestination, RouteToShards
from seqmill.transforms.steps import JobTransform, count, step


class CacheUnits(JobTransform):
    """Tokenizes, counts, shuffles and writes a job's units, then publishes each healthy task."""

    def expand(self, units: beam.PCollection) -> beam.PCollection:
        job = self._job
        processed = units | "Process" >> step(job, _process)
        blocks = (
            processed
            | "Blocks" >> beam.Filter(lambda item: isinstance(item, SortedBlock))
            | "Shuffle" >> RouteToShards(job, job.rounds)
        )
        totals = (
            processed
            | "Reports" >> beam.Filter(lambda item: isinstance(item, UnitReport))
            | "Total" >> _ReportSplits(job)
        )
        orders = totals | "OrderShards" >> step(job, order_shards)
        shards = (
            (blocks, orders)
            | "BlocksAndOrders" >> beam.Flatten()
            | "GroupByShard" >> GroupByDestination()
            | "WriteShards" >> step(job, _write)
        )
        return (
            (totals, shards)
            | "TotalsAndShards" >> beam.Flatten()
            | "KeyByTask" >> beam.Map(lambda result: (result.task, result))
            | "GroupByTask" >> beam.GroupByKey()
            | "Publish" >> step(job, _publish)
            | "AwaitTasks" >> beam.GroupByKey()
            | "Finish" >> beam.MapTuple(lambda _, errors: finish_job(job, errors))
        )


def _process(job: Job, unit: Unit) -> Iterator[SortedBlock | UnitReport]:
    for item in process_unit(job, unit):
        if isinstance(item, UnitReport):
            counts = item.tally.counts
            tokens = sum(feature.tokens for feature in counts.features.values())
            count(input_bytes=unit.size, records_read=counts.read, bad_records=counts.bad)
            count(examples=counts.examples, tokens=tokens)
        yield item


def _write(job: Job, group: tuple[Destination, Iterable[Any]]) -> Iterator[WrittenShard]:
    for shard in stage_shard(job, *group):
        count(shards_written=1, bytes_written=shard.entry.size)
        yield shard


def _publish(job: Job, group: tuple[str, Iterable[Any]]) -> Iterator[tuple[int, str | None]]:
    error = finish_task(job, *group)
    count(tasks_published=int(not error), tasks_failed=int(bool(error)))
    yield 0, error


class _ReportSplits(JobTransform):
    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        job = self._job
        if job.input_bytes // job.unit_bytes > MOST_REPORTS_AT_ONCE:
            reports = (
                reports
                | "KeyByGroup" >> beam.Map(lambda report: (report_group(job, report), report))
                | "Group" >> beam.GroupByKey()
                | "Merge" >> step(job, lambda job, group: [merge_reports(job, group[1])])
            )
        return (
            reports
            | "KeyBySplit" >> beam.Map(lambda report: ((report.task, report.split), report))
            | "GroupBySplit" >> beam.GroupByKey()
            | "Add" >> step(job, lambda job, group: [report_split(job, group[1])])
        )
