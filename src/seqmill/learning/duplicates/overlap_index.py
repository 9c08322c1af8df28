"""An index of the runs of words in evaluation examples, and the search for them in other texts."""

import dataclasses
import functools
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from seqmill.hashing import Hashes
from seqmill.learning.duplicates.boilerplate import mark_boilerplate
from seqmill.learning.duplicates.spans import Spans, rows_of
from seqmill.learning.duplicates.words import WORD_SIZE, sizes_of
from seqmill.ragged import Ragged

# An example with fewer words than this is too likely to occur by chance.
FEWEST_WORDS = 5
# The same for a part other than the example's longest, such as the answer to a question.
FEWEST_WORDS_OF_A_LESSER_PART = 8

_FILTER_SLOTS_PER_HASH = 8
_MOST_FILTER_BITS = 28


class EvaluationSplit(NamedTuple):
    columns: Sequence[Ragged]  # the words of each, with one row an example
    literals: Ragged  # the words of the fixed texts in its task's templates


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
    def of(cls, splits: Sequence[EvaluationSplit], places: np.ndarray, words: int) -> Self:
        found, before = [_Phrases(*np.zeros((2, 0), np.uint64), *np.zeros((2, 0), int))], 0
        for split in splits:
            found += (p._replace(examples=p.examples + before) for p in _phrases(split, words))
            before += len(split.columns[0])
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
        spans = Spans(texts.values)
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


def _phrases(split: EvaluationSplit, run: int) -> Iterator[_Phrases]:
    """The phrases of one split. An example's content is its words without the boilerplate."""
    columns, count, opening = split.columns, len(split.columns[0]), min(FEWEST_WORDS, run)
    fewest, run_size = opening * WORD_SIZE, run * WORD_SIZE
    # From here on the words are those of one example after another, each with all its columns.
    owners = np.concatenate([rows_of(each) for each in columns])
    order = np.argsort(owners, kind="stable")
    words, owners = np.concatenate([each.values for each in columns])[order], owners[order]
    is_content = ~mark_boilerplate(*split)[order]
    content = Ragged.from_lengths(
        words[is_content], np.bincount(owners[is_content], minlength=count)
    )
    spans, rows = Spans(content.values), rows_of(content)
    size_before = np.append(0, np.cumsum(sizes_of(content.values)))

    def phrases(
        of: Spans, starts: np.ndarray, lengths: np.ndarray, examples: np.ndarray
    ) -> _Phrases:
        return _Phrases(of.at(starts, lengths), of.at(starts, opening), lengths, examples)

    stops = size_before.searchsorted(size_before[:-1] + run_size)
    starts = np.flatnonzero(stops <= content.offsets[rows + 1])
    yield phrases(spans, starts, stops[starts] - starts, rows[starts])
    example_sizes = np.diff(size_before[content.offsets])
    short = np.flatnonzero((example_sizes >= fewest) & (example_sizes < run_size))
    yield phrases(spans, content.offsets[short], content.lengths[short], short)

    # A part of an example ends with its column, or where boilerplate stood.
    positions = order[is_content]
    is_start = (np.diff(positions, prepend=-2) != 1) | (np.diff(rows, prepend=-1) != 0)
    is_start |= np.isin(positions, np.cumsum([len(each.values) for each in columns]))
    starts = np.flatnonzero(is_start)
    lengths, longest = np.diff(starts, append=len(rows)), np.zeros(count, int)
    sizes = size_before[starts + lengths] - size_before[starts]
    np.maximum.at(longest, rows[starts], sizes)
    is_main = (sizes == longest[rows[starts]]) & (sizes >= fewest)
    counted = (is_main | (sizes >= FEWEST_WORDS_OF_A_LESSER_PART * WORD_SIZE)) & (sizes < run_size)
    yield phrases(spans, starts[counted], lengths[counted], rows[starts[counted]])

    # An example whose parts are all too short is also found as it stands, with the boilerplate.
    whole = Ragged.from_lengths(words, np.bincount(owners, minlength=count))
    split_up = np.flatnonzero((example_sizes >= fewest) & (longest < fewest))
    yield phrases(Spans(words), whole.offsets[split_up], whole.lengths[split_up], split_up)
