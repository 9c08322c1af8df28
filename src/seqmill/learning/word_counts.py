"""Counts the words of a corpus in whole arrays, in parts that each fit in memory."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import xxhash

from seqmill import storage
from seqmill.building.job import Job
from seqmill.building.units import Unit
from seqmill.columns.casting import TEXT
from seqmill.hashing import Hashes, digest, mix, salt_of
from seqmill.learning.texts import (
    TextReport,
    TextSizes,
    UnitTexts,
    byte_lengths,
    cut_long,
    unit_interval,
)
from seqmill.learning.training_requests import TrainingRequest
from seqmill.vocabularies import SentencePieceTraining
from seqmill.vocabularies.token_list import split_words

# What one occurrence weighs in a total. Integers add up the same in any order; floats do not.
ONCE = 1024

_INPUT_BYTES_PER_PART = 32 << 20
_MOST_PARTS = 1024
_FEWEST_WORDS_TO_ADD = 1 << 18

_Content = bytes | tuple[str, int, int]  # a block itself, or its place in a local job's spill file


@dataclasses.dataclass(frozen=True)
class WordCounts:
    words: pa.Array
    counts: np.ndarray

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        found = split_words(texts).values.value_counts()
        return cls(found.field("values"), found.field("counts").to_numpy())

    @classmethod
    def add_up(cls, parts: Iterable[Self]) -> Self:
        """Holds about twice the result at most, however many parts there are."""
        held, waiting = [cls(pa.array([], TEXT), np.zeros(0, np.int64))], 0
        for part in parts:
            held.append(part)
            waiting += len(part)
            if waiting > max(len(held[0]), _FEWEST_WORDS_TO_ADD):
                held, waiting = [cls._merge(held)], 0
        return cls._merge(held) if waiting else held[0]

    @classmethod
    def _merge(cls, parts: Sequence[Self]) -> Self:
        distinct = pa.concat_arrays([part.words for part in parts]).dictionary_encode()
        counts = np.zeros(len(distinct.dictionary), np.int64)
        np.add.at(counts, distinct.indices.to_numpy(), np.concatenate([p.counts for p in parts]))
        return cls(distinct.dictionary, counts)

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.words.take(rows), self.counts[rows])

    def hashes(self) -> Hashes:
        words = self.words.cast(pa.large_binary()).to_pylist()
        return np.fromiter(map(xxhash.xxh3_64_intdigest, words), np.uint64, len(words))

    def most_frequent_first(self) -> Self:
        """With ties as `tft.vocabulary` breaks them."""
        keys = [("count", "descending"), ("word", "descending")]
        table = pa.record_batch({"word": self.words, "count": self.counts}).sort_by(keys)
        return type(self)(table["word"], table["count"].to_numpy())

    def encode(self) -> bytes:
        return pa.record_batch([self.words, self.counts], _SCHEMA).serialize().to_pybytes()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        words, counts = pa.ipc.read_record_batch(pa.py_buffer(data), _SCHEMA).columns
        return cls(words, counts.to_numpy())


_SCHEMA = pa.schema({"word": TEXT, "count": pa.int64()})


@dataclasses.dataclass(frozen=True)
class CountBlock:
    """One unit's counts of the words that belong to one part."""

    part: int
    task: str
    content: _Content

    def load(self) -> WordCounts:
        content = self.content
        return WordCounts.decode(
            content if isinstance(content, bytes) else storage.read_range(*content)
        )


def count_parts(job: Job, goal: TrainingRequest) -> int:
    size = sum(job.plans[task].size for task in goal.features)
    return min(max(math.ceil(size / _INPUT_BYTES_PER_PART), 1), _MOST_PARTS)


def count_unit(
    job: Job, goal: TrainingRequest, parts: int, unit: Unit
) -> Iterator[CountBlock | TextReport]:
    """The unit's blocks, and then its report."""
    texts = UnitTexts(job, goal, unit)
    counted = (WordCounts.of(each) for each, _ in texts)
    if isinstance(goal.training, SentencePieceTraining):
        counted = (_with_long_words_cut(each) for each in counted)
    if counts := WordCounts.add_up(counted):
        blocks = [part.encode() for part in _divide(counts, parts)]
        contents: Sequence[_Content] = _spill(job, goal, unit, blocks) if job.spill_root else blocks
        yield from (CountBlock(part, unit.task, each) for part, each in enumerate(contents))
    yield texts.report


def add_blocks(blocks: Iterable[CountBlock], census: TextSizes) -> WordCounts:
    """The whole corpus's counts of one part's words, weighted by task, in units of `ONCE`."""

    def weighted(block: CountBlock) -> WordCounts:
        counts, weight = block.load(), max(round(census.weights[block.task] * ONCE), 1)
        return WordCounts(counts.words, counts.counts * weight)

    return WordCounts.add_up(map(weighted, blocks))


def sample_words(counts: WordCounts, budget: int, seed: int) -> WordCounts:
    """At most `budget` bytes of words, whose counts stand for all (priority sampling).

    Frequent words are all kept as they are. A rare one is kept by chance, and counts for those that
    were not. Dropping rare words instead would starve the model of the pieces that spell them.
    """
    sizes = byte_lengths(counts.words)
    if sizes.sum() <= budget:
        return counts
    priorities = counts.counts / (1 - unit_interval(mix(counts.hashes(), salt_of("words", seed))))
    order = np.argsort(-priorities)
    threshold = priorities[order[np.cumsum(sizes[order]).searchsorted(budget, "right")]]
    kept = counts.take(np.flatnonzero(priorities > threshold))
    return WordCounts(kept.words, np.maximum(kept.counts, round(threshold)))


def _with_long_words_cut(counts: WordCounts) -> WordCounts:
    # In a language without spaces, a word is as long as its paragraph.
    words, rows, _ = cut_long(counts.words)
    return WordCounts(words, counts.counts[rows])


def _divide(counts: WordCounts, parts: int) -> list[WordCounts]:
    if parts == 1:
        return [counts]
    owners = (counts.hashes() % np.uint64(parts)).astype(np.int16)
    edges = np.cumsum(np.bincount(owners, minlength=parts))[:-1]
    return list(map(counts.take, np.split(np.argsort(owners, kind="stable"), edges)))


def _spill(job: Job, goal: TrainingRequest, unit: Unit, blocks: list[bytes]) -> list[_Content]:
    name = f"{unit.name}.{digest(goal.path.encode(errors='backslashreplace'))[:16]}.words"
    path = storage.join(job.spill_folder(unit.task), name)
    storage.write(path, b"".join(blocks))
    edges = itertools.accumulate(map(len, blocks), initial=0)
    return [(path, start, stop) for start, stop in itertools.pairwise(edges)]
