"""The best pieces of a word under a unigram model.

The library adds up scores in float32 along the whole row, so rounding settles near-ties, and the
same word can get other pieces further on. `safe_range` says how far on it certainly does not.
"""

from typing import NamedTuple

import numpy as np

from seqmill.compiling import Bytes, Float32s, Int32s, int64
from seqmill.vocabularies.wordwise.characters import character_size
from seqmill.vocabularies.wordwise.pieces import Pieces, write_piece
from seqmill.vocabularies.wordwise.trie import NOT_FOUND, ROOT, child, piece_at

RESET_BEYOND = 100_000  # the library takes a running score past this back to 0
_ROUNDING = 1.01 * 2.0**-23  # two roundings in float32, relative to the number, and some slack


class Lattice(NamedTuple):
    """The best path that ends at each byte of one word."""

    score: Float32s
    second_score: Float32s  # of the best path that arrives through another piece
    last_id: Int32s
    last_size: Int32s


def best_path(
    pieces: Pieces, lattice: Lattice, text: Bytes, start: int, size: int, score: np.float32
) -> np.float32:
    """Fills the lattice, given the row's score before the word. Returns the score after it."""
    lattice.score[0] = score
    at = reached = 0
    while at < size:
        score = lattice.score[at]
        if abs(score) > RESET_BEYOND:
            for open_end in range(at, reached + 1):
                lattice.score[open_end] -= score
            score = np.float32(0)
        after_character = at + character_size(text[start + at])
        node, end, is_known = ROOT, at, False
        while end < size:
            node = child(pieces.trie, node, text[start + end])
            if node == NOT_FOUND:
                break
            end += 1
            id_ = piece_at(pieces.trie, node)
            if id_ != NOT_FOUND:
                reached = _offer(lattice, reached, at, end, id_, score + pieces.scores[id_])
                is_known |= end == after_character
        if not is_known:
            score += pieces.scores[pieces.unk_id]
            reached = _offer(lattice, reached, at, after_character, pieces.unk_id, score)
        at = after_character
    return lattice.score[size]


def _offer(lattice: Lattice, reached: int, at: int, end: int, id_: int, score: np.float32) -> int:
    """The earlier of two equal paths stays. Returns the farthest end that any path has reached."""
    while reached < end:
        reached += 1
        lattice.score[reached] = lattice.second_score[reached] = -np.inf
    best = lattice.score[end]
    lattice.second_score[end] = max(lattice.second_score[end], min(best, score))
    if score > best:
        lattice.score[end], lattice.last_id[end], lattice.last_size[end] = score, id_, end - at
    return reached


def safe_range(lattice: Lattice, size: int, largest_score: float) -> int:
    """After `best_path` from 0: a row's score nearer to 0 than this leads to the same path.

    A path has at most `size` pieces. Each addition rounds the best path and its rival, both in the
    run from 0 and in the row. The best path's least lead has to exceed all of that together.
    """
    margin, end = np.inf, size
    while end:
        margin = min(margin, np.float64(lattice.score[end]) - lattice.second_score[end])
        end -= int64(lattice.last_size[end])
    reach = size * largest_score + 1
    return int(max(0.0, min(margin / (size * _ROUNDING) - 2 * reach, RESET_BEYOND - 1.01 * reach)))


def weight_of(pieces: Pieces, ids: Int32s, first: int, stop: int) -> int:
    """The most that these ids can move a row's score before its reset, rounding included."""
    weight = 1.0
    for place in range(first, stop):
        weight += abs(np.float64(pieces.scores[ids[place]])) + RESET_BEYOND * _ROUNDING
    return int(min(weight, RESET_BEYOND))


def write_path(
    pieces: Pieces, lattice: Lattice, text: Bytes, start: int, size: int, ids: Int32s, count: int
) -> int:
    """Adds the best path's ids after the first `count`, and returns the new count."""
    # The path is linked from its end. Each node is turned to hold the size of the piece after it.
    at, following = size, 0
    while at:
        last_size = int64(lattice.last_size[at])
        lattice.last_size[at], following = following, last_size
        at -= last_size
    while following:
        end = at + following
        count = write_piece(pieces, lattice.last_id[end], text, start + at, start + end, ids, count)
        at, following = end, int64(lattice.last_size[end])
    return count
