"""From a job's tasks to the examples that they repeat.

Like a build's, the graph has one leaf and no side inputs, so that Dask runs it too.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam

from seqmill.building.completion import finish_job
from seqmill.building.job import Job
from seqmill.building.shuffle import SortedBlock
from seqmill.learning.duplicates.matching import list_drops, match_entries
from seqmill.learning.duplicates.outcomes import TaskOutcome, close_task
from seqmill.learning.duplicates.reading import read_evaluation, read_unit, save_index
from seqmill.learning.duplicates.search import Search
from seqmill.learning.duplicates.shuffles import ENTRIES, MATCHES, Shuffles
from seqmill.transforms.shuffling import GroupByDestination, RouteToShards
from seqmill.transforms.steps import JobTransform, step
from seqmill.transforms.units import CutTasks, ListTasks

_SURVEY = -1  # the one key under which a survey gathers all that was found


class FindDuplicates(JobTransform):
    """Runs a search. `conclude` gets each target with what was found for it, and gives any errors.

    Each target's list is written into its entry of `folders`. A survey has none.
    """

    def __init__(
        self,
        job: Job,
        search: Search,
        folders: dict[int, str],
        conclude: Callable[[int, Iterable[Any]], Iterable[str | None]],
    ) -> None:
        super().__init__(job)
        self._search, self._folders, self._conclude = search, folders, conclude

    def expand(self, begin: beam.Pipeline) -> beam.PCollection:
        job, search, folders, conclude = self._job, self._search, self._folders, self._conclude
        shuffles, needed_by = Shuffles(job, search), _targets_by_task(search)

        def blocks_of(kind: str) -> beam.PTransform:
            return f"Only {kind}" >> beam.Filter(
                lambda item: isinstance(item, SortedBlock) and item.origin.split == kind
            )

        def close(job: Job, group: tuple[str, Iterable[Any]]) -> Iterator[tuple[int, TaskOutcome]]:
            outcome = close_task(job, search, *group)
            yield from ((target, outcome) for target in needed_by[outcome.task])

        tasks = begin | ListTasks(job)
        if search.checks:
            tasks |= "IndexEvaluation" >> _IndexEvaluation(job, search)
        read = (
            tasks | CutTasks(job) | "Read" >> step(job, lambda _, unit: read_unit(shuffles, unit))
        )
        matches = (
            read
            | blocks_of(ENTRIES)
            | "RouteEntries" >> RouteToShards(job, shuffles.rounds)
            | "GroupEntries" >> GroupByDestination()
            | "Match" >> step(job, lambda _, group: match_entries(shuffles, *group))
        )
        drops = (
            (matches, read | blocks_of(MATCHES))
            | "AllMatches" >> beam.Flatten()
            | "RouteMatches" >> RouteToShards(job, shuffles.rounds)
            | "GroupMatches" >> GroupByDestination()
            | "ListDrops" >> step(job, lambda _, group: list_drops(shuffles, folders, *group))
            | "KeyByTarget" >> beam.WithKeys(lambda d: _SURVEY if search.is_survey else d.target)
        )
        outcomes = (
            read
            | "Reports" >> beam.Filter(lambda item: not isinstance(item, SortedBlock))
            | "KeyByTask" >> beam.WithKeys(lambda item: item.task)
            | "GroupByTask" >> beam.GroupByKey()
            | "CloseTasks" >> step(job, close)
        )
        return (
            (drops, outcomes)
            | "DropsAndOutcomes" >> beam.Flatten()
            | "GroupByTarget" >> beam.GroupByKey()
            | "Conclude" >> step(job, lambda _, group: [(0, error) for error in conclude(*group)])
            | "AwaitAll" >> beam.GroupByKey()
            | "Finish" >> beam.MapTuple(lambda _, errors: finish_job(job, set(errors)))
        )


class _IndexEvaluation(JobTransform):
    """Takes the job's tasks, and gives them again once all overlap indexes have been saved."""

    def __init__(self, job: Job, search: Search) -> None:
        super().__init__(job)
        self._search = search

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        job, search = self._job, self._search
        splits = {split for check in search.checks for split in check.splits}

        def read(job: Job, unit: Any) -> Iterator[tuple[int, Any]]:
            # Even a check whose splits gave no example needs its index.
            yield from ((number, None) for number in range(len(search.checks)))
            yield from read_evaluation(job, search, unit)

        def save(job: Job, group: tuple[int, Iterable[Any]]) -> list[tuple[int, None]]:
            save_index(job, search, group[0], filter(None, group[1]))
            return [(0, None)]

        return (
            tasks
            | CutTasks(job, lambda task, split: (task, split) in splits)
            | "Read" >> step(job, read)
            | "GroupByCheck" >> beam.GroupByKey()
            | "Save" >> step(job, save)
            | "AwaitAll" >> beam.GroupByKey()
            | "ListTasks" >> beam.FlatMap(lambda _: list(job.plans))
        )


def _targets_by_task(search: Search) -> Mapping[str, list[int]]:
    if search.is_survey:
        return {task: [_SURVEY] for task in search.splits_read()}
    by_task: dict[str, list[int]] = {}
    for target in search.targets:
        for task in search.splits_read(target):
            by_task.setdefault(task, []).append(target)
    return by_task
