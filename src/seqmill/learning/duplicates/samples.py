"""Reads a few dropped examples again, with what they matched, for people to look at."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from seqmill.building.job import Job
from seqmill.building.reports import run_unit
from seqmill.building.unit_runner import UnitRunner
from seqmill.building.units import find_unit
from seqmill.cache.dropped_examples import DroppedExample, Excerpt
from seqmill.learning.duplicates.matching import earliest_of
from seqmill.learning.duplicates.reading import UnitExtent
from seqmill.learning.duplicates.search import Search
from seqmill.learning.duplicates.texts import joined, texts_of
from seqmill.sources.base import Piece

_PER_REASON = 3
_MOST_SAMPLES = 12
_CHARACTERS_SHOWN = 300
_WORD = re.compile(r"\w+")
_WORDS_THAT_SHOW_OVERLAP = (13, 8, 5)

_Place = tuple[str, str, int, int, int]  # task, split, file, offset and identity


def sample_drops(
    job: Job, search: Search, target: int, matches: np.ndarray, extents: Sequence[UnitExtent]
) -> list[DroppedExample]:
    chosen = _choose(search, matches)
    texts = dict(_read_texts(job, {each for pair in chosen for each in pair[:2]}, extents))

    locations = dict(_locate(job, sorted(texts)))

    def excerpt(place: _Place, start: int) -> Excerpt:
        text, stop = texts[place], start + _CHARACTERS_SHOWN
        shown = "…" * (start > 0) + text[start:stop] + "…" * (stop < len(text))
        return Excerpt(*place[:2], locations[place], shown)

    samples = []
    for dropped, matched, corpus in chosen:
        if dropped in texts and matched in texts:
            is_overlap = search.corpora[corpus].rule is None
            starts = _shared_passage(texts[dropped], texts[matched]) if is_overlap else (0, 0)
            excerpts = excerpt(dropped, starts[0]), excerpt(matched, starts[1])
            samples.append(DroppedExample(search.reason(target, corpus), *excerpts))
    return samples


def _choose(search: Search, matches: np.ndarray) -> list[tuple[_Place, _Place, int]]:
    """The earliest of each kind, each from another group of duplicates."""

    def place(of: np.void) -> _Place:
        task, split, *_ = search.corpora[of["corpus"]]
        return task, split, int(of["file"]), int(of["offset"]), int(of["identity"])

    by_corpus = []
    for corpus in np.unique(matches["matched"]["corpus"]).tolist():
        seen, found = set(), []
        for match in earliest_of(matches[matches["matched"]["corpus"] == corpus]):
            dropped, matched = place(match["place"]), place(match["matched"])
            if matched not in seen:
                found.append((dropped, matched, corpus))
            seen |= {dropped, matched}
        by_corpus.append(found)
    each = min(max(_MOST_SAMPLES // max(len(by_corpus), 1), 1), _PER_REASON)
    return [sample for found in by_corpus for sample in found[:each]][:_MOST_SAMPLES]


def _locate(job: Job, places: list[_Place]) -> Iterator[tuple[_Place, str]]:
    """A split's places together, since finding a line's number means reading up to it."""
    for (task, split), group in itertools.groupby(places, lambda place: place[:2]):
        plan, own = job.plans[task], list(group)
        found = plan.task.source.locate_all(plan.splits[split].split, [each[2:4] for each in own])
        yield from zip(own, found, strict=True)


def _read_texts(
    job: Job, places: set[_Place], extents: Sequence[UnitExtent]
) -> Iterator[tuple[_Place, str]]:
    for extent in extents:
        wanted = {
            place
            for place in places
            if place[:2] == (extent.task, extent.split)
            and extent.first <= place[2:4] <= extent.last
        }
        if wanted:
            unit = find_unit(job, extent.task, extent.split, extent.order)
            found = run_unit(job, unit, functools.partial(_find, wanted=wanted))
            yield from (each for each in found if isinstance(each, tuple))


def _find(
    runner: UnitRunner, pieces: Sequence[Piece], wanted: set[_Place]
) -> Iterator[tuple[_Place, str]]:
    for batch in runner.examples(pieces, runner.tokenizer.with_types):
        for place in list(wanted):
            *_, file, offset, identity = place
            is_same = (batch.files == file) & (batch.offsets == offset)
            rows = np.flatnonzero(is_same & (batch.identities.astype(np.uint32) == identity))
            if len(rows):
                wanted.remove(place)
                yield place, joined(texts_of(runner.task, batch.take(rows)))[0].as_py()
        if not wanted:
            return


def _shared_passage(first: str, second: str) -> tuple[int, int]:
    """Where in each text to start showing it, so that a long text shows the words in question."""

    def runs(text: str, length: int) -> Iterator[tuple[tuple[str, ...], int]]:
        words = [(word[0].casefold(), word.start()) for word in _WORD.finditer(text)]
        for at in range(len(words) - length + 1):
            start = words[at][1] if len(text) > _CHARACTERS_SHOWN else 0
            yield tuple(word for word, _ in words[at : at + length]), start

    for length in _WORDS_THAT_SHOW_OVERLAP:
        in_second = dict(runs(second, length))
        for run, start in runs(first, length):
            if run in in_second:
                return start, in_second[run]
    return 0, 0
