"""UTF-8, a character at a time."""

from seqmill.compiling import Bytes, int64

SPACE = 0x20
# The library writes a space as `▁`. Normalized text here has the single byte for both.
SPACE_MARK = 0xE29681


def character_size(first_byte: int) -> int:
    return 1 if first_byte < 0xC0 else 2 if first_byte < 0xE0 else 3 if first_byte < 0xF0 else 4


def packed(text: Bytes, start: int, size: int) -> int:
    """A character's bytes as one number, the first of them highest."""
    value = 0
    for at in range(start, start + size):
        value = value << 8 | int64(text[at])
    return value


def is_valid(character: int) -> bool:
    """Whether packed bytes are the shortest spelling of a code point that is no surrogate."""
    if character < 0x10000:
        return character < 0x80 or (character >= 0xC280 and character & 0xC0 == 0x80)
    if character < 0x1000000:
        is_surrogate = 0xEDA080 <= character < 0xEE0000
        return character >= 0xE0A080 and character & 0xC0C0 == 0x8080 and not is_surrogate
    return 0xF0908080 <= character < 0xF4900000 and character & 0xC0C0C0 == 0x808080
