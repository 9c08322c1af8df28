"""Splits texts into hashed words, without regard to case, spacing and punctuation.

A word is a stretch of letters and digits. In scripts that put no spaces between words, each
character is hashed as a word, and so is a symbol such as an emoji. Such a character says less than
a word does, so a hash also carries a size, by which passages are measured.
"""

import functools
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqmill.compiling import Bytes, Int64s, UInt64s, int64, kernel
from seqmill.hashing import Hashes
from seqmill.ragged import Ragged
from seqmill.records.encoding import from_binary

WORD_SIZE = 4
# The first and last code point, and the size of one character.
_WITHOUT_SPACES = (
    (0x0E00, 0x0FFF, 1),  # Thai, Lao and Tibetan
    (0x1000, 0x109F, 1),  # Myanmar
    (0x1780, 0x17FF, 1),  # Khmer
    (0x2E80, 0x9FFF, 2),  # kana and Han
    (0xF900, 0xFAFF, 2),  # more Han
    (0xFF66, 0xFF9D, 2),  # half-width kana
)
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}\N{MODIFIER LETTER APOSTROPHE}"
_TABLE_SIZE = 0x20000  # the characters beyond are rare Han ones, and each is a word

# What a character does to the word that it follows. A role above `_STANDS_ALONE` stands alone too,
# and is above it by as much as the character's size is below `WORD_SIZE`.
_ENDS, _EXTENDS, _MODIFIES, _STANDS_ALONE = range(4)
_SIZE_MASK = np.uint64(WORD_SIZE - 1)  # the bits of a word's hash that hold that shortfall
_SPACE, _ZERO, _NINE = map(ord, " 09")
_CODE_BITS = 21  # three code points fit in one number

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SCRAMBLER = np.uint64(0xBF58476D1CE4E5B9)


class Words(NamedTuple):
    hashes: Ragged  # of each text's words
    # Of each text's letters and digits taken together, so that it ignores where words part, unless
    # that is between two digits. 0 for a text that has none, or has more punctuation than those.
    letters: Hashes


def split_words(texts: pa.Array) -> Words:
    text = from_binary(texts)
    hashes = np.empty(len(text.values), np.uint64)  # a word has at least one byte
    offsets, letters = np.zeros(len(text) + 1, np.int64), np.empty(len(text), np.uint64)
    roles, spellings = _character_tables()
    count = _split(text.values, text.offsets, len(text), roles, spellings, hashes, offsets, letters)
    return Words(Ragged(hashes[:count], offsets), letters)


def sizes_of(words: Hashes) -> np.ndarray:
    return WORD_SIZE - (words & _SIZE_MASK).view(np.int64)


def absorb(hash_: np.uint64, value: np.uint64) -> np.uint64:
    """For kernels: the hash of a sequence with one more value."""
    hash_ = (hash_ ^ value) * _MULTIPLIER
    return hash_ ^ (hash_ >> np.uint64(32))


def _finish(hash_: np.uint64) -> np.uint64:
    hash_ *= _SCRAMBLER
    return hash_ ^ (hash_ >> np.uint64(29))


def _with_size(word: np.uint64, role: int) -> np.uint64:
    return _finish(word) & ~_SIZE_MASK | np.uint64(max(role - _STANDS_ALONE, 0))


@kernel
def _split(
    text: Bytes,
    offsets: Int64s,
    rows: int,
    roles: Bytes,
    spellings: Int64s,
    hashes: UInt64s,
    word_offsets: Int64s,
    letter_hashes: UInt64s,
) -> int:
    count, nothing = 0, np.uint64(0)
    for row in range(rows):
        at, stop = offsets[row], offsets[row + 1]
        word, letters, word_role, after_digit = nothing, nothing, _ENDS, False
        letters_less_punctuation = 0
        while at < stop:
            code, at = int64(text[at]), at + 1
            if code >= 0xC0:  # the first byte of several, in UTF-8
                following = 1 + (code >= 0xE0) + (code >= 0xF0)
                code &= 0x3F >> following
                for _ in range(min(following, stop - at)):
                    code, at = code << 6 | int64(text[at]) & 0x3F, at + 1
            role, spelling = _STANDS_ALONE, code
            if code < _TABLE_SIZE:
                role, spelling = int64(roles[code]), spellings[code]
            if role != _MODIFIES:
                if word and (word_role != _EXTENDS or role != _EXTENDS):
                    hashes[count], word, count = _with_size(word, word_role), nothing, count + 1
                word_role = role
                if role == _ENDS:
                    letters_less_punctuation -= code > _SPACE
                else:
                    letters_less_punctuation += 1
                    is_digit = _ZERO <= spelling <= _NINE
                    if is_digit and after_digit and not word:
                        letters = absorb(letters, np.uint64(_SPACE))
                    after_digit = is_digit
            while spelling and (word or role != _MODIFIES):
                letter = np.uint64(spelling & (1 << _CODE_BITS) - 1)
                word, letters = absorb(word, letter), absorb(letters, letter)
                spelling >>= _CODE_BITS
        if word:
            hashes[count], count = _with_size(word, word_role), count + 1
        word_offsets[row + 1] = count
        letter_hashes[row] = _finish(letters) if letters_less_punctuation >= 0 else nothing
    return count


@functools.cache
def _character_tables() -> tuple[np.ndarray, np.ndarray]:
    """For each code point, its role and its plain spelling: up to three code points, packed."""
    categories = np.array([unicodedata.category(chr(code)) for code in range(_TABLE_SIZE)])
    kinds, codes = categories.astype("U1"), np.arange(_TABLE_SIZE)
    roles = np.select([np.isin(kinds, ["L", "N"]), kinds == "M"], [_EXTENDS, _MODIFIES], _ENDS)
    for first, last, size in _WITHOUT_SPACES:
        is_letter = (codes >= first) & (codes <= last) & (kinds == "L")
        roles[is_letter] = _STANDS_ALONE + WORD_SIZE - size
    roles[categories == "So"] = _STANDS_ALONE
    spellings = np.where(roles == _ENDS, 0, codes)
    for code in np.flatnonzero(spellings).tolist():
        # Decomposed, so that an accent is the same whether or not it is a character of its own.
        if (plain := unicodedata.normalize("NFKD", chr(code)).casefold()) != chr(code):
            kept = [
                ord(each)
                for each in plain
                if each.isalnum() or kinds[ord(each) % _TABLE_SIZE] == "M"
            ]
            if 0 < len(kept) <= 3:
                spellings[code] = sum(each << _CODE_BITS * n for n, each in enumerate(kept))
    # Apostrophes and invisible characters, such as a soft hyphen, neither end a word nor add to it.
    passed_over = [*map(ord, _APOSTROPHES), *np.flatnonzero(categories == "Cf")]
    roles[passed_over], spellings[passed_over] = _MODIFIES, 0
    return roles.astype(np.uint8), spellings
