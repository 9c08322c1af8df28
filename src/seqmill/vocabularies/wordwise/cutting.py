"""Cuts normalized text into words.

A *word* here is the text between two cuts, and text is cut between any two characters that are
neighbours in no piece. No piece can cross such a cut, so each word can be encoded alone.
"""

from seqmill.compiling import Bytes, Int64s, int64, kernel
from seqmill.vocabularies.wordwise.characters import character_size, packed

PAIR_HASHES = 1 << 20  # a collision only costs a cut, so it cannot change an id
WORDS_AT_ONCE = 128


@kernel
def mark_neighbours(text: Bytes, offsets: Int64s, pieces: int, are_neighbours: Bytes) -> int:
    """Sets the hash of each two characters that follow each other in a piece."""
    for piece in range(pieces):
        at, before = offsets[piece], 0
        while at < offsets[piece + 1]:
            size = character_size(text[at])
            character = packed(text, at, size)
            if at > offsets[piece]:
                are_neighbours[pair_hash(before, character)] = True
            at, before = at + size, character
    return pieces


def pair_hash(first: int, second: int) -> int:
    return (first * 0x9E3779B1 >> 12 ^ second ^ second >> 20) & PAIR_HASHES - 1


def cut_words(are_neighbours: Bytes, text: Bytes, at: int, stop: int, edges: Int64s) -> int:
    """Finds up to WORDS_AT_ONCE words. Word i is from `edges[i]` to `edges[i + 1]`."""
    edges[0], words = at, 0
    size = character_size(text[at])
    before = packed(text, at, size)
    at += size
    while at < stop:
        character, size = int64(text[at]), 1
        if character >= 0x80:
            size = character_size(character)
            character = packed(text, at, size)
        edges[words + 1] = at  # stays only if there is a cut, which saves a branch
        words += 1 - int64(are_neighbours[pair_hash(before, character)])
        if words == WORDS_AT_ONCE:
            return words
        at, before = at + size, character
    edges[words + 1] = stop
    return words + 1
