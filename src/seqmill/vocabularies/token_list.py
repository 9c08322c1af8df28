"""A vocabulary of whole words."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.errors import SpecError
from seqmill.options import NOT_IN_DEFINITION, Location, options
from seqmill.ragged import Ragged, offsets_of
from seqmill.vocabularies.base import NO_TOKEN, refuse_marked
from seqmill.vocabularies.model_file import FileVocabulary, Unusable, lines_of, naming_file, shared
from seqmill.vocabularies.training import TokenListTraining
from seqmill.vocabularies.words import Words

RESERVED = ("<pad>", "<EOS>")

_RESERVED_SPELLINGS = (["<pad>", "<eos>"], ["<pad>", "</s>"])
_MISSING = -1


@options
class TokenListVocabulary(FileVocabulary):
    """Whitespace-separated tokens, from a file with one a line or from a list.

    Pad is 0 and EOS is 1. They are put in front unless the tokens start with them.
    """

    path: Location | None = None
    _: dataclasses.KW_ONLY
    tokens: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    unknown_token: str | None = None
    bos_token: str | None = None
    numbering: Literal["tensor2tensor"] | None = None  # as it numbers a `vocab_list`
    train: TokenListTraining | None = dataclasses.field(default=None, metadata=NOT_IN_DEFINITION)

    def __post_init__(self) -> None:
        if (self.path is None) == (self.tokens is None):
            raise SpecError("give either `path` or `tokens`.")
        if self.train and self.path is None:
            raise SpecError("`train` needs a `path` to write the tokens to, instead of `tokens`.")
        if self.tokens is not None:
            with naming_file(None):
                _check_tokens(self._numbered(self.tokens), "entry")

    @functools.cached_property
    def content(self) -> bytes:
        if self.path is not None and not self.numbering:
            return super().content
        with naming_file(self.path):
            tokens = lines_of(super().content) if self.tokens is None else self.tokens
        return "".join(f"{token}\n" for token in self._numbered(tokens)).encode()

    def _numbered(self, tokens: Sequence[str]) -> Sequence[str]:
        """tensor2tensor knows pad and EOS by these exact names only, so `</s>` is a word to it."""
        others = (token for token in tokens if token not in RESERVED)
        return [*RESERVED, *others] if self.numbering else tokens

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        with naming_file(self.path):
            ids = _load(self.content)
            for option, token in self.settings.items():
                if token is not None and ids.get(token, _MISSING) < len(RESERVED):
                    problem = f"the `{option}` {token!r} is not among its tokens after pad and EOS"
                    raise Unusable(problem, "Add it, or name another")
        return ids

    @functools.cached_property
    def _tokens(self) -> dict[int, str]:
        return dict(enumerate(self._ids))

    @property
    def settings(self) -> dict[str, Any]:
        return {"unknown_token": self.unknown_token, "bos_token": self.bos_token}

    @property
    def vocab_size(self) -> int:
        return len(self._ids)

    @property
    def bos_id(self) -> int | None:
        return None if self.bos_token is None else self._ids[self.bos_token]

    @property
    def unk_id(self) -> int | None:
        return None if self.unknown_token is None else self._ids[self.unknown_token]

    def encode_batch(self, texts: pa.Array) -> Ragged:
        words = split_words(texts)
        # Arrow's `index_in` would hash the whole vocabulary again for every batch.
        distinct = words.values.dictionary_encode()
        default = itertools.repeat(_MISSING if self.unk_id is None else self.unk_id)
        ids = np.fromiter(map(self._ids.get, distinct.dictionary.to_pylist(), default), np.int32)
        rows = Ragged(ids.take(distinct.indices.to_numpy()), words.offsets)
        remedy = "Add the word to the vocabulary, or name an `unknown_token` there"
        refuse_marked(rows, rows.values == _MISSING, "word {} is not in the vocabulary", remedy)
        return rows

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self._tokens.get(id_, NO_TOKEN) for id_ in self._text_ids(ids))

    def spell(self, ids: Sequence[int]) -> str:
        return " ".join(self._tokens.get(id_, NO_TOKEN) for id_ in ids)

    def id_to_token(self, id_: int) -> str:
        return self._tokens[id_]

    def token_to_id(self, token: str) -> int | None:
        return self._ids.get(token)


def split_words(texts: pa.Array) -> Words:
    """The words of each row, as `str.split` finds them."""
    lists = pc.utf8_split_whitespace(texts)
    # Whitespace at either end of a row gives an empty word there.
    is_word = pc.binary_length(lists.values).to_numpy() > 0
    values = lists.values if is_word.all() else lists.values.filter(is_word)
    return Words(values, offsets_of(is_word)[lists.offsets.to_numpy()])


@shared
def _load(content: bytes) -> dict[str, int]:
    tokens = lines_of(content)
    _check_tokens(tokens, "line")
    all_tokens = tokens if _starts_reserved(tokens) else [*RESERVED, *tokens]
    return dict(zip(all_tokens, itertools.count()))


def _starts_reserved(tokens: Sequence[str]) -> bool:
    return [token.lower() for token in tokens[: len(RESERVED)]] in _RESERVED_SPELLINGS


def _check_tokens(tokens: Sequence[str], unit: str) -> None:
    if not any(tokens):
        raise Unusable("it is empty", "List the tokens")
    reserved = () if _starts_reserved(tokens) else RESERVED
    seen: dict[str, int] = {}
    for number, token in enumerate(tokens, 1):
        if token.split() != [token]:
            problem = "has whitespace in it" if token else "is blank"
            raise Unusable(f"{unit} {number} {problem}", f"Give each {unit} one token and no more")
        if token in reserved:
            remedy = f"Start with {' and '.join(RESERVED)}, or leave both out"
            raise Unusable(f"{unit} {number} is the reserved token {token}", remedy)
        if (first := seen.setdefault(token, number)) != number:
            raise Unusable(f"{unit} {number} repeats {unit} {first}", "Keep one of them")
