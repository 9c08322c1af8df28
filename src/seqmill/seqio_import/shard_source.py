"""Runs a seqio source, and any steps that need a whole shard, as seqio's own cache job does."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import seqio
import tensorflow as tf
import xxhash

from seqmill import storage
from seqmill.columns.batch import Batch
from seqmill.columns.ledger import Ledger
from seqmill.errors import RecordError, SourceFailed, SpecError
from seqmill.options import NOT_IN_DEFINITION, Location, options
from seqmill.seqio_import import internals
from seqmill.seqio_import.cache_source import SeqioCacheSource
from seqmill.seqio_import.equivalents import overridden
from seqmill.seqio_import.file_sources import files_of, patterns_of
from seqmill.seqio_import.steps import RECORD, Chain
from seqmill.sources.base import DataSource, Piece, Split
from seqmill.sources.matching import shown
from seqmill.sources.packed_records import pack_records, unpack_records
from seqmill.storage import File
from seqmill.tensorflow_bridge.elements import common_spec, filled, pack, unpacker
from seqmill.tensorflow_bridge.row_program import count_elements
from seqmill.tensorflow_bridge.seeding import make_repeatably, repeatable
from seqmill.tensorflow_bridge.tracing import (
    apply_stages,
    describe_tf_exception,
)
from seqmill.user_code.loading import USER_FAILURES, function_name

_FETCHED_AT_ONCE = 64
_REMEDY = "Make its data available, or leave the task out with --only."


@options
class SeqioShards(DataSource):
    """One worker runs each shard in `scan`. All workers then share the steps on its elements."""

    source: Any
    task: str  # seqio derives a shard's seed from the task's name
    chain: Chain = Chain()
    patterns: dict[str, tuple[Location, ...]] | None = None
    # Where shards are not files: a digest of each one's examples, by split, made in the launcher.
    contents: dict[str, list[File]] = dataclasses.field(
        default_factory=dict, metadata=NOT_IN_DEFINITION
    )
    # Those of an earlier build, so that a reader need not ask the source, whose data it may lack.
    built_splits: tuple[str, ...] = dataclasses.field(default=(), metadata=NOT_IN_DEFINITION)

    @classmethod
    def of(cls, source: Any, task: str, chain: Chain) -> "SeqioShards":
        is_files = isinstance(source, seqio.FileDataSource) and not overridden(
            source, seqio.FileDataSource, ["get_dataset", "list_shards"]
        )
        return cls(source, task, chain, patterns_of(source) if is_files else None)

    @property
    def splits(self) -> tuple[str, ...]:
        with _opening_source():
            if splits := self.built_splits or tuple(map(str, self.source.splits)):
                return splits
        raise SourceFailed(f"its source, {self.source}, has no splits.\n{_REMEDY}")

    @functools.cached_property
    def split_specs(self) -> dict[str, Any]:
        """The spec of each split's elements, after the chain."""
        with _opening_source():
            opened = {split: self._open(split, self._shards(split), 0) for split in self.splits}
        return {split: after.element_spec for split, (_, after) in opened.items()}

    @functools.cached_property
    def element_spec(self) -> Any:
        return common_spec(list(self.split_specs.values()))

    @property
    def only_in(self) -> dict[str, tuple[str, ...]]:
        """The splits of each feature that some split lacks."""
        names = self.element_spec if isinstance(self.element_spec, Mapping) else ()
        found = {n: tuple(s for s, spec in self.split_specs.items() if n in spec) for n in names}
        return {name: splits for name, splits in found.items() if splits != self.splits}

    def unpacked(self, records: Any) -> Any:
        """The dataset of elements, from one of this source's records."""
        return records.map(unpacker(self.element_spec))

    def list_files(self, split: str) -> list[File]:
        """One file for each shard. A shard that is no file is described by its examples' digest."""
        if self.patterns is not None:
            return files_of(self.patterns[split], split)
        if split in self.contents:
            return self.contents[split]
        with _opening_source():
            shards = self._shards(split)
            # A function's one shard is named after its split, and a file may have that name too.
            files = [] if shards == [split] else [storage.stat(storage.absolute(s)) for s in shards]
            if files and all(files):
                return list(filter(None, files))
            self.contents[split] = [self._content(split, shards, i) for i in range(len(shards))]
        return self.contents[split]

    def cut(self, split: Split, piece_bytes: int) -> Iterator[Piece]:
        for position, file in enumerate(split.files):
            yield Piece(position, 0, 0, file.size, needs_scan=True)

    def scan(
        self, split: Split, piece: Piece, piece_bytes: int, columns: frozenset[str] | None = None
    ) -> Iterator[Piece]:
        shards = [file.path for file in split.files] if self.patterns else self._shards(split.name)
        records, stop = self._records(split.name, shards, piece.file), 0
        for packed in pack_records(records, piece.file, piece_bytes):
            stop = packed.stop
            yield packed
        if surplus := self._records_before_chain(split.name, shards, piece.file, stop) - stop:
            yield Piece(piece.file, stop, stop, 0, detail=surplus)

    def read(
        self, split: Split, piece: Piece, columns: frozenset[str] | None, ledger: Ledger
    ) -> Iterator[Batch]:
        if surplus := piece.detail:
            ledger.drop("dropped or joined by preprocessors", max(surplus, 0))
            ledger.added += max(-surplus, 0)
            return
        for rows, records in unpack_records(piece):
            yield Batch.at(piece.file, rows, {RECORD: pa.array(records, pa.large_binary())})

    def check_total(self, split: Split, records: int) -> None:
        if isinstance(self.source, SeqioCacheSource):
            self.source.check_total(split.name, records)

    def locate(self, split: Split, file: int, offset: int) -> str:
        has_file = split.name not in self.contents
        shard = shown(split.files[file]) if has_file else f"split {split.name}, shard {file + 1},"
        if self.chain.functions:
            return f"{shard} example {offset + 1} after {self._chain_name}"
        return f"{shard} record {offset + 1}"

    @property
    def _chain_name(self) -> str:
        return ", ".join(map(function_name, self.chain.functions))

    def _shards(self, split: str) -> list[str]:
        if self.patterns is not None:
            return [file.path for file in self.list_files(split)]
        return list(map(str, self.source.list_shards(split)))

    def _open(self, split: str, shards: list[str], index: int) -> tuple[Any, Any]:
        """The shard's dataset before and after the chain."""
        seed = _seed_of(self.task, index)
        return make_repeatably(lambda: self._datasets(split, shards, index, seed), seed)

    def _datasets(self, split: str, shards: list[str], index: int, seed: int) -> tuple[Any, Any]:
        with seqio.map_seed_manager(seed):
            if self.patterns is not None:
                read = internals.file_reader(self.source)
                before = tf.data.Dataset.from_tensors(shards[index]).flat_map(read)
            else:
                before = self.source.get_dataset(
                    split=split,
                    shard_info=seqio.ShardInfo(index, len(shards)),
                    shuffle=False,
                    seed=seed if takes_seed(self.source) else None,
                )
            return before, apply_stages(self.chain.stages(), before)

    def _records(self, split: str, shards: list[str], index: int) -> Iterator[bytes]:
        def fetched(count: int) -> Iterator[bytes]:
            dataset = filled(self._open(split, shards, index)[1], self.element_spec)
            batches = dataset.map(pack).batch(count)
            with repeatable(None):
                return itertools.chain.from_iterable(batches.as_numpy_iterator())

        row = 0
        try:
            for record in fetched(_FETCHED_AT_ONCE):
                yield record
                row += 1
        except tf.errors.OpError as error:
            # The failure took the rest of its batch with it, so count again one by one.
            row = 0
            with contextlib.suppress(tf.errors.OpError):
                for _ in fetched(1):
                    row += 1
            problem = f"raised {describe_tf_exception(error)}\nFix the data or the function."
            raise RecordError(index, row, problem) from error

    def _records_before_chain(self, split: str, shards: list[str], index: int, after: int) -> int:
        """How many records the source gave the chain, which made `after` examples of them.

        Counting takes a second pass, since tf.data reads ahead. A source function gets none,
        because its dataset may be endless.
        """
        if not self.chain.functions:
            return after
        before = self._open(split, shards, index)[0]
        if (count := int(before.cardinality())) >= 0:
            return count
        return after if split in self.contents else int(count_elements(before))

    def _content(self, split: str, shards: list[str], index: int) -> File:
        content, size = xxhash.xxh3_128(), 0
        # The build meets the failure again, where it fails this task and no other.
        with contextlib.suppress(RecordError):
            for record in self._records(split, shards, index):
                content.update(record)
                size += len(record)
        return File(f"seqio://{split}-shard-{index + 1}", size, content.hexdigest())


def _seed_of(task: str, shard: int) -> int:
    """The seed that seqio's cache job gives the shard, so that random steps draw the same."""
    hashed = hashlib.md5(f"{task}shard{shard}".encode(), usedforsecurity=False).digest()
    return int.from_bytes(hashed[:7], "little")


def takes_seed(source: Any) -> bool:
    if not isinstance(source, seqio.FunctionDataSource):
        return True
    return "seed" in inspect.signature(internals.dataset_function(source)).parameters


@contextlib.contextmanager
def _opening_source() -> Iterator[None]:
    try:
        yield
    except SpecError:
        raise
    except USER_FAILURES as error:
        problem = f"its source raised {describe_tf_exception(error)}\n{_REMEDY}"
        raise SourceFailed(problem) from error
