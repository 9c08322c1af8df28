"""Caches examples that a user's own pipeline has made."""

import dataclasses
import os
import pickle
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import msgspec
import numpy as np
import xxhash

from seqmill import storage
from seqmill.building.drop_list import check_drop_list
from seqmill.building.plan import plan_task
from seqmill.building.staging import new_job, store_vocabularies
from seqmill.building.units import Unit
from seqmill.cache.layout import Layout
from seqmill.cache.publishing import own_files
from seqmill.columns.batch import Batch, columns_of
from seqmill.columns.ledger import Ledger
from seqmill.errors import DataError
from seqmill.options import options
from seqmill.sources.base import DataSource, Piece, Split
from seqmill.spec.task import TRAIN, Feature, Task
from seqmill.transforms.caching import CacheUnits

_PIECE_BYTES = 1 << 20

_Placed = tuple[int, int, bytes]  # which copy of the example, its hash, and the example pickled


class WriteToCache(beam.PTransform):
    """Preprocesses, tokenizes, shuffles and publishes dicts as one task of a cache.

    Takes a PCollection, which becomes `train`, or a dict of them by split. `task_options` are those
    of `Task`. A PCollection has no order, so every split is stored shuffled.
    """

    def __init__(
        self,
        cache: str | os.PathLike[str],
        name: str,
        output_features: Mapping[str, Feature],
        *,
        seed: int = 0,
        **task_options: Any,
    ) -> None:
        super().__init__(f"WriteToCache({name})")
        self._layout, self._seed = Layout(storage.absolute(cache)), seed
        self._task_options = {"name": name, "output_features": output_features, **task_options}

    def expand(self, examples: Any) -> beam.PCollection:
        by_split = examples if isinstance(examples, Mapping) else {"train": examples}
        task = Task(source=_PCollectionSource(tuple(by_split)), **self._task_options)
        check_drop_list(task, TRAIN)
        plan = plan_task(task, self._seed)
        for name, split in plan.splits.items():
            plan.splits[name] = dataclasses.replace(split, shuffled=True)
        own_files(self._layout, task.name)
        store_vocabularies(self._layout, [plan])
        job = new_job(self._layout, [plan], spill=False)

        pipeline = next(iter(by_split.values())).pipeline
        # Without a unit of its own, an empty split would go unnoticed.
        empty = pipeline | "Splits" >> beam.Create([Unit(task.name, name, ()) for name in by_split])
        units = [each | name >> _PackUnits(task.name, name) for name, each in by_split.items()]
        return [empty, *units] | beam.Flatten() | CacheUnits(job)


class _PackUnits(beam.PTransform):
    """An example's place is its content and its number among equal ones, on every run."""

    def __init__(self, task: str, split: str) -> None:
        super().__init__()
        self._task, self._split = task, split

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        task, split = self._task, self._split

        def unit(placed: list[_Placed]) -> Unit:
            data = pickle.dumps(placed)
            piece = Piece(0, 0, len(placed), len(data), data=data)
            return Unit(task, split, (uuid.uuid4().int >> 65,), (piece,))

        return (
            examples
            | "Hash" >> beam.Map(_with_hash)
            | "GroupEqual" >> beam.GroupByKey()
            | "Number" >> beam.FlatMapTuple(_numbered)
            | beam.BatchElements(_PIECE_BYTES, _PIECE_BYTES, element_size_fn=lambda e: len(e[2]))
            | "Pack" >> beam.Map(unit)
        )


def _with_hash(example: Mapping[str, Any]) -> tuple[bytes, bytes]:
    if not isinstance(example, Mapping):
        raise DataError(f"WriteToCache takes dicts, and was given a {type(example).__name__}.")
    canonical = msgspec.msgpack.encode(dict(example), order="sorted", enc_hook=_from_numpy)
    return xxhash.xxh3_128_digest(canonical), pickle.dumps(example)


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise DataError(f"WriteToCache cannot take a {type(value).__name__}. Remove that field first.")


def _numbered(content_hash: bytes, equal: Iterable[bytes]) -> Iterator[_Placed]:
    offset = int.from_bytes(content_hash[:8], signed=True)
    return ((copy, offset, example) for copy, example in enumerate(equal))


@options
class _PCollectionSource(DataSource):
    names: tuple[str, ...]

    @property
    def splits(self) -> tuple[str, ...]:
        return self.names

    def list_files(self, split: str) -> list[storage.File]:
        return []

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        return iter(())

    def read(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        placed: Sequence[_Placed] = pickle.loads(piece.data or b"")
        copies, hashes, examples = zip(*placed, strict=True)
        values = columns_of(list(map(pickle.loads, examples)))
        yield Batch.at(np.array(copies), np.array(hashes), values)

    def locate(self, split: Split, file: int, offset: int) -> str:
        return f"an example of the PCollection for {split.name}"
