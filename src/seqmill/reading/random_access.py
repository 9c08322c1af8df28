"""A task's stored examples as a sequence, which grain accepts as a source."""

import bisect
import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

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
from seqmill.records.field import Field
from seqmill.records.one_record import as_field, decode_lists, nth_record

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
        self._starts = offsets_of([shard.entry.examples for shard in self._shards]).tolist()
        self._indexes: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._features, self._lengths = task.manifest.features, lengths
        # Masks and shapes tie fields to one another, which only the decoder of many handles.
        self._is_plain = not any(each.loss_mask for each in self._features.values()) and all(
            field == Field(field.dtype, field.is_list) for field in self._fields.values()
        )
        content = digest_of([[shard.entry.index_sha256 for shard in self._shards], lengths])
        self._description = f"<StoredExamples {task.name}, split {split}, {content[:16]}>"

    def __repr__(self) -> str:
        return self._description  # grain compares this when it restores a checkpoint

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: SupportsIndex) -> Item:
        if not self._is_plain:
            return self.__getitems__([number])[0]
        lists = decode_lists(self._record(number), self._fields)
        return {
            name: as_field(self._finished(name, lists[name]), field)
            for name, field in self._fields.items()
        }

    def __getitems__(self, numbers: Sequence[SupportsIndex]) -> list[Item]:
        """PyTorch calls this for a batch."""
        if self._is_plain:
            return [self[number] for number in numbers]
        records = split_records(b"".join(map(self._record, numbers)))
        return list(single_examples(self._decode(records)))

    def _finished(self, name: str, stored: Sequence[Any] | None) -> list[Any]:
        """One example's values, trimmed and with EOS as ExampleMaker does it for many."""
        if stored is None:
            return []
        feature, length = self._features.get(name), self._lengths.get(name, sys.maxsize)
        if feature is None:
            return list(stored[:length])
        eos = feature.vocabulary.eos_id if feature.add_eos else None
        ending = [] if eos is None else [eos]
        return [*stored[: min(len(stored) - feature.store_eos, length - len(ending))], *ending]

    def _record(self, number: SupportsIndex) -> bytes:
        number = range(len(self))[operator.index(number)]
        shard = bisect.bisect_right(self._starts, number) - 1
        number -= self._starts[shard]
        if shard not in self._indexes:
            index = self._shards[shard].read_index()
            self._indexes[shard] = index, index["first_record"].astype(np.int64)
        index, firsts = self._indexes[shard]
        # Unlike searchsorted, bisect keeps the GIL, which grain's threads would fight over.
        block = bisect.bisect_right(firsts.data, number) - 1
        data = self._shards[shard].read_blocks(index, block, block + 1)
        return nth_record(data, number - firsts.item(block))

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
