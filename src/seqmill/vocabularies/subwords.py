"""tensor2tensor's subword vocabularies."""

import array
import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.options import Location, options
from seqmill.ragged import Ragged, offsets_of
from seqmill.records.encoding import from_binary
from seqmill.vocabularies.base import NO_TOKEN, refuse_marked
from seqmill.vocabularies.model_file import FileVocabulary, Unusable, lines_of, naming_file, shared
from seqmill.vocabularies.words import WordCache, Words

_WORD_END = "_"
_ESCAPES = {"\\": "\\\\", _WORD_END: "\\u", "\n": "\\10;"}
_ESCAPE_ALPHABET = "\\_u;0123456789"
_ESCAPE = re.compile(r"\\(?:([\\u])|([0-9]{1,7});)")
_MISSING = -1


@options
class SubwordVocabulary(FileVocabulary):
    """A `.subwords` file, as tensor2tensor's SubwordTextEncoder writes it. Pad is 0 and EOS 1."""

    path: Location

    @functools.cached_property
    def _model(self) -> "_Model":
        with naming_file(self.path):
            return _load(self.content)

    @property
    def library_versions(self) -> dict[str, str]:
        return {"unicode": unicodedata.unidata_version}  # decides what a letter is

    @property
    def vocab_size(self) -> int:
        return len(self._model.subwords)

    def encode_batch(self, texts: pa.Array) -> Ragged:
        rows = self._model.cache.encode(_split(texts))
        remedy = f"Give each character of the vocabulary, and of {_ESCAPE_ALPHABET}, its own line"
        refuse_marked(rows, rows.values == _MISSING, "no subword fits at token {}", remedy)
        return rows

    def decode(self, ids: Sequence[int]) -> str:
        escaped = "".join(self._model.subwords.get(id_, NO_TOKEN) for id_ in self._text_ids(ids))
        words = [_ESCAPE.sub(_unescape, word) for word in escaped.split(_WORD_END) if word]
        return "".join(
            f" {word}" if before[:1].isalnum() and word[0].isalnum() else word
            for before, word in itertools.pairwise(["", *words])
        )

    def id_to_token(self, id_: int) -> str:
        return self._model.subwords[id_]

    def token_to_id(self, token: str) -> int | None:
        """Also finds a reserved token such as `2<de>`, which the file lists as a whole word."""
        ids = self._model.ids
        return ids.get(token, ids.get(self._model.escape(token)))


class _Model:
    def __init__(self, content: bytes) -> None:
        subwords = list(map(_unquote, lines_of(content)))
        if [each.removesuffix(_WORD_END) for each in subwords[:2]] != ["<pad>", "<EOS>"]:
            remedy = "Give a `.subwords` file; for whole words use `type: token_list`"
            raise Unusable("it does not start with '<pad>_' and '<EOS>_'", remedy)
        self.subwords = dict(enumerate(subwords))
        self.ids = {subword: id_ for id_, subword in enumerate(subwords) if subword}
        self.cache = WordCache(lambda words: [self._encode(word.decode()) for word in words])
        # Maps each prefix of a subword to the id and length of the longest subword it starts with.
        self._best: dict[str, tuple[int, int]] = {}
        for subword in self.ids:
            best = _MISSING, 1
            for length in range(1, len(subword) + 1):
                if (prefix := subword[:length]) in self.ids:
                    best = self.ids[prefix], length
                self._best[prefix] = best
        self._spellings = {
            each: each for each in {*"".join(subwords), *_ESCAPE_ALPHABET}
        } | _ESCAPES

    def escape(self, word: str) -> str:
        spelling = self._spellings.get
        return "".join([spelling(each) or f"\\{ord(each)};" for each in word]) + _WORD_END

    def _encode(self, word: str) -> bytes:
        """Takes the longest subword that fits, again and again."""
        escaped, ids, start = self.escape(word), array.array("i"), 0
        while start < len(escaped):
            best = _MISSING, 1
            for end in range(start + 1, len(escaped) + 1):
                if not (longer := self._best.get(escaped[start:end])):
                    break
                best = longer
            ids.append(best[0])
            start += best[1]
        return ids.tobytes()


_load = shared(_Model)


def _split(texts: pa.Array) -> Words:
    """Cuts where letters or digits meet other characters. A lone space in mid-row is dropped."""
    words = Words.cut(
        from_binary(texts.cast(pa.large_binary())),
        lambda points: np.diff(_alphanumeric().take(points)),
    )
    kept = pc.not_equal(words.values, b" ").to_numpy(zero_copy_only=False)
    starts, ends = words.offsets[:-1], words.offsets[1:]
    kept[starts[starts < ends]] = kept[ends[starts < ends] - 1] = True
    return Words(words.values.filter(kept), offsets_of(kept)[words.offsets])


@functools.cache
def _alphanumeric() -> np.ndarray:
    return np.strings.isalnum(np.arange(sys.maxunicode + 1, dtype=np.uint32).view("U1"))


def _unquote(line: str) -> str:
    return line[1:-1] if line[:1] in "'\"" and line[-1:] == line[:1] else line


def _unescape(match: re.Match[str]) -> str:
    if match[1]:
        return _WORD_END if match[1] == "u" else "\\"
    point = int(match[2])
    return chr(point) if point <= sys.maxunicode and not 0xD800 <= point < 0xE000 else NO_TOKEN
