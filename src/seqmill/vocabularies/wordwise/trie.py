"""Finds the pieces that a text starts with.

The trie is a hash table of edges. A node is the slot of the edge that leads to it, and that slot
holds the parent node, the edge's byte, and the id of the piece that ends there.
"""

from typing import NamedTuple

import numpy as np

from seqmill.compiling import Bytes, Int64s, int64, kernel
from seqmill.ragged import Ragged

ROOT = 1 << 31  # no slot has this number
NOT_FOUND = -1

_EDGE_BITS = 40
_EDGE = (1 << _EDGE_BITS) - 1
MOST_PIECES = (1 << 63 - _EDGE_BITS) - 2


class Trie(NamedTuple):
    slots: Int64s
    mask: int


def build_trie(pieces: Ragged, ids: np.ndarray) -> Trie:
    """A trie of the rows with these numbers."""
    size = 1 << int(pieces.lengths[ids].sum() * 1.25).bit_length()
    trie = Trie(np.zeros(size, np.int64), size - 1)
    insert_pieces(trie, pieces.values, pieces.offsets, ids, len(ids))
    return trie


@kernel
def insert_pieces(trie: Trie, text: Bytes, offsets: Int64s, ids: Int64s, count: int) -> int:
    for number in range(count):
        node, id_ = ROOT, ids[number]
        for at in range(offsets[id_], offsets[id_ + 1]):
            edge = _edge(node, text[at])
            node = _slot_of(trie, edge)
            trie.slots[node] |= edge
        trie.slots[node] |= id_ + 1 << _EDGE_BITS
    return count


def child(trie: Trie, node: int, byte: int) -> int:
    slot = _slot_of(trie, _edge(node, byte))
    return slot if trie.slots[slot] else NOT_FOUND


def descend(trie: Trie, node: int, text: Bytes, start: int, stop: int) -> int:
    while start < stop and node != NOT_FOUND:
        node = child(trie, node, text[start])
        start += 1
    return node


def piece_at(trie: Trie, node: int) -> int:
    return NOT_FOUND if node == NOT_FOUND else (trie.slots[node] >> _EDGE_BITS) - 1


def longest_match(trie: Trie, text: Bytes, start: int, stop: int) -> int:
    """The size of the longest piece at `start`, or 0. The library looks at the 64 shortest."""
    node, size, matches = ROOT, 0, 0
    for at in range(start, stop):
        node = child(trie, node, text[at])
        if node == NOT_FOUND or matches == 64:
            break
        if piece_at(trie, node) != NOT_FOUND:
            size, matches = at + 1 - start, matches + 1
    return size


def _edge(node: int, byte: int) -> int:
    return node + 1 << 8 | int64(byte)  # never 0, which marks an empty slot


def _slot_of(trie: Trie, edge: int) -> int:
    slot = edge * 0x2545F4914F6CDD1D >> 32 & trie.mask
    while trie.slots[slot] and trie.slots[slot] & _EDGE != edge:
        slot = slot + 1 & trie.mask
    return slot
