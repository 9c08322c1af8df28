"""Speeds up tokenizers 0.23 for byte-level models, by showing it each distinct word only once.

A text is cut before every space that follows a visible character. The pre-tokenizers listed here
cut at those places too, and what they do on one side does not depend on the other.
"""

from collections.abc import Callable, Mapping
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from seqmill.ragged import Ragged
from seqmill.records.encoding import as_binary, from_binary
from seqmill.vocabularies.words import WordCache, Words

# The patterns of Qwen, which takes one digit at a time, and of Llama 3, which takes up to three.
SPLIT_PATTERNS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in ("", "{1,3}")
]


class ByteLevelWords:
    def __init__(self, encode: Callable[[list[str]], Ragged]) -> None:
        def encode_words(words: list[bytes]) -> list[bytes]:
            ids = encode([word.decode() for word in words])
            return as_binary(Ragged(ids.values.view(np.uint8), ids.offsets * 4)).to_pylist()

        self._cache = WordCache(encode_words)

    @classmethod
    def of(cls, parts: Mapping[str, Any], encode: Callable[[list[str]], Ragged]) -> Self | None:
        """None unless cutting is sure to change no id. `parts` are the file's, still as JSON."""
        names = ("normalizer", "pre_tokenizer", "added_tokens")
        normalizer, first, added = (msgspec.json.decode(parts.get(name, b"null")) for name in names)
        steps = (first.get("pretokenizers") or [first]) if first else []
        crosses_a_cut = any(
            each["rstrip"] or each["single_word"] or " " in each["content"].lstrip(" ")
            for each in added or ()
        )
        if normalizer not in (None, {"type": "NFC"}) or crosses_a_cut:
            return None
        # ByteLevel respells spaces, so no step can cut at one afterwards.
        if not steps or steps[-1]["type"] != "ByteLevel" or steps[-1]["add_prefix_space"]:
            return None
        splits = [each for each in steps[:-1] if each["type"] != "Digits"]
        cuts_words = splits or steps[-1].get("use_regex", True)
        return cls(encode) if cuts_words and all(map(_is_known_split, splits)) else None

    def encode(self, rows: list[str]) -> Ragged:
        text = from_binary(pa.array(rows, pa.large_binary()))
        # Only after ASCII, which spares asking whether another character counts as whitespace.
        before, is_edge = text.values[:-1], np.zeros(len(text.values) + 1, bool)
        is_edge[1:-1] = (text.values[1:] == ord(" ")) & (before > ord(" ")) & (before < 0x7F)
        is_edge[text.offsets] = True
        edges = np.flatnonzero(is_edge)
        words = Words(as_binary(Ragged(text.values, edges)), edges.searchsorted(text.offsets))
        return self._cache.encode(words)


def _is_known_split(step: dict[str, Any]) -> bool:
    is_isolating = step["type"] == "Split" and step["behavior"] == "Isolated" and not step["invert"]
    return is_isolating and step["pattern"].get("Regex") in SPLIT_PATTERNS
