"""Tells the words that a template put into evaluation examples from the examples' own."""

import functools
from collections.abc import Sequence

import numpy as np

from seqmill.hashing import Hashes, mix
from seqmill.learning.duplicates.spans import Spans, rows_of, starts_of_spans, whole_hashes
from seqmill.learning.duplicates.words import WORD_SIZE, sizes_of
from seqmill.ragged import Ragged

_WORDS_IN_ALL = 5  # in a row, that are boilerplate if all examples have them

# A split may mix templates. Ordinary phrases recur too, so more words in a row must be common.
_WORDS_IN_MANY = 8
_MANY_EXAMPLES = 10
_LEAST_SHARE = 1 / 20
# A longer stretch is taken for a passage with several questions, unless many examples all have it.
_MOST_WORDS_OF_AN_INSTRUCTION = 64


def mark_boilerplate(columns: Sequence[Ragged], literals: Ragged) -> np.ndarray:
    """A flag for each word of a split, one column after another.

    `literals` are the fixed texts of the task's `template` steps.
    """
    examples = functools.reduce(mix, map(whole_hashes, columns))
    return np.concatenate([_in_column(each, examples, literals) for each in columns])


def _in_column(column: Ragged, examples: Hashes, literals: Ragged) -> np.ndarray:
    filled = np.flatnonzero(column.lengths)
    distinct = filled[np.unique(examples[filled], return_index=True)[1]]
    if len(distinct) >= _MANY_EXAMPLES:
        many = max(_MANY_EXAMPLES, len(distinct) * _LEAST_SHARE)
        in_many = _without_passages(column, _in_common(column, distinct, _WORDS_IN_MANY, many))
        return _in_all(column, filled, distinct) | in_many
    is_marked = _written_by_templates(column, literals)
    if len(distinct) > 1:
        is_marked |= _without_passages(column, _in_all(column, filled, distinct))
    return is_marked


def _in_all(column: Ragged, filled: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """The words that all examples begin with, end with, or have as a run anywhere."""
    is_marked = _in_common(column, distinct, _WORDS_IN_ALL, len(distinct))
    for edge, direction in ((column.offsets[filled], 1), (column.offsets[filled + 1] - 1, -1)):
        for distance in range(column.lengths[filled].min()):
            at = edge + direction * distance
            if (column.values[at] != column.values[at[0]]).any():
                break
            is_marked[at] = True
    return is_marked


def _in_common(column: Ragged, distinct: np.ndarray, length: int, fewest: float) -> np.ndarray:
    """The words of each span of this length that at least `fewest` of the distinct rows have."""
    starts, is_marked = starts_of_spans(column, length), np.zeros(len(column.values), bool)
    hashes = Spans(column.values).at(starts, length)
    # Counting occurrences is quick, and leaves few spans whose rows have to be counted.
    kinds, occurrences = np.unique(hashes, return_counts=True)
    if len(candidates := kinds[occurrences >= fewest]):
        which = candidates.searchsorted(hashes).clip(max=len(candidates) - 1)
        found = candidates[which] == hashes
        starts, which = starts[found], which[found]
        rows = rows_of(column)[starts]
        pairs = np.unique((which * len(column) + rows)[np.isin(rows, distinct)])
        holders = np.bincount(pairs // len(column), minlength=len(candidates))
        for word in range(length):
            is_marked[starts[holders[which] >= fewest] + word] = True
    return is_marked


def _without_passages(column: Ragged, is_marked: np.ndarray) -> np.ndarray:
    marked = np.flatnonzero(is_marked)
    # Adding the row makes a gap between the last word of one example and the first of the next.
    stretches = np.cumsum(np.diff(marked + rows_of(column)[marked], prepend=-1) > 1)
    sizes = np.bincount(stretches, sizes_of(column.values[marked]))
    is_marked[marked[sizes[stretches] > _MOST_WORDS_OF_AN_INSTRUCTION * WORD_SIZE]] = False
    return is_marked


def _written_by_templates(column: Ragged, literals: Ragged) -> np.ndarray:
    """The first occurrence of each literal in each example, for splits too small to compare."""
    is_marked, spans = np.zeros(len(column.values), bool), Spans(column.values)
    for literal, length in zip(whole_hashes(literals), literals.lengths.tolist(), strict=True):
        starts = starts_of_spans(column, length)
        starts = starts[spans.at(starts, length) == literal]
        firsts = starts[np.unique(rows_of(column)[starts], return_index=True)[1]]
        is_marked[firsts[:, None] + np.arange(length)] = True
    return is_marked
