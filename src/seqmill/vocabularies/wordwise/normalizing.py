"""A model's normalizer: its replacement rules, and its options for spaces."""

from typing import Any, NamedTuple

import numpy as np

from seqmill.compiling import Bytes, Int64s, UInt32s, int64, kernel
from seqmill.vocabularies.wordwise.characters import (
    SPACE,
    SPACE_MARK,
    character_size,
    is_valid,
)
from seqmill.vocabularies.wordwise.trie import Trie, longest_match

OUT_OF_ROOM = -1

_NOT_UTF8 = -2
_KEEP = 1 << 8  # makes a byte unequal to any other
_MOST_RULES_TRIED = 32
# A unit of the rules' trie, which is a double array in the format of the darts-clone library.
_LABEL, _HAS_LEAF, _VALUE = 1 << 31 | 0xFF, 1 << 8, (1 << 31) - 1


class Normalizer(NamedTuple):
    rules: UInt32s
    replacements: Bytes  # each ends with a zero
    protected: Trie  # the user-defined pieces, to which no rule applies
    starts_protected: Bytes  # for each byte, whether one of them starts with it
    shortcuts: Bytes  # what each byte becomes when ASCII follows it; 0 if that is not so simple
    adds_space_before: bool
    adds_space_after: bool
    drops_extra_spaces: bool
    has_space_mark: bool


def normalizer_of(proto: Any, protected: Trie, first_bytes: np.ndarray) -> Normalizer:
    spec, is_suffix = proto.normalizer_spec, proto.trainer_spec.treat_whitespace_as_suffix
    rules, replacements = np.full(256, 0xFF, np.uint32), b"\0"  # a trie without a rule
    if blob := spec.precompiled_charsmap:
        size = int.from_bytes(blob[:4], "little")
        rules, replacements = np.frombuffer(blob[4 : 4 + size], np.uint32), blob[4 + size :]
    starts_protected = np.isin(np.arange(256), first_bytes).view(np.uint8)
    shortcuts = np.zeros(256, np.uint8)
    shortcuts[:128] = [_shortcut(rules, replacements, byte) for byte in range(128)]
    return Normalizer(
        *(rules, np.frombuffer(replacements, np.uint8), protected, starts_protected),
        shortcuts * (1 - starts_protected),
        adds_space_before=spec.add_dummy_prefix and not is_suffix,
        adds_space_after=spec.add_dummy_prefix and is_suffix,
        drops_extra_spaces=spec.remove_extra_whitespaces,
        has_space_mark=spec.escape_whitespaces,
    )


def _shortcut(rules: np.ndarray, replacements: bytes, byte: int) -> int:
    unit = int(rules[node := _offset(int(rules[0])) ^ byte])
    if unit & _LABEL != byte:
        return byte
    node ^= _offset(unit)
    followers = np.arange(128)
    if (rules[node ^ followers] & _LABEL == followers).any():
        return 0
    if not unit & _HAS_LEAF:
        return byte
    start = int(rules[node]) & _VALUE
    return replacements[start] if replacements.find(0, start) == start + 1 else 0


@kernel
def normalize_rows(
    normalizer: Normalizer,
    text: Bytes,
    offsets: Int64s,
    rows: int,
    out: Bytes,
    room: int,
    out_offsets: Int64s,
    is_refused: Bytes,
) -> int:
    """Returns the size written, or OUT_OF_ROOM. A row that is not UTF-8 is refused, and empty."""
    size = 0
    for row in range(rows):
        end = _normalize(normalizer, text, offsets[row], offsets[row + 1], out, size, room)
        if end == OUT_OF_ROOM:
            return OUT_OF_ROOM
        is_refused[row] = end == _NOT_UTF8
        out_offsets[row + 1] = size = max(size, end)
    return size


def _normalize(
    normalizer: Normalizer, text: Bytes, at: int, stop: int, out: Bytes, first: int, room: int
) -> int:
    """Writes one row from `first` on, and returns where it ends."""
    room -= 2  # for the spaces that may be added
    if first + stop - at > room:
        return OUT_OF_ROOM
    keeps_spaces = 0 if normalizer.drops_extra_spaces else _KEEP
    has_text = at < stop and keeps_spaces != 0
    out[first] = SPACE
    end = after_prefix = first + (at < stop and normalizer.adds_space_before != 0)
    previous = SPACE | keeps_spaces  # a space is dropped while this is SPACE
    while True:
        while at + 1 < stop:
            byte = int64(normalizer.shortcuts[text[at]])
            if byte == 0 or text[at + 1] >= 0x80:
                break
            out[end] = byte
            end += (byte ^ SPACE | previous ^ SPACE) != 0
            at, previous = at + 1, byte | keeps_spaces
        if at == stop:
            break
        size, source, start, source_stop = _next_unit(normalizer, text, at, stop)
        at += size
        if end + source_stop - start + stop - at > room:
            return OUT_OF_ROOM
        has_text |= source_stop != start + 1 or source[start] != SPACE
        while previous == SPACE and start < source_stop and source[start] == SPACE:
            start += 1
        if start < source_stop:
            previous = int64(source[source_stop - 1]) | keeps_spaces
            end = _copy(source, start, source_stop, out, end, normalizer.has_space_mark)
            if end == _NOT_UTF8:
                return end
    has_text |= end > after_prefix
    while not keeps_spaces and end > first and out[end - 1] == SPACE:
        end -= 1
    out[end] = SPACE
    return end + (has_text and normalizer.adds_space_after != 0)


def _next_unit(
    normalizer: Normalizer, text: Bytes, at: int, stop: int
) -> tuple[int, Bytes, int, int]:
    """How many bytes are replaced together here, and the array and range that replace them."""
    if normalizer.starts_protected[text[at]]:
        size = longest_match(normalizer.protected, text, at, stop)
        if size:
            return size, text, at, at + size
    size, start = _longest_rule(normalizer.rules, text, at, stop)
    if not size:
        size = min(character_size(text[at]), stop - at)
        return size, text, at, at + size
    end = start
    while normalizer.replacements[end]:
        end += 1
    return size, normalizer.replacements, start, end


def _longest_rule(rules: UInt32s, text: Bytes, start: int, stop: int) -> tuple[int, int]:
    """The size of what the rule replaces, or 0, and where its replacement starts."""
    node, size, value, matches = _offset(int64(rules[0])), 0, 0, 0
    for at in range(start, stop):
        node ^= int64(text[at])
        unit = int64(rules[node])
        if unit & _LABEL != text[at] or matches == _MOST_RULES_TRIED:
            break
        node ^= _offset(unit)
        if unit & _HAS_LEAF:
            size, value, matches = at + 1 - start, int64(rules[node]) & _VALUE, matches + 1
    return size, value


def _offset(unit: int) -> int:
    return unit >> 10 << ((unit & 1 << 9) >> 6)


def _copy(source: Bytes, at: int, stop: int, out: Bytes, end: int, has_space_mark: bool) -> int:
    while at < stop:
        size = min(character_size(source[at]), stop - at)
        character = 0
        for place in range(size):
            out[end + place] = source[at + place]
            character = character << 8 | int64(source[at + place])
        if size != character_size(source[at]) or not is_valid(character):
            return _NOT_UTF8
        at += size
        if character == SPACE_MARK and has_space_mark:
            out[end], size = SPACE, 1
        end += size
    return end
