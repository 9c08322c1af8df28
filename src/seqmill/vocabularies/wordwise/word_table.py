"""Remembers the ids of words, in a fixed amount of memory. When it is full it starts afresh.

An entry is a header, then the word in chunks of eight bytes, then its ids. Branches that the
processor cannot predict cost more than anything else here, so the usual word takes none: two
chunks are always compared and four ids always copied, whatever its size.
"""

from typing import NamedTuple

import numpy as np

from seqmill.compiling import Bytes, Int32s, Int64s, int64

MEMORY_BYTES = 64 << 20
LONGEST_WORD = 64
SLACK = 16  # how many elements past the end of a text or of its ids may be touched

_LARGEST_ENTRY = 1 + LONGEST_WORD // 8 + 2 * LONGEST_WORD
_END, _WORDS = 1, 2  # places in `entries` that hold where they end, and how many there are
_FIRST_ENTRY = 3  # what an empty slot points to has the size 0, and so matches no word
_MULTIPLIER = 0x2545F4914F6CDD1D


class WordTable(NamedTuple):
    slots: Int32s  # where each word's entry starts, or 0
    mask: int
    entries: Int64s
    ids: Int32s  # the same memory
    room: int


def new_table() -> WordTable:
    slots = 1 << (MEMORY_BYTES // 32).bit_length() - 1
    entries = np.zeros((MEMORY_BYTES - 4 * slots) // 8, np.int64)
    entries[_END] = _FIRST_ENTRY
    ids = entries.view(np.int32)
    return WordTable(np.zeros(slots, np.int32), slots - 1, entries, ids, len(entries))


def home_slot(table: WordTable, text: Bytes, start: int, size: int) -> int:
    """The first slot to try for a word."""
    hash_ = _mixed(_mixed(int64(size), _chunk(text, start, size, 0)), _chunk(text, start, size, 8))
    for at in range(16, min(size, LONGEST_WORD), 8):
        hash_ = _mixed(hash_, _chunk(text, start, size, at))
    return hash_ >> 38 & table.mask


def find(table: WordTable, slot: int, text: Bytes, start: int, size: int) -> int:
    """The word's entry, or 0, searching from its home slot."""
    entries = table.entries
    while True:
        entry = int64(table.slots[slot])
        difference = (entries[entry] & 0xFF ^ size) | (
            entries[entry + 1] ^ _chunk(text, start, size, 0)
        )
        difference |= entries[entry + 2] ^ _chunk(text, start, size, 8)
        at = 16
        while at < size and not difference:
            difference = entries[entry + 1 + (at >> 3)] ^ _chunk(text, start, size, at)
            at += 8
        if not difference or not entry:
            return entry
        slot = slot + 1 & table.mask


def remember(
    table: WordTable,
    slot: int,
    text: Bytes,
    start: int,
    size: int,
    ids: Int32s,
    first: int,
    stop: int,
    weight: int,
    safe_range: int,
) -> int:
    """Keeps `ids[first:stop]` for a new word with this home slot. Returns its entry."""
    entries = table.entries
    if entries[_END] + _LARGEST_ENTRY > table.room or 2 * entries[_WORDS] > table.mask:
        for each in range(table.mask + 1):
            table.slots[each] = 0
        entries[_END], entries[_WORDS] = _FIRST_ENTRY, 0
    while table.slots[slot]:
        slot = slot + 1 & table.mask
    table.slots[slot] = entry = entries[_END]
    entries[entry] = safe_range << 40 | weight << 16 | stop - first << 8 | size
    chunks = _chunks(size)
    for chunk in range(chunks):
        entries[entry + 1 + chunk] = _chunk(text, start, size, 8 * chunk)
    for place in range(stop - first):
        table.ids[2 * (entry + 1 + chunks) + place] = ids[first + place]
    entries[_END] += 1 + chunks + (stop - first + 1 >> 1)
    entries[_WORDS] += 1
    return entry


def weight_and_safe_range(table: WordTable, entry: int) -> tuple[int, int]:
    return table.entries[entry] >> 16 & 0xFFFFFF, table.entries[entry] >> 40


def recall(table: WordTable, entry: int, ids: Int32s, count: int) -> int:
    """Adds the word's ids after the first `count`, and returns the new count."""
    header = table.entries[entry]
    first, length = 2 * (entry + 1 + _chunks(header & 0xFF)), header >> 8 & 0xFF
    done = 0
    while True:
        for place in range(4):
            ids[count + done + place] = table.ids[first + done + place]
        done += 4
        if done >= length:
            return count + length


def _chunks(size: int) -> int:
    return max(2, size + 7 >> 3)


def _chunk(text: Bytes, start: int, size: int, at: int) -> int:
    """The word's bytes from `at` to `at + 8` as one number, which compiles to one load."""
    value = int64(0)
    for place in range(8):
        value |= int64(text[start + at + place]) << 8 * place
    unused_bits = 8 * (8 - max(0, min(size - at, 8)))
    return value << (unused_bits >> 1) << (unused_bits >> 1)  # a shift by 64 is undefined


def _mixed(hash_: int, chunk: int) -> int:
    hash_ ^= chunk
    return (hash_ ^ hash_ >> 32) * _MULTIPLIER
