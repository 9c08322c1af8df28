"""Spaces out ASCII punctuation. On bytes this is several times faster than with patterns."""

import string

import numpy as np
import pyarrow as pa

from seqmill.columns.casting import TEXT
from seqmill.ragged import Ragged
from seqmill.records.encoding import as_binary, from_binary

_SPACE = ord(" ")
_TO_SPACES = bytes.maketrans(b"\t\n\f\r", b"    ")
_IS_PUNCTUATION = bytes(chr(byte) in string.punctuation for byte in range(256))


def spaced_out(texts: pa.Array) -> pa.Array:
    """`a,b` becomes `a , b`, and each run of white space one space."""
    rows = from_binary(texts)
    marks = np.flatnonzero(_translated(rows.values, _IS_PUNCTUATION).view(bool))
    values = np.insert(rows.values, np.column_stack([marks, marks + 1]).ravel(), _SPACE)
    return _single_spaced(Ragged(values, rows.offsets + 2 * np.searchsorted(marks, rows.offsets)))


def single_spaced(texts: pa.Array) -> pa.Array:
    return _single_spaced(from_binary(texts))


def _single_spaced(rows: Ragged) -> pa.Array:
    values = _translated(rows.values, _TO_SPACES)
    is_space = values == _SPACE
    repeated = np.zeros(len(values) + 1, bool)
    repeated[1:-1] = is_space[1:] & is_space[:-1]
    repeated[rows.offsets] = False  # the space before belongs to another row
    offsets = rows.offsets - np.searchsorted(np.flatnonzero(repeated), rows.offsets)
    return as_binary(Ragged(values[~repeated[:-1]], offsets)).view(TEXT)


def _translated(values: np.ndarray, table: bytes) -> np.ndarray:
    return np.frombuffer(values.tobytes().translate(table), np.uint8)
