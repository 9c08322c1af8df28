"""From a job's plan to its units of work."""

from collections.abc import Callable

import apache_beam as beam

from seqmill.building.job import Job
from seqmill.building.units import Unit, cut_units, list_file_groups, scan_unit
from seqmill.transforms.spreading import ListOnWorkers, Spread
from seqmill.transforms.steps import JobTransform, step

# Dask holds a partition's records in memory, and schedules each partition of each step.
_BYTES_PER_PARTITION = 64 << 20
_PARTITIONS = (8, 4096)  # the fewest and the most


class CutUnits(JobTransform):
    """Starts a pipeline with the units of every task of a job, spread over the workers."""

    def expand(self, begin: beam.Pipeline) -> beam.PCollection:
        return begin | ListTasks(self._job) | CutTasks(self._job)


class ListTasks(JobTransform):
    """Starts a pipeline with the names of a job's tasks."""

    def expand(self, begin: beam.Pipeline) -> beam.PCollection:
        job = self._job
        fewest, most = _PARTITIONS
        partitions = min(max(job.input_bytes // _BYTES_PER_PARTITION, fewest), most)
        return begin | ListOnWorkers(
            lambda: list(job.plans), partitions if job.is_on_cluster else 1
        )


class CutTasks(JobTransform):
    """From the names of tasks to the units of their splits, or of those that `is_wanted` takes."""

    def __init__(self, job: Job, is_wanted: Callable[[str, str], bool] = lambda *_: True) -> None:
        super().__init__(job)
        self._is_wanted = is_wanted

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        job, is_wanted = self._job, self._is_wanted
        return (
            tasks
            | "SpreadTasks" >> Spread(str)
            | "ListFileGroups" >> step(job, list_file_groups)
            | "Wanted" >> beam.Filter(lambda files: is_wanted(files.task, files.split))
            | "SpreadFileGroups" >> Spread(str)
            | "Cut" >> step(job, cut_units)
            | "SpreadCuts" >> Spread(_unit_key)
            | "Scan" >> step(job, scan_unit)
            | "SpreadUnits" >> Spread(_unit_key)
        )


def _unit_key(unit: Unit) -> str:
    return f"{unit.task}/{unit.name}"
