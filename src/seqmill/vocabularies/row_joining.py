"""Has a `tokenizer.json` encode many short rows as one text, with a special token between them.

The library's cost for each row is about that of 100 bytes of text. It cuts text at special tokens
first, and most tokenizers then treat each stretch exactly as they treat a whole text.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np

from seqmill.ragged import Ragged
from seqmill.vocabularies import tokenizers_library as library

_FEWEST_ROWS, _LONGEST_MEAN_ROW = 64, 2048
_PART_NAMES = ("normalizer", "pre_tokenizer", "added_tokens")
# These do not care where in a text a stretch lies. Metaspace, for one, does.
_PLAIN_STEPS = {"NFC", "ByteLevel", "Split", "Digits", "Whitespace", "Punctuation"}


@dataclasses.dataclass(frozen=True)
class RowJoiner:
    token: str

    @classmethod
    def of(cls, parts: Mapping[str, Any]) -> Self | None:
        """None unless joining is sure to change no id. `parts` are the file's, still as JSON."""
        *steps, added = (msgspec.json.decode(parts.get(name, b"null")) for name in _PART_NAMES)
        added = added or []
        flags = (token.get(flag) for token in added for flag in ("single_word", "lstrip", "rstrip"))
        if not all(map(_is_plain, steps)) or any(flags):
            return None
        contents = [token["content"] for token in added]
        for token in added:
            content = token["content"]
            # A normalizer sees the text between tokens, and must not join a row to the token.
            is_cut_first = steps[0] is None or not token.get("normalized")
            if is_cut_first and token.get("special") and _stands_alone(content, contents):
                return cls(content)
        return None

    def encode(self, tokenizer: Any, rows: list[str]) -> Ragged | None:
        """None if the rows are better encoded one by one."""
        if len(rows) < _FEWEST_ROWS or sum(map(len, rows)) > _LONGEST_MEAN_ROW * len(rows):
            return None
        ids = library.encode(tokenizer, [self.token.join(rows)]).values
        is_text = ids != tokenizer.token_to_id(self.token)
        gaps = np.flatnonzero(~is_text)
        if len(gaps) != len(rows) - 1:  # a row holds the token itself
            return None
        ends = np.append(gaps, len(ids)) - np.arange(len(rows))
        return Ragged(ids[is_text], np.append(0, ends))


def _is_plain(step: dict[str, Any] | None) -> bool:
    if step and step["type"] == "Sequence":
        return all(map(_is_plain, step.get("normalizers") or step.get("pretokenizers") or []))
    return not step or step["type"] in _PLAIN_STEPS


def _stands_alone(token: str, tokens: list[str]) -> bool:
    """Whether no other match of a token can overlap this one, whatever text surrounds it."""
    starts = tuple(token[:size] for size in range(1, len(token)))
    holders = [each for each in tokens if token in each]
    return holders == [token] and not any(each.endswith(starts) for each in tokens)
