"""The pieces of a word under a BPE model. They never depend on the rest of the row."""

from typing import NamedTuple

import numpy as np

from seqmill.compiling import Bytes, Float32s, Int32s, int64
from seqmill.vocabularies.wordwise.characters import character_size
from seqmill.vocabularies.wordwise.pieces import Pieces, write_piece
from seqmill.vocabularies.wordwise.trie import NOT_FOUND, ROOT, descend, longest_match, piece_at

# Each merge looks at the whole word. On longer ones the library's priority queue is faster.
LONGEST_MERGED_WORD = 512


class Symbols(NamedTuple):
    """The symbols of one word, each at the place of its first byte."""

    size: Int32s
    node: Int32s  # in the trie of pieces
    is_frozen: Bytes  # a user-defined piece merges with nothing
    merge_score: Float32s  # of merging it with the next symbol; -inf if that makes no piece


def merge(
    pieces: Pieces, symbols: Symbols, text: Bytes, start: int, size: int, ids: Int32s, count: int
) -> int:
    """Adds the word's ids after the first `count`, and returns the new count."""
    at = before = 0
    while at < size:
        match = longest_match(pieces.user_defined, text, start + at, start + size)
        end = at + (match or character_size(text[start + at]))
        symbols.size[at], symbols.is_frozen[at] = end - at, match > 0
        symbols.node[at] = descend(pieces.trie, ROOT, text, start + at, start + end)
        _score_merge(pieces, symbols, text, start, end, before)
        before, at = at, end
    _score_merge(pieces, symbols, text, start, size, before)

    while True:
        best, before_best, best_score = 0, 0, np.float32(-np.inf)
        at = before = 0
        while at < size:
            if symbols.merge_score[at] > best_score:
                best, before_best, best_score = at, before, symbols.merge_score[at]
            before, at = at, at + int64(symbols.size[at])
        if best_score == -np.inf:
            break
        symbols.node[best] = _merged_node(pieces, symbols, text, start, best)
        symbols.size[best] += symbols.size[best + symbols.size[best]]
        _score_merge(pieces, symbols, text, start, size, best)
        _score_merge(pieces, symbols, text, start, size, before_best)

    at = 0
    while at < size:
        id_, end = piece_at(pieces.trie, int64(symbols.node[at])), at + int64(symbols.size[at])
        id_ = pieces.unk_id if id_ == NOT_FOUND else id_
        count = write_piece(pieces, id_, text, start + at, start + end, ids, count)
        at = end
    return count


def _score_merge(
    pieces: Pieces, symbols: Symbols, text: Bytes, start: int, size: int, at: int
) -> None:
    symbols.merge_score[at] = -np.inf
    following = at + symbols.size[at]
    if following < size and not symbols.is_frozen[at] and not symbols.is_frozen[following]:
        id_ = piece_at(pieces.trie, _merged_node(pieces, symbols, text, start, at))
        if id_ != NOT_FOUND and pieces.can_merge[id_]:
            symbols.merge_score[at] = pieces.scores[id_]


def _merged_node(pieces: Pieces, symbols: Symbols, text: Bytes, start: int, at: int) -> int:
    following = at + int64(symbols.size[at])
    stop = following + int64(symbols.size[following])
    return descend(pieces.trie, int64(symbols.node[at]), text, start + following, start + stop)
