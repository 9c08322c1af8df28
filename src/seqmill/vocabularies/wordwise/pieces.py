"""A model's pieces, in the arrays that the kernels read."""

from typing import NamedTuple

from seqmill.compiling import Bytes, Float32s, Int32s
from seqmill.vocabularies.wordwise.characters import SPACE, SPACE_MARK
from seqmill.vocabularies.wordwise.trie import Trie


class Pieces(NamedTuple):
    trie: Trie
    user_defined: Trie
    scores: Float32s  # by id; in a unigram model, what the id adds to a row's running score
    largest_score: float  # in magnitude
    can_merge: Bytes  # by id; false for control pieces and their like
    byte_ids: Int32s
    unk_id: int
    has_byte_fallback: bool
    has_space_mark: bool
    is_unigram: bool


def write_piece(
    pieces: Pieces, id_: int, text: Bytes, start: int, stop: int, ids: Int32s, count: int
) -> int:
    """Adds the ids for this stretch of text after the first `count`, and returns the new count."""
    if id_ != pieces.unk_id or not pieces.has_byte_fallback:
        ids[count] = id_
        return count + 1
    for at in range(start, stop):
        if text[at] == SPACE and pieces.has_space_mark:
            for place in range(3):
                ids[count + place] = pieces.byte_ids[SPACE_MARK >> 16 - 8 * place & 0xFF]
            count += 3
        else:
            ids[count] = pieces.byte_ids[text[at]]
            count += 1
    return count
