"""A task's examples as a PCollection, for a user's own analysis."""

import dataclasses
import functools
import pickle
from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa

from seqmill.building import unit_runner as examples
from seqmill.building.counting import count_ledger
from seqmill.building.totals import checked_total
from seqmill.cache.manifest import Counts
from seqmill.columns.ledger import BadRecord
from seqmill.sources.base import Piece, Split
from seqmill.spec.task import Task
from seqmill.transforms.spreading import Spread
from seqmill.user_code.shipping import pack_plans


@dataclasses.dataclass(frozen=True)
class _Report:
    counts: list[Counts]
    first_bad: list[BadRecord]


class ReadTask(beam.PTransform):
    """Reads, preprocesses and tokenizes a split, into Arrow batches of the stored columns.

    The pipeline fails where a build would, as when too many bad records were skipped.
    """

    def __init__(self, task: Task, split: str = "train", *, seed: int = 0) -> None:
        super().__init__(f"ReadTask({task.name}, {split})")
        self._packed = pack_plans({task.name: (task, examples.list_split(task, split))})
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
            | "Reports" >> beam.Filter(lambda item: isinstance(item, _Report))
            | "Key" >> beam.WithKeys(0)
            | "Gather" >> beam.GroupByKey()
            | "Check" >> beam.FlatMapTuple(lambda _, reports: _check(packed, list(reports)))
        )
        return (batches, nothing) | "OneLeaf" >> beam.Flatten()  # Dask runs no more than one


@functools.lru_cache(maxsize=16)
def _unpack(packed: bytes) -> tuple[Task, Split]:
    (task_and_split,) = pickle.loads(packed).values()
    return task_and_split


def _pieces(packed: bytes) -> Iterator[list[Piece]]:
    task, split = _unpack(packed)
    yield []  # so that an empty split is reported on too
    with examples.located_errors(task, split):
        yield from ([piece] for piece in examples.all_pieces(task, split))


def _read(packed: bytes, pieces: list[Piece], seed: int) -> Iterator[pa.RecordBatch | _Report]:
    task, split = _unpack(packed)
    ledger, made = examples.new_ledger(task), 0
    with examples.located_errors(task, split):
        for tokenized in examples.read_tokenized(task, split, pieces, ledger, seed):
            made += len(tokenized.batch)
            yield pa.record_batch(tokenized.columns)
    yield _Report([count_ledger(ledger), Counts(examples=made)], ledger.first_bad)


def _check(packed: bytes, reports: list[_Report]) -> tuple[()]:
    task, split = _unpack(packed)
    counts = [each for report in reports for each in report.counts]
    bad = [each for report in reports for each in report.first_bad]
    with examples.located_errors(task, split):
        checked_total(task.source, split, counts, bad)
    return ()
