"""Brings sorted blocks to the shards that own their keys."""

import apache_beam as beam

from seqmill.building.job import Job
from seqmill.building.shuffle import Destination, route
from seqmill.building.writing import regroup
from seqmill.transforms.steps import JobTransform, step


class RouteToShards(JobTransform):
    """From `SortedBlock`s to pairs of a shard and a block, ready for `GroupByDestination`."""

    def __init__(self, job: Job, rounds: int) -> None:
        super().__init__(job)
        self._rounds = rounds

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        job, rounds = self._job, self._rounds

        def cut(round_: int) -> beam.PTransform:
            return f"Cut{round_}" >> beam.FlatMap(lambda item: route(item, round_ / rounds))

        for round_ in range(1, rounds):
            blocks = (
                blocks
                | cut(round_)
                | f"Group{round_}" >> GroupByDestination()
                | f"Join{round_}" >> step(job, lambda job, group: regroup(job, *group))
            )
        return blocks | cut(rounds)


class GroupByDestination(beam.PTransform):
    def expand(self, items: beam.PCollection) -> beam.PCollection:
        # A plain tuple encodes the same way on every runner and in every process.
        return (
            items
            | "Key" >> beam.MapTuple(lambda to, item: (tuple(to), item))
            | "Group" >> beam.GroupByKey()
            | "Name" >> beam.MapTuple(lambda key, group: (Destination(*key), group))
        )
