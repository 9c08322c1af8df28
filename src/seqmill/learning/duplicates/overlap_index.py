"""An index of the runs of words in evaluation examples, and the search for them in other texts."""

import dataclasses
import functools
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from seqmill.hashing import Hashes, mix
from seqmill.ragged import Ragged

# An example with fewer words than this is too likely to occur by chance.
FEWEST_WORDS = 5
# The same for a part other than the example's longest, such as the answer to a question.
FEWEST_WORDS_OF_A_LESSER_PART = 8

_BASE = 0x9E3779B97F4A7C15
_FILTER_SLOTS_PER_HASH = 8
_MOST_FILTER_BITS = 28


class _Spans:
    """Hashes any span of some words at once, from running sums of a polynomial modulo 2^64."""

    def __init__(self, words: Hashes) -> None:
        def powers(base: int) -> Hashes:
            return np.full(len(words), base, np.uint64).cumprod(dtype=np.uint64)

        self._sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(words * powers(_BASE))])
        self._inverses = powers(pow(_BASE, -1, 1 << 64))

    def at(self, starts: np.ndarray, lengths: np.ndarray | int) -> Hashes:
        return (self._sums[starts + lengths] - self._sums[starts]) * self._inverses[starts]

    def all_of(self, length: int) -> Hashes:
        """Of every span with this many words, also those that reach into the next text."""
        return (self._sums[length:] - self._sums[:-length]) * self._inverses[: 1 - length]


class _Phrases(NamedTuple):
    """Runs of words that must not occur in training data."""

    hashes: Hashes
    openings: Hashes  # the hash of each one's first few words
    lengths: np.ndarray
    examples: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class OverlapIndex:
    hashes: Hashes  # of the phrases, sorted
    examples: np.ndarray  # for each phrase, a position in `places`
    places: np.ndarray
    lengths: np.ndarray  # the distinct numbers of words that phrases have
    opening_words: np.ndarray  # one number, which no phrase is shorter than
    # A slot is set for each phrase and for its opening. Most spans of a text end at an empty one.
    filter: np.ndarray

    @classmethod
    def of(cls, splits: Sequence[Sequence[Ragged]], places: np.ndarray, words: int) -> Self:
        """Each split is given as the words of each of its columns, with one row an example."""
        found, before = [_Phrases(*np.zeros((2, 0), np.uint64), *np.zeros((2, 0), int))], 0
        for columns in splits:
            found += (p._replace(examples=p.examples + before) for p in _phrases(columns, words))
            before += len(columns[0])
        hashes, openings, lengths, examples = map(np.concatenate, zip(*found, strict=True))
        slots = 2 * len(hashes) * _FILTER_SLOTS_PER_HASH
        filter_ = np.zeros(1 << min(slots.bit_length() + 1, _MOST_FILTER_BITS), bool)
        for each in (hashes, openings):
            filter_[_slots(each, filter_)] = True
        order, opening_words = np.argsort(hashes, kind="stable"), np.array(min(FEWEST_WORDS, words))
        return cls(
            hashes[order], examples[order], places, np.unique(lengths), opening_words, filter_
        )

    def find(self, texts: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """For each phrase in the texts, the text's row and the phrase's position in `hashes`."""
        spans = _Spans(texts.values)
        starts = np.flatnonzero(self._may_hold(spans.all_of(int(self.opening_words))))
        rows = texts.offsets.searchsorted(starts, "right") - 1
        room = texts.offsets[rows + 1] - starts
        found_rows, positions = [rows[:0]], [rows[:0]]
        for length in self.lengths.tolist():
            fitting = np.flatnonzero(room >= length)
            hashes = spans.at(starts[fitting], length)
            likely = np.flatnonzero(self._may_hold(hashes))
            at = self.hashes.searchsorted(hashes[likely]).clip(max=len(self.hashes) - 1)
            is_found = self.hashes[at] == hashes[likely]
            found_rows.append(rows[fitting[likely[is_found]]])
            positions.append(at[is_found])
        return np.concatenate(found_rows), np.concatenate(positions)

    def examples_with(self, positions: np.ndarray) -> np.ndarray:
        """All the examples that have one of these phrases."""
        is_found = np.zeros(len(self.hashes), bool)
        is_found[positions] = True
        return np.unique(self.examples[is_found[self._first_of_equal_hashes]])

    def encode(self) -> bytes:
        np.savez(content := io.BytesIO(), **vars(self))
        return content.getvalue()

    @classmethod
    def decode(cls, content: bytes) -> Self:
        return cls(**np.load(io.BytesIO(content)))

    @functools.cached_property
    def _first_of_equal_hashes(self) -> np.ndarray:
        return self.hashes.searchsorted(self.hashes)

    def _may_hold(self, hashes: Hashes) -> np.ndarray:
        return self.filter.take(_slots(hashes, self.filter))


def _slots(hashes: Hashes, filter_: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(65 - len(filter_).bit_length())).view(np.int64)


def _phrases(columns: Sequence[Ragged], run: int) -> Iterator[_Phrases]:
    """The phrases of one split. An example's content is its words without the boilerplate."""
    count, fewest = len(columns[0]), min(FEWEST_WORDS, run)
    identities = functools.reduce(lambda hashes, each: mix(hashes, _whole(each)), columns, _NOTHING)
    # From here on the words are those of one example after another, each with all its columns.
    owners = np.concatenate([_rows_of(each) for each in columns])
    order = np.argsort(owners, kind="stable")
    words, owners = np.concatenate([each.values for each in columns])[order], owners[order]
    is_content = ~np.concatenate([_boilerplate(each, identities) for each in columns])[order]
    content = Ragged.from_lengths(
        words[is_content], np.bincount(owners[is_content], minlength=count)
    )
    spans, rows = _Spans(content.values), _rows_of(content)

    def phrases(
        of: _Spans, starts: np.ndarray, lengths: np.ndarray, examples: np.ndarray
    ) -> _Phrases:
        return _Phrases(of.at(starts, lengths), of.at(starts, fewest), lengths, examples)

    starts = _starts_of_spans(content, run)
    yield phrases(spans, starts, np.full(len(starts), run), rows[starts])
    short = np.flatnonzero((content.lengths >= fewest) & (content.lengths < run))
    yield phrases(spans, content.offsets[short], content.lengths[short], short)

    # A part of an example ends with its column, or where boilerplate stood.
    positions = order[is_content]
    is_start = (np.diff(positions, prepend=-2) != 1) | (np.diff(rows, prepend=-1) != 0)
    is_start |= np.isin(positions, np.cumsum([len(each.values) for each in columns]))
    starts = np.flatnonzero(is_start)
    lengths, longest = np.diff(starts, append=len(rows)), np.zeros(count, int)
    np.maximum.at(longest, rows[starts], lengths)
    is_main = (lengths == longest[rows[starts]]) & (lengths >= fewest)
    counted = (is_main | (lengths >= FEWEST_WORDS_OF_A_LESSER_PART)) & (lengths < run)
    yield phrases(spans, starts[counted], lengths[counted], rows[starts[counted]])

    # An example whose parts are all too short is also found as it stands, with the boilerplate.
    whole = Ragged.from_lengths(words, np.bincount(owners, minlength=count))
    split_up = np.flatnonzero((content.lengths >= fewest) & (longest < fewest))
    yield phrases(_Spans(words), whole.offsets[split_up], whole.lengths[split_up], split_up)


_NOTHING = np.zeros(1, np.uint64)


def _boilerplate(column: Ragged, identities: Hashes) -> np.ndarray:
    """Marks the words that all examples begin with, end with, or have as a run anywhere."""
    is_marked, filled = np.zeros(len(column.values), bool), np.flatnonzero(column.lengths)
    if len(np.unique(identities[filled])) < 2:  # one example cannot tell what a template wrote
        return is_marked
    for edge, direction in ((column.offsets[filled], 1), (column.offsets[filled + 1] - 1, -1)):
        for distance in range(column.lengths[filled].min()):
            at = edge + direction * distance
            if (column.values[at] != column.values[at[0]]).any():
                break
            is_marked[at] = True
    starts = _starts_of_spans(column, FEWEST_WORDS)
    hashes, rows = _Spans(column.values).at(starts, FEWEST_WORDS), _rows_of(column)[starts]
    # What is in all examples is in the shortest one, which leaves few spans to count.
    shortest = filled[column.lengths[filled].argmin()]
    if len(candidates := np.unique(hashes[rows == shortest])):
        which = candidates.searchsorted(hashes).clip(max=len(candidates) - 1)
        found = np.flatnonzero(candidates[which] == hashes)
        holders = np.unique(which[found] * len(column) + rows[found]) // len(column)
        is_everywhere = np.bincount(holders) == len(filled)
        is_marked[starts[found[is_everywhere[which[found]]], None] + np.arange(FEWEST_WORDS)] = True
    return is_marked


def _rows_of(texts: Ragged) -> np.ndarray:
    return np.repeat(np.arange(len(texts)), texts.lengths)


def _starts_of_spans(texts: Ragged, length: int) -> np.ndarray:
    """Where a span of this many words can start without reaching into the next text."""
    ends = np.repeat(texts.offsets[1:], texts.lengths)
    return np.flatnonzero(ends - np.arange(len(ends)) >= length)


def _whole(texts: Ragged) -> Hashes:
    # One more word, so that an empty text at the end has a place to start.
    return _Spans(np.append(texts.values, _NOTHING)).at(texts.offsets[:-1], texts.lengths)
