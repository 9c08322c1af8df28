"""The pass's work on one unit: gives its examples keys, and looks for evaluation data in them."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from seqmill import storage
from seqmill.building.job import Job
from seqmill.building.reports import UnitReport, run_unit
from seqmill.building.shuffle import SortedBlock
from seqmill.building.unit_runner import UnitRunner
from seqmill.building.units import Unit
from seqmill.columns.batch import Batch
from seqmill.hashing import salt_of
from seqmill.learning.duplicates.items import (
    ENTRY,
    PLACE,
    SOURCE_ORDER,
    find_repeats,
    make_items,
    other_rows,
    places_of,
)
from seqmill.learning.duplicates.keys import Keys, keys_of
from seqmill.learning.duplicates.overlap_index import EvaluationSplit, OverlapIndex
from seqmill.learning.duplicates.search import Corpus, OverlapCheck, Search
from seqmill.learning.duplicates.shuffles import ENTRIES, MATCHES, Shuffles
from seqmill.learning.duplicates.texts import joined, template_literals, texts_of
from seqmill.learning.duplicates.words import split_words
from seqmill.ragged import Ragged
from seqmill.sources.base import Piece


@dataclasses.dataclass(frozen=True)
class EvaluationWords:
    """A batch of evaluation examples."""

    places: np.ndarray
    columns: list[Ragged]


@dataclasses.dataclass(frozen=True)
class UnitExtent:
    """The least and the greatest file and offset in a unit, by which an example is found again."""

    task: str
    split: str
    order: tuple[int, ...]
    first: tuple[int, int]
    last: tuple[int, int]


@dataclasses.dataclass(frozen=True)
class PhrasesFound:
    """In a survey, the positions in the overlap index of what a unit of this task contains."""

    task: str
    positions: np.ndarray


def read_evaluation(job: Job, search: Search, unit: Unit) -> Iterator[tuple[int, EvaluationWords]]:
    """The unit's words, once for each check that needs them, with that check's number."""
    split = unit.task, unit.split
    checks = [number for number, each in enumerate(search.checks) if split in each.splits]
    corpus = search.corpora.index(Corpus(*split))

    def read(runner: UnitRunner, pieces: Sequence[Piece]) -> Iterator[EvaluationWords]:
        for batch, rows_before in _numbered(runner, pieces):
            columns = [split_words(each).hashes for each in texts_of(runner.task, batch)]
            yield EvaluationWords(places_of(batch, corpus, rows_before), columns)

    # The unit is reported on when it is read again, with all others.
    for words in run_unit(job, unit, read):
        if isinstance(words, EvaluationWords):
            yield from ((number, words) for number in checks)


def save_index(job: Job, search: Search, check: int, batches: Iterable[EvaluationWords]) -> None:
    by_corpus: dict[int, list[EvaluationWords]] = {}
    for batch in sorted(batches, key=lambda each: each.places[["corpus", *SOURCE_ORDER]][0].item()):
        by_corpus.setdefault(int(batch.places["corpus"][0]), []).append(batch)
    splits = [
        EvaluationSplit(
            [Ragged.concatenate(column) for column in zip(*(b.columns for b in each), strict=True)],
            split_words(template_literals(job.plans[search.corpora[corpus].task].task)).hashes,
        )
        for corpus, each in by_corpus.items()
    ]
    places = [batch.places for each in by_corpus.values() for batch in each]
    words = search.checks[check].words
    index = OverlapIndex.of(splits, np.concatenate([np.zeros(0, PLACE), *places]), words)
    storage.write(_index_file(job, check), index.encode())


def load_index(job: Job, search: Search, check: OverlapCheck) -> OverlapIndex:
    return _read_index(_index_file(job, search.checks.index(check)))


def read_unit(
    shuffles: Shuffles, unit: Unit
) -> Iterator[SortedBlock | UnitExtent | PhrasesFound | UnitReport]:
    return run_unit(shuffles.job, unit, _UnitSearch(shuffles, unit).run)


class _UnitSearch:
    def __init__(self, shuffles: Shuffles, unit: Unit) -> None:
        self._shuffles, self._search, self._unit = shuffles, shuffles.search, unit
        sender = salt_of(unit.task, unit.name) >> 1
        self._entries, self._matches = (
            shuffles.outbox(kind, sender) for kind in (ENTRIES, MATCHES)
        )
        self._phrases_found: list[np.ndarray] = []

    def run(
        self, runner: UnitRunner, pieces: Sequence[Piece]
    ) -> Iterator[SortedBlock | UnitExtent | PhrasesFound]:
        unit, edges = self._unit, []
        corpora = [
            (number, corpus)
            for number, corpus in enumerate(self._search.corpora)
            if (corpus.task, corpus.split) == (unit.task, unit.split)
        ]
        for batch, rows_before in _numbered(runner, pieces):
            for pick, file in ((np.min, batch.files.min()), (np.max, batch.files.max())):
                edges.append((int(file), int(pick(batch.offsets[batch.files == file]))))
            for number, corpus in corpora:
                yield from self._search_batch(
                    runner, batch, corpus, places_of(batch, number, rows_before)
                )
        yield from self._entries.flush()
        yield from self._matches.flush()
        if edges:
            yield UnitExtent(unit.task, unit.split, unit.order, min(edges), max(edges))
        if self._phrases_found:
            yield PhrasesFound(unit.task, np.unique(np.concatenate(self._phrases_found)))

    def _search_batch(
        self, runner: UnitRunner, batch: Batch, corpus: Corpus, places: np.ndarray
    ) -> Iterator[SortedBlock]:
        if corpus.check:
            index = load_index(self._shuffles.job, self._search, corpus.check)
            rows, positions = index.find(split_words(joined(texts_of(runner.task, batch))).hashes)
            if self._search.is_survey:
                self._phrases_found.append(np.unique(positions))
            elif len(rows):
                rows, firsts = np.unique(rows, return_index=True)
                matched = index.places[index.examples[positions[firsts]]]
                yield from self._matches.add(self._shuffles.matches(places[rows], matched))
                # These get no keys, or a later example would be dropped as a copy of one that goes.
                left = other_rows(len(batch), rows)
                batch, places = batch.take(left), places[left]
        if corpus.rule and batch:
            texts = texts_of(runner.task, batch, corpus.rule)
            yield from self._send_keys(keys_of(corpus.rule, texts), places)

    def _send_keys(self, found: Keys, places: np.ndarray) -> Iterator[SortedBlock]:
        """Repeats within the batch are settled here, so that each key travels only once."""
        keys, rows, places["check"] = found
        later, first = find_repeats(keys, rows)
        agrees = found.checks[rows[later]] == found.checks[rows[first]]
        later, first = later[agrees], first[agrees]
        left = other_rows(len(keys), later)
        yield from self._entries.add(make_items(ENTRY, keys[left], places.take(rows[left])))
        if len(later) and places["corpus"][0] in self._search.targets:
            earliest = np.arange(len(places))
            np.minimum.at(earliest, rows[later], rows[first])
            copies = np.flatnonzero(earliest != np.arange(len(places)))
            matches = self._shuffles.matches(places.take(copies), places.take(earliest[copies]))
            yield from self._matches.add(matches)


def _numbered(runner: UnitRunner, pieces: Sequence[Piece]) -> Iterator[tuple[Batch, int]]:
    """Batches of the examples that a build would tokenize, each with the number before it."""
    rows_before = 0
    for batch in runner.examples(pieces, runner.tokenizer.with_types):
        yield batch, rows_before
        rows_before += len(batch)


def _index_file(job: Job, check: int) -> str:
    return storage.join(job.staging, f"overlap-index-{check}")


@functools.lru_cache(maxsize=2)
def _read_index(path: str) -> OverlapIndex:
    return OverlapIndex.decode(storage.read(path))
