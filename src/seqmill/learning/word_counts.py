"""Counts the words of a corpus in whole arrays, in parts that each fit in memory."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import xxhash

from seqmill.building.job import Job
from seqmill.building.reports import UnitReport, run_unit
from seqmill.building.runs import Block, Run
from seqmill.building.unit_runner import UnitRunner
from seqmill.building.units import Unit
from seqmill.columns.casting import TEXT
from seqmill.hashing import Hashes, mix, salt_of
from seqmill.learning.texts import (
    TextSize,
    TextSizes,
    byte_lengths,
    cut_long,
    read_texts,
    unit_interval,
)
from seqmill.learning.training_requests import TrainingRequest
from seqmill.records.encoding import as_binary, from_binary
from seqmill.sources.base import Piece
from seqmill.vocabularies import SentencePieceTraining
from seqmill.vocabularies.token_list import split_words

# What one occurrence weighs in a total. Integers add up the same in any order; floats do not.
ONCE = 1024

_INPUT_BYTES_PER_PART = 32 << 20
_MOST_PARTS = 1024
_FEWEST_WORDS_TO_ADD = 1 << 18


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

    def as_run(self) -> Run:
        """Each word is a row, and its count is the row's key."""
        return Run(self.counts.view(np.uint64), from_binary(self.words))

    @classmethod
    def from_run(cls, run: Run) -> Self:
        return cls(as_binary(run.records).cast(TEXT), run.keys.view(np.int64))


@dataclasses.dataclass(frozen=True)
class CountBlock:
    """One unit's counts of the words that belong to one part."""

    part: int
    task: str
    block: Block


def count_parts(job: Job, request: TrainingRequest) -> int:
    size = sum(job.plans[task].size for task in request.features)
    return min(max(math.ceil(size / _INPUT_BYTES_PER_PART), 1), _MOST_PARTS)


def count_unit(
    job: Job, request: TrainingRequest, parts: int, unit: Unit
) -> Iterator[CountBlock | TextSize | UnitReport]:
    """The unit's blocks, the size of its text, and its report."""

    def count(runner: UnitRunner, pieces: Sequence[Piece]) -> Iterator[CountBlock | TextSize]:
        sizes = []

        def count_batch(texts: pa.Array) -> WordCounts:
            sizes.append(int(byte_lengths(texts).sum()))
            if isinstance(request.training, SentencePieceTraining):
                return _with_long_words_cut(WordCounts.of(texts))
            return WordCounts.of(texts)

        batches = (texts for texts, _ in read_texts(request, runner, pieces))
        if counts := WordCounts.add_up(map(count_batch, batches)):
            by_part, edges = _sort_by_part(counts, parts)
            blocks: Sequence[Block] = (
                job.blocks_of(unit.task).send(by_part.as_run(), unit.name).cut(edges)
            )
            yield from (CountBlock(part, unit.task, each) for part, each in enumerate(blocks))
        yield TextSize(unit.task, sum(sizes))

    return run_unit(job, unit, count)


def add_blocks(blocks: Iterable[CountBlock], text_sizes: TextSizes) -> WordCounts:
    """The whole corpus's counts of one part's words, weighted by task, in units of `ONCE`."""

    def weighted(each: CountBlock) -> WordCounts:
        counts = WordCounts.from_run(each.block.load())
        weight = max(round(text_sizes.weights[each.task] * ONCE), 1)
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


def _sort_by_part(counts: WordCounts, parts: int) -> tuple[WordCounts, list[int]]:
    """Also gives the row at which each part starts, and the end."""
    if parts == 1:
        return counts, [0, len(counts)]
    owners = (counts.hashes() % np.uint64(parts)).astype(np.int16)
    edges = np.cumsum(np.bincount(owners, minlength=parts))
    return counts.take(np.argsort(owners, kind="stable")), [0, *edges.tolist()]
