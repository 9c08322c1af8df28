"""Spreads work over the workers, on every runner."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import apache_beam as beam


class Spread(beam.PTransform):
    """Lets the runner hand each element to any worker. Beam's Reshuffle does nothing on Dask."""

    def __init__(self, key: Callable[[Any], Hashable]) -> None:
        super().__init__()
        self._key = key

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        key = self._key
        return (
            elements
            | "Key" >> beam.Map(lambda element: (key(element), element))
            | "Group" >> beam.GroupByKey()
            | "Ungroup" >> beam.FlatMap(lambda group: group[1])
        )


class ListOnWorkers(beam.PTransform):
    """Starts a pipeline with what `list_items` gives on a worker, so that the graph stays small.

    Dask divides every later step as it divided the first, so that starts with one element for
    each of `partitions`.
    """

    def __init__(self, list_items: Callable[[], Iterable[Any]], partitions: int = 16) -> None:
        super().__init__()
        self._list_items, self._partitions = list_items, partitions

    def expand(self, begin: beam.Pipeline) -> beam.PCollection:
        list_items = self._list_items
        return (
            begin
            | "Start" >> beam.Create(range(self._partitions), reshuffle=False)
            | "List" >> beam.FlatMap(lambda number: list_items() if number == 0 else ())
        )
