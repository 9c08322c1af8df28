"""A task's examples as a PCollection, for a user's own analysis."""

import functools
import pickle
from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa

from seqmill.building.counting import Tally, checked_total
from seqmill.building.drop_list import check_drop_list
from seqmill.building.unit_runner import UnitRunner, all_pieces, list_split, located_errors
from seqmill.sources.base import Piece, Split
from seqmill.spec.task import Task
from seqmill.transforms.spreading import Spread
from seqmill.user_code.shipping import pack_plans


class ReadTask(beam.PTransform):
    """Reads, preprocesses and tokenizes a split, into Arrow batches of the stored columns.

    The pipeline fails where a build would, as when too many bad records were skipped.
    """

    def __init__(self, task: Task, split: str = "train", *, seed: int = 0) -> None:
        super().__init__(f"ReadTask({task.name}, {split})")
        check_drop_list(task, split)
        self._packed = pack_plans({task.name: (task, list_split(task, split))})
        self._seed = seed

    def expand(self, begin: beam.Pipeline) -> beam.PCollection:
        packed, seed = self._packed, self._seed
        read = (
            begin
            | "Start" >> beam.Create([None])
            | "Cut" >> beam.FlatMap(lambda _: enumerate(_pieces(packed)))
            | "Spread" >> Spread(lambda numbered: numbered[0])
            | "Read" >> beam.FlatMapTuple(lambda _, pieces: _read(packed, pieces, seed))
        )
        batches = read | "Batches" >> beam.Filter(lambda item: isinstance(item, pa.RecordBatch))
        nothing = (
            read
            | "Tallies" >> beam.Filter(lambda item: isinstance(item, Tally))
            | "Key" >> beam.WithKeys(0)
            | "Gather" >> beam.GroupByKey()
            | "Check" >> beam.FlatMapTuple(lambda _, tallies: _check(packed, list(tallies)))
        )
        return (batches, nothing) | "OneLeaf" >> beam.Flatten()  # Dask runs no more than one


@functools.lru_cache(maxsize=16)
def _unpack(packed: bytes) -> tuple[Task, Split]:
    (task_and_split,) = pickle.loads(packed).values()
    return task_and_split


def _pieces(packed: bytes) -> Iterator[list[Piece]]:
    task, split = _unpack(packed)
    yield []  # so that an empty split is reported on too
    with located_errors(task, split):
        yield from ([piece] for piece in all_pieces(task, split))


def _read(packed: bytes, pieces: list[Piece], seed: int) -> Iterator[pa.RecordBatch | Tally]:
    task, split = _unpack(packed)
    runner = UnitRunner(task, split, seed)
    with located_errors(task, split):
        yield from (pa.record_batch(each.columns) for each in runner.tokenized(pieces))
        yield runner.tally()


def _check(packed: bytes, tallies: list[Tally]) -> tuple[()]:
    task, split = _unpack(packed)
    with located_errors(task, split):
        checked_total(task.source, split, tallies)
    return ()
