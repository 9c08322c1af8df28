"""The frame of a job that learns several things from whole train splits."""

from collections.abc import Sequence

import apache_beam as beam

from seqmill.building.completion import finish_job
from seqmill.building.job import Job
from seqmill.transforms.units import CutUnits


class FullPass(beam.PTransform):
    """Gives the job's units to each learner. Then clears up, and fails if one of them did."""

    def __init__(self, job: Job, learners: Sequence[beam.PTransform]) -> None:
        super().__init__()
        self._job, self._learners = job, learners

    def expand(self, begin: beam.Pipeline) -> beam.PCollection:
        job = self._job
        units = begin | CutUnits(job)
        return (
            [units | f"Learn{number}" >> each for number, each in enumerate(self._learners)]
            | "Outcomes" >> beam.Flatten()
            | "AwaitAll" >> beam.combiners.ToList()
            | "Finish" >> beam.Map(lambda errors: finish_job(job, set(errors)))
        )
