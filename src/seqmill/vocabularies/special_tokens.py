"""Tells the special tokens that a spec writes from text in the data that only spells one.

Before a step or a chat template adds tokens of its own, `DATA_MARK` is put in front of each such
spelling in the data. Few records have one, so all others stay as they are.
"""

import functools
import re
from collections.abc import Collection, Iterable
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.casting import TEXT
from seqmill.ragged import Ragged
from seqmill.vocabularies.base import ID_TAG, UnencodableRows, Vocabulary

Meaning = Literal["text", "ids"]

DATA_MARK = "\ufdd0\ufdef"  # Unicode reserves these characters for a program's internal use

_SAY_WHICH = (
    "Set `special_tokens: text` on the feature if such spellings are ordinary text, as on web "
    "pages, or `special_tokens: ids` if the data was formatted with them"
)


def any_of(tokens: Iterable[str]) -> str:
    """A regular expression for these tokens, which prefers the longest."""
    return "|".join(map(re.escape, sorted(tokens, key=lambda each: (-len(each), each)))) or "(?!)"


def marked(value: Any, tokens: re.Pattern[str]) -> Any:
    """The value with `DATA_MARK` before each of these tokens, in all the text that it holds."""
    return _in_texts(value, functools.partial(tokens.sub, lambda found: DATA_MARK + found[0]))


def unmarked(value: Any) -> Any:
    return _in_texts(value, lambda text: text.replace(DATA_MARK, ""))


def _in_texts(value: Any, change: Any) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {_in_texts(key, change): _in_texts(each, change) for key, each in value.items()}
    return [_in_texts(each, change) for each in value] if isinstance(value, list) else value


class TextEncoder:
    """Encodes a feature's text, giving each spelling of a special token the meaning it asks for.

    `written` are the tokens that the spec writes, which are ids wherever they have no mark. The
    text can have marks only if there are such tokens. Without a `meaning`, a record whose data
    spells a special token is refused.
    """

    def __init__(
        self, vocabulary: Vocabulary, meaning: Meaning | None, written: Collection[str]
    ) -> None:
        self.vocabulary, self.meaning, self._has_marks = vocabulary, meaning, bool(written)
        self.tokens = spelled_tokens(vocabulary)
        self._as_ids = self.tokens.keys() if meaning == "ids" else self.tokens.keys() & written
        self.any_token = re.compile(any_of(self.tokens))
        self._is_data = np.zeros(vocabulary.vocab_size, bool)
        self._is_data[[self.tokens[each] for each in self.tokens.keys() - self._as_ids]] = True

    def encode(self, texts: pa.Array) -> Ragged:
        """Without a `meaning`, the data's spellings come out as ids, for `check` to find."""
        plain = pc.replace_substring(texts, DATA_MARK, "") if self._has_marks else texts
        if not self.vocabulary.tokens_found_in_text:
            if self._as_ids:
                return self._encode_in_parts(plain if self.meaning == "ids" else texts)
            return self.vocabulary.encode_batch(plain)
        ids = self.vocabulary.encode_batch(plain)
        if self.meaning != "text":
            return ids
        rows = np.union1d(self._data_tokens(ids)[0], self._marked_rows(texts))
        if not len(rows):
            return ids
        tagged = [ID_TAG.join(self._parts(text, tagged=True)) for text in _rows(texts, rows)]
        try:
            again = self.vocabulary.encode_tagged(tagged)
        except UnencodableRows as error:
            problems = {int(rows[row]): problem for row, problem in error.problems.items()}
            raise UnencodableRows(problems, error.remedy) from None
        order = np.arange(len(ids))
        order[rows] = len(ids) + np.arange(len(rows))
        return Ragged.concatenate([ids, again]).take(order)

    def check(self, texts: pa.Array, ids: Ragged, *, ends_are_ids: bool = True) -> None:
        """Refuses the rows whose data spells a special token, unless the feature gave a meaning.

        With `ends_are_ids`, a BOS at the start passes, and so does an EOS at the end with any
        padding after it.
        """
        if self.meaning or not self.vocabulary.tokens_found_in_text:
            return
        found = {}
        rows, places = self._data_tokens(ids)
        if len(rows):
            bos_id, eos_id = self.vocabulary.bos_id, self.vocabulary.eos_id
            unpadded = without_padding(ids, self.vocabulary)
            stops = unpadded.lengths - unpadded.ends_with(-1 if eos_id is None else eos_id)
            in_row = places - ids.offsets[rows]
            inside = (in_row < stops[rows]) & ((in_row > 0) | (ids.values[places] != bos_id))
            for row, place in zip(rows[inside][::-1], places[inside][::-1], strict=True):
                found[int(row)] = self.vocabulary.id_to_token(int(ids.values[place]))
        rows = self._marked_rows(texts)
        for row, text in zip(rows.tolist(), _rows(texts, rows), strict=True):
            inner = self._ends.sub("", text) if ends_are_ids else text
            if token := re.search(f"{DATA_MARK}({self.any_token.pattern})", inner):
                found[row] = token[1]
        if found:
            problem = "the text spells the special token {}, which could mean that token or be text"
            raise UnencodableRows({row: problem.format(found[row]) for row in found}, _SAY_WHICH)

    def id_spans(self, text: str) -> list[tuple[int, int]]:
        """Where the text spells a special token that becomes its id."""
        return [
            found.span()
            for found in self.any_token.finditer(text)
            if found[0] in self._as_ids and not text.endswith(DATA_MARK, 0, found.start())
        ]

    @functools.cached_property
    def _ends(self) -> re.Pattern[str]:
        roles = self.vocabulary.tokens_by_role
        bos, eos, pad = (
            f"(?:(?:{DATA_MARK})?{any_of([roles[role]] if role in roles else [])})"
            for role in ("bos_token", "eos_token", "pad_token")
        )
        return re.compile(rf"\A{bos}|{eos}{pad}*\Z")

    def _data_tokens(self, ids: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """The row and the place in `ids.values` of each special id that the spec never writes."""
        places = np.flatnonzero(self._is_data.take(ids.values))
        return ids.offsets.searchsorted(places, "right") - 1, places

    def _marked_rows(self, texts: pa.Array) -> np.ndarray:
        return np.flatnonzero(pc.match_substring(texts, DATA_MARK) if self._has_marks else [])

    def _parts(self, text: str, *, tagged: bool = False) -> list[str]:
        """The text cut before each token that is an id and, unless `tagged`, also after it."""
        cuts = [cut for span in self.id_spans(text) for cut in span[: 1 if tagged else 2]]
        edges = zip([0, *cuts], [*cuts, len(text)], strict=True)
        return [text[start:stop].replace(DATA_MARK, "") for start, stop in edges]

    def _encode_in_parts(self, texts: pa.Array) -> Ragged:
        """For a vocabulary that would spell such a token out: it gets the text between them."""
        rows = [self._parts(text) for text in texts.to_pylist()]
        firsts = np.cumsum([0, *(len(parts) // 2 + 1 for parts in rows)])
        between = pa.array([part for parts in rows for part in parts[::2]], TEXT)
        try:
            ids = self.vocabulary.encode_batch(between)
        except UnencodableRows as error:
            owners = firsts.searchsorted(list(error.problems), "right") - 1
            problems = dict(zip(owners.tolist(), error.problems.values(), strict=True))
            raise UnencodableRows(problems, error.remedy) from None
        has_token = np.ones(len(ids), bool)
        has_token[firsts[1:] - 1] = False
        tokens = [self.tokens[token] for parts in rows for token in parts[1::2]]
        ids = ids.append(np.array(tokens, np.int32), has_token)
        return Ragged(ids.values, ids.offsets[firsts])


def spelled_tokens(vocabulary: Vocabulary) -> dict[str, int]:
    """The special tokens that a text can name, with their ids."""
    ids = (vocabulary.bos_id, vocabulary.eos_id, vocabulary.pad_id)
    with_role = {vocabulary.id_to_token(id_): id_ for id_ in ids if id_ is not None}
    return dict(vocabulary.tokens_found_in_text) or with_role


def without_padding(ids: Ragged, vocabulary: Vocabulary) -> Ragged:
    """Drops the padding that follows a final EOS, also where the two have one id.

    Pad ids that follow no EOS are kept, since they may be real tokens.
    """
    eos_id, pad_id = vocabulary.eos_id, vocabulary.pad_id
    if eos_id is None or pad_id is None or not ids.ends_with(pad_id).any():
        return ids
    after_tokens = np.append(0, np.flatnonzero(ids.values != pad_id) + 1)
    stops = after_tokens[after_tokens.searchsorted(ids.offsets[1:], "right") - 1]
    kept = np.maximum(stops - ids.offsets[:-1], 0)
    if pad_id == eos_id:
        return ids.trim(kept + 1)
    return ids.trim(np.where(ids.trim(kept).ends_with(eos_id), kept, ids.lengths))


def _rows(texts: pa.Array, rows: np.ndarray) -> list[str]:
    return [texts[row].as_py() for row in rows.astype(int).tolist()]
