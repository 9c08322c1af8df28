"""Strings the ids of each row together from those of its words."""

from typing import NamedTuple

import numpy as np

from seqmill.compiling import Bytes, Int32s, Int64s, kernel
from seqmill.vocabularies.wordwise.bpe import LONGEST_MERGED_WORD, Symbols, merge
from seqmill.vocabularies.wordwise.cutting import cut_words
from seqmill.vocabularies.wordwise.pieces import Pieces
from seqmill.vocabularies.wordwise.unigram import (
    RESET_BEYOND,
    Lattice,
    best_path,
    safe_range,
    weight_of,
    write_path,
)
from seqmill.vocabularies.wordwise.word_table import (
    LONGEST_WORD,
    WordTable,
    find,
    home_slot,
    recall,
    remember,
    weight_and_safe_range,
)

_REFUSED = -1


class Workspace(NamedTuple):
    table: WordTable
    lattice: Lattice
    symbols: Symbols
    edges: Int64s
    slots: Int64s
    fetched: Int64s  # filling it brings entries into the processor's cache


@kernel
def encode_rows(
    pieces: Pieces,
    are_neighbours: Bytes,
    work: Workspace,
    text: Bytes,
    offsets: Int64s,
    rows: int,
    ids: Int32s,
    id_offsets: Int64s,
    is_refused: Bytes,
) -> int:
    """Returns the number of ids. A row with a word too long to merge is refused, and empty."""
    count = 0
    for row in range(rows):
        start, stop = offsets[row], offsets[row + 1]
        end = _encode_row(pieces, are_neighbours, work, text, start, stop, ids, count)
        is_refused[row] |= end == _REFUSED
        if end != _REFUSED:
            count = _fuse_unknowns(pieces.unk_id, ids, count, end)
        id_offsets[row + 1] = count
    return count


def _encode_row(
    pieces: Pieces,
    are_neighbours: Bytes,
    work: Workspace,
    text: Bytes,
    at: int,
    stop: int,
    ids: Int32s,
    count: int,
) -> int:
    table, edges = work.table, work.edges
    # The row's score is needed for few words. So it is known only up to the id `scored`, and
    # `bound` is the most that its magnitude can have become since.
    score, scored, bound = np.float32(0), count, 0
    while at < stop:
        words = cut_words(are_neighbours, text, at, stop, edges)
        at = edges[words]
        for word in range(words):
            work.slots[word] = home_slot(table, text, edges[word], edges[word + 1] - edges[word])
        # In such short loops, the processor waits for the memory of many words at once.
        for word in range(words):
            work.fetched[word] = table.slots[work.slots[word]]
        for word in range(words):
            work.fetched[word] = table.entries[work.fetched[word] + 1]
        for word in range(words):
            start, size, slot = edges[word], edges[word + 1] - edges[word], work.slots[word]
            if size <= LONGEST_WORD:
                entry = find(table, slot, text, start, size)
                if not entry:
                    entry = _learn(pieces, work, slot, text, start, size, ids, count)
                weight, safe = weight_and_safe_range(table, entry)
                if bound < safe:
                    count, bound = recall(table, entry, ids, count), bound + weight
                    continue
            if pieces.is_unigram:
                for place in range(scored, count):
                    score += pieces.scores[ids[place]]
                score = best_path(pieces, work.lattice, text, start, size, score)
                count = write_path(pieces, work.lattice, text, start, size, ids, count)
                scored, bound = count, int(min(float(abs(score)), RESET_BEYOND)) + 1
            elif size <= LONGEST_MERGED_WORD:
                count = merge(pieces, work.symbols, text, start, size, ids, count)
            else:
                return _REFUSED
    return count


def _learn(
    pieces: Pieces,
    work: Workspace,
    slot: int,
    text: Bytes,
    start: int,
    size: int,
    ids: Int32s,
    count: int,
) -> int:
    """Enters a new word in the table. The ids after the first `count` serve as scratch space."""
    if pieces.is_unigram:
        best_path(pieces, work.lattice, text, start, size, np.float32(0))
        safe = safe_range(work.lattice, size, pieces.largest_score)
        end = write_path(pieces, work.lattice, text, start, size, ids, count)
        weight = weight_of(pieces, ids, count, end)
    else:
        weight, safe, end = 0, 1, merge(pieces, work.symbols, text, start, size, ids, count)
    return remember(work.table, slot, text, start, size, ids, count, end, weight, safe)


def _fuse_unknowns(unk_id: int, ids: Int32s, first: int, stop: int) -> int:
    """A run of unknown characters gets one id. Returns where the row's ids now stop."""
    count, follows_unknown = first, False
    for at in range(first, stop):
        ids[count] = id_ = ids[at]
        is_unknown = id_ == unk_id
        count += not (is_unknown & follows_unknown)
        follows_unknown = is_unknown
    return count
