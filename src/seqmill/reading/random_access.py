"""A task's stored examples as a sequence, which grain accepts as a source."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import SupportsIndex

import numpy as np

from seqmill.columns.examples import Examples
from seqmill.columns.tokens import MASK_SUFFIX
from seqmill.hashing import digest_of
from seqmill.ragged import Ragged, offsets_of
from seqmill.reading.batching import Item, single_examples
from seqmill.reading.cached_task import CachedTask
from seqmill.reading.columns import check_lengths
from seqmill.reading.settings import ReadSettings
from seqmill.reading.task_examples import ExampleMaker
from seqmill.records.decoding import decode_records, split_records

_BLOCKS_AT_ONCE = 16  # when iterating


class StoredExamples:
    """Safe in threads and processes. Each look-up reads and checks one block of the shard."""

    def __init__(
        self, task: CachedTask, sequence_length: Mapping[str, int] | None, split: str
    ) -> None:
        lengths = ReadSettings(sequence_length).lengths
        self._fields, self._shards = task.manifest.fields, task.shards(split)
        stored = self._fields.keys() & task.manifest.features.keys()
        check_lengths(lengths, stored, self._fields)
        self._finisher = ExampleMaker(task.manifest, (), lengths, drops_untrained=False)
        self._shown = [name for name, field in self._fields.items() if field.is_in(split)]
        self._wanted = self._finisher.fields_for(self._shown)
        self._starts = offsets_of([shard.entry.examples for shard in self._shards])
        self._indexes: dict[int, np.ndarray] = {}
        content = digest_of([[shard.entry.index_sha256 for shard in self._shards], lengths])
        self._description = f"<StoredExamples {task.name}, split {split}, {content[:16]}>"

    def __repr__(self) -> str:
        return self._description  # grain compares this when it restores a checkpoint

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, number: SupportsIndex) -> Item:
        return self.__getitems__([number])[0]

    def __getitems__(self, numbers: Sequence[SupportsIndex]) -> list[Item]:
        """Decodes them together, which is several times faster. PyTorch calls this for a batch."""
        records = Ragged.concatenate([Ragged.empty(0, np.uint8), *map(self._record, numbers)])
        return list(single_examples(self._decode(records)))

    def _record(self, number: SupportsIndex) -> Ragged:
        number = range(len(self))[operator.index(number)]
        shard = int(np.searchsorted(self._starts, number, "right")) - 1
        number -= int(self._starts[shard])
        if shard not in self._indexes:
            self._indexes[shard] = self._shards[shard].read_index()
        index = self._indexes[shard]
        block = int(np.searchsorted(index["first_record"], np.uint64(number), "right")) - 1
        data = self._shards[shard].read_blocks(index, block, block + 1)
        row = number - int(index["first_record"][block])
        return split_records(data).slice(row, row + 1)

    def __iter__(self) -> Iterator[Item]:
        for shard in self._shards:
            index = shard.read_index()
            for first in range(0, len(index) - 1, _BLOCKS_AT_ONCE):
                data = shard.read_blocks(index, first, first + _BLOCKS_AT_ONCE)
                yield from single_examples(self._decode(split_records(data)))

    def _decode(self, records: Ragged) -> Examples:
        stored = decode_records(records, self._fields, self._wanted)
        masked = self._finisher.masked
        columns = [name for name in self._shown if name not in {m + MASK_SUFFIX for m in masked}]
        return self._finisher.finish(stored, columns, seed=0).examples.detach_masks(masked)
