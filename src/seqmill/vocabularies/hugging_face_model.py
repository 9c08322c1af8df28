"""A loaded `tokenizer.json`. Importing this module imports the library."""

import contextlib
import functools
import itertools
from typing import Any

import msgspec
import numpy as np

from seqmill.ragged import Ragged
from seqmill.vocabularies import tokenizers_library as library
from seqmill.vocabularies.base import ID_TAG, UnencodableRows, refuse_marked
from seqmill.vocabularies.byte_level_words import ByteLevelWords
from seqmill.vocabularies.model_file import Unusable, shared, text_of
from seqmill.vocabularies.row_joining import RowJoiner

_UNKNOWN = "\0unknown\0"
_ADD_AN_UNKNOWN_TOKEN = "Give the tokenizer an unknown token or all bytes, or clean the text"

_UTF8_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]
_FALLBACK_TOKENS = {f"<0x{byte:02X}>" for byte in _UTF8_BYTES}
# A byte-level model spells a visible byte as itself, and the 68 others as U+0100 and up.
_BYTE_LEVEL_TOKENS = set(map(chr, range(0x100, 0x144))) | {
    chr(byte) for byte in _UTF8_BYTES if chr(byte).isprintable() and byte != ord(" ")
}
_NULL = msgspec.Raw(b"null")


class _ModelOptions(msgspec.Struct):
    merges: msgspec.Raw = _NULL  # only BPE has them, and older files do not name their type
    dropout: float | None = None
    unk_token: str | None = None
    unk_id: int | None = None
    byte_level: bool = False
    byte_fallback: bool = False


class Model:
    """Never truncates, pads or adds special tokens, whatever the file says."""

    def __init__(self, content: bytes) -> None:
        remedy = "Give a whole `tokenizer.json`, as `save_pretrained` writes it"
        try:
            parts = msgspec.json.decode(text_of(content), type=dict[str, msgspec.Raw])
            self._options = msgspec.json.decode(parts.get("model", b"{}"), type=_ModelOptions)
            if self._options.dropout:
                remedy = "Set its `dropout` to null, since a cache holds one encoding of each text"
                raise ValueError("it has BPE dropout")
            self._parts = parts | {"padding": _NULL, "truncation": _NULL}
            self.tokenizer = _load(self._parts)
        except (library.LibraryError, msgspec.DecodeError) as error:
            raise Unusable(f"tokenizers cannot load it ({error})", remedy) from None
        self.ids: dict[str, int] = self.tokenizer.get_vocab()
        self.size = max(self.ids.values(), default=-1) + 1
        self._first_lost_id = self.size + 1024
        self.added_tokens = library.added_tokens(self.tokenizer)
        unk_token = self._options.unk_token
        self.unk_id = self.ids.get(unk_token) if unk_token else self._options.unk_id
        padding = msgspec.json.decode(parts.get("padding", _NULL)) or {}
        pad_id = self.ids.get(padding.get("pad_token", ""))
        before, after = self._added_around_text()
        # The ids that the file itself would add, by the role that this gives them.
        self.used_as = {
            "bos_token": before,
            "eos_token": after,
            "pad_token": [] if pad_id is None else [pad_id],
        }
        self._word_encoders: dict[int, ByteLevelWords | None] = {}
        self._tagged: dict[tuple[str, ...], tuple[Any, np.ndarray]] = {}

    def _added_around_text(self) -> tuple[list[int], list[int]]:
        """The ids that the post-processor would put before and after a text."""
        words = {"type": "WordLevel", "vocab": {"text": self.size}, "unk_token": "text"}
        processor = self._parts.get("post_processor", _NULL)
        probe = _load({"version": "1.0", "model": words, "post_processor": processor})
        ids = probe.encode("text").ids
        return ids[: ids.index(self.size)], ids[ids.index(self.size) + 1 :]

    def encode(self, rows: list[str]) -> Ragged:
        if detector := self._loss_detector:
            found = self._encode_quickly(detector, rows)
            lost = found.values >= self._first_lost_id
            problem = "the tokenizer would drop a character that it does not know, at token {}"
            refuse_marked(found, lost, problem, _ADD_AN_UNKNOWN_TOKEN)
            if self._detector_keeps_ids:
                return found
        return self._encode_quickly(self.tokenizer, rows)

    def _encode_quickly(self, tokenizer: Any, rows: list[str]) -> Ragged:
        if by_word := self._by_word(tokenizer):
            with contextlib.suppress(UnencodableRows):  # which counts words, not rows
                return by_word.encode(rows)
        return self._encode_joined(tokenizer, rows)

    def _encode_joined(self, tokenizer: Any, rows: list[str]) -> Ragged:
        if self._joiner:
            with contextlib.suppress(library.LibraryError):  # row by row finds the row at fault
                if ids := self._joiner.encode(tokenizer, rows):
                    return ids
        return _encode(tokenizer, rows)

    def _by_word(self, tokenizer: Any) -> ByteLevelWords | None:
        if not library.IS_VERSION_1 and id(tokenizer) not in self._word_encoders:
            encode = functools.partial(self._encode_joined, tokenizer)
            self._word_encoders[id(tokenizer)] = ByteLevelWords.of(self._parts, encode)
        return self._word_encoders.get(id(tokenizer))

    @functools.cached_property
    def _detector_keeps_ids(self) -> bool:
        find = self._loss_detector.token_to_id
        return all(find(token) == self.ids[token] for token in self.added_tokens)

    @functools.cached_property
    def _joiner(self) -> RowJoiner | None:
        return RowJoiner.of(self._parts)

    def encode_tagged(self, rows: list[str], special: tuple[str, ...]) -> Ragged:
        """Gives a special token its id only where `ID_TAG` comes before it."""
        if special not in self._tagged:
            self._tagged[special] = self._with_tags(special)
        tokenizer, original_ids = self._tagged[special]
        found = _encode(tokenizer, rows)
        return Ragged(original_ids[found.values], found.offsets)

    def _with_tags(self, special: tuple[str, ...]) -> tuple[Any, np.ndarray]:
        """A copy in which these tokens are spelled with the tag, and the original of each id."""
        tagged = {token: ID_TAG + token for token in special}
        copy = self._editable_copy()
        for token in copy["added_tokens"]:
            if token["content"] in tagged:
                token.update(content=tagged[token["content"]], normalized=False)
        # Except for BPE, a model would still find the token among its ordinary pieces.
        vocab = copy["model"]["vocab"]
        if isinstance(vocab, list):
            copy["model"]["vocab"] = [[tagged.get(piece, piece), score] for piece, score in vocab]
        elif not self._is_bpe:
            copy["model"]["vocab"] = {tagged.get(piece, piece): id_ for piece, id_ in vocab.items()}
        tokenizer = _load(copy | {"post_processor": None})
        original_ids = np.arange(self.size + len(self.added_tokens), dtype=np.int32)
        for token in self.added_tokens:  # the library numbers these anew
            original_ids[tokenizer.token_to_id(tagged.get(token, token))] = self.ids[token]
        return tokenizer, original_ids

    @property
    def _is_bpe(self) -> bool:
        return self._options.merges != _NULL

    def _editable_copy(self) -> dict[str, Any]:
        return {name: msgspec.json.decode(part) for name, part in self._parts.items()}

    @functools.cached_property
    def _loss_detector(self) -> Any:
        """A copy of the tokenizer that reveals dropped characters, or None if none can be dropped.

        BPE silently drops a character that it has no token for. The copy gives such a character an
        id of `_first_lost_id` or more.
        """
        options = self._options
        has_fallback = options.byte_fallback and self.ids.keys() >= _FALLBACK_TOKENS
        first_steps = (self._parts.get(name, _NULL) for name in ("normalizer", "pre_tokenizer"))
        if options.byte_level or any(b'"ByteLevel"' in bytes(step) for step in first_steps):
            missing = _BYTE_LEVEL_TOKENS - self.ids.keys()
        else:
            missing = set() if options.unk_token or has_fallback else {_UNKNOWN}
        if not self._is_bpe or not missing:
            return None
        copy = self._editable_copy()
        # Far above the ids of added tokens, which the library numbers from the vocabulary's size.
        copy["model"]["vocab"].update(zip(missing, itertools.count(self._first_lost_id)))
        if _UNKNOWN in missing:
            copy["model"]["unk_token"] = _UNKNOWN
        return _load(copy)


load_model = shared(Model)


def _load(parts: dict[str, Any]) -> Any:
    return library.load(msgspec.json.encode(parts).decode())


def _encode(tokenizer: Any, rows: list[str]) -> Ragged:
    try:
        return library.encode(tokenizer, rows)
    except library.LibraryError:
        if problems := _problems(tokenizer, rows):
            raise UnencodableRows(problems, _ADD_AN_UNKNOWN_TOKEN) from None
        raise


def _problems(tokenizer: Any, rows: list[str]) -> dict[int, str]:
    problems = {}
    for number, row in enumerate(rows):
        try:
            tokenizer.encode(row)
        except library.LibraryError as error:
            problems[number] = f"the tokenizer cannot encode it ({error})"
    return problems
