"""Gives examples keys, so that two examples are duplicates if they have a key in common.

An exact key is a hash of the text. Near keys come from MinHash: a text is the set of its shingles
(runs of five words), and the least value of a hash function over that set is the same for two texts
as often as their sets are similar. A key joins several such values, which is called a band.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from seqmill.compiling import Int64s, UInt32s, UInt64s, kernel
from seqmill.hashing import Hashes, mix, salt_of
from seqmill.learning.duplicates.texts import joined
from seqmill.learning.duplicates.words import absorb, split_words
from seqmill.spec.deduplication import Deduplicate

SHINGLE_WORDS = 5
BANDS = 14

_FOUND_AT_THRESHOLD = 0.85  # about this share of the pairs whose similarity is just the threshold
_VECTOR_LANES = 32  # a multiple of this many hash functions fills the processor's vectors


class Keys(NamedTuple):
    keys: Hashes
    rows: np.ndarray  # the example that each key belongs to
    # For each example, 16 more bits that must agree. Among 10^10 texts, 64 bits alone would clash.
    checks: np.ndarray


def keys_of(rule: Deduplicate, texts: Sequence[pa.Array]) -> Keys:
    """Keys that different rules gave never match."""
    found = _exact_keys(texts) if rule.method == "exact" else _near_keys(rule, joined(texts))
    salt = salt_of(rule.method, str(rule.threshold), *sorted(rule.features))
    return found._replace(keys=mix(found.keys, salt))


def band_size(threshold: float) -> int:
    """Texts of similarity s agree in a band of n values with the chance s^n."""
    chance_per_band = 1 - (1 - _FOUND_AT_THRESHOLD) ** (1 / BANDS)
    return round(math.log(chance_per_band) / math.log(threshold))


def _exact_keys(texts: Sequence[pa.Array]) -> Keys:
    halves = np.zeros((2, len(texts[0])), np.uint64)
    for column in texts:
        digests = map(xxhash.xxh3_128_digest, column.cast(pa.large_binary()).to_pylist())
        halves = mix(halves, 0) ^ np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2).T
    return Keys(halves[0], np.arange(halves.shape[1]), halves[1].astype(np.uint16))


def _near_keys(rule: Deduplicate, texts: pa.Array) -> Keys:
    words, letters = split_words(texts)
    # Texts such as `---` or `x[:-1]` say more by punctuation than by letters, so it has to count.
    if len(symbolic := np.flatnonzero(letters == 0)):
        letters[symbolic] = _exact_keys([texts.take(symbolic)]).keys
    # A text of one shingle is like another only if it has the same letters, which is a key too.
    rows, size = np.flatnonzero(words.lengths > SHINGLE_WORDS), band_size(rule.threshold)
    functions = -(-BANDS * size // _VECTOR_LANES) * _VECTOR_LANES
    factors = mix(np.arange(2 * functions, dtype=np.uint64), 0).astype(np.uint32) | np.uint32(1)
    bands, least = np.empty(len(rows) * BANDS, np.uint64), np.empty(functions, np.uint32)
    _min_hash(words.values, words.offsets, rows, len(rows), factors, least, functions, size, bands)
    owners = np.concatenate([np.arange(len(texts)), np.repeat(rows, BANDS)])
    return Keys(np.concatenate([letters, bands]), owners, np.zeros(len(texts), np.uint16))


@kernel
def _min_hash(
    words: UInt64s,
    offsets: Int64s,
    rows: Int64s,
    row_count: int,
    factors: UInt32s,
    least: UInt32s,
    functions: int,
    size: int,
    bands: UInt64s,
) -> int:
    for number in range(row_count):
        for function in range(functions):
            least[function] = 0xFFFFFFFF
        for start in range(offsets[rows[number]], offsets[rows[number] + 1] - SHINGLE_WORDS + 1):
            shingle = np.uint64(0)
            for word in range(SHINGLE_WORDS):
                shingle = absorb(shingle, words[start + word])
            # In 32 bits, since vectors then hold twice as many values.
            low, high = np.uint32(shingle), np.uint32(shingle >> np.uint64(32))
            for function in range(functions):
                value = np.uint32(low * factors[function] + high * factors[functions + function])
                least[function] = min(least[function], value)
        for band in range(BANDS):
            key = absorb(np.uint64(0), np.uint64(band + 1))
            for function in range(band * size, (band + 1) * size):
                key = absorb(key, np.uint64(least[function]))
            bands[number * BANDS + band] = key
    return 0
