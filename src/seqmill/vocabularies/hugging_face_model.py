"""A loaded `tokenizer.json`. Importing this module imports the library."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from seqmill.installation import how_to_install
from seqmill.ragged import Ragged
from seqmill.vocabularies.base import UnencodableRows, refuse_marked
from seqmill.vocabularies.model_file import Unusable, shared, text_of

try:
    import tokenizers
    from tokenizers import CompiledTokenizer
except ImportError:
    raise Unusable("it needs the package tokenizers 1.x", how_to_install("huggingface")) from None

_UNKNOWN = "\0unknown\0"
_ADD_AN_UNKNOWN_TOKEN = "Give the tokenizer an unknown token or all bytes, or clean the text"

_UTF8_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]
_FALLBACK_TOKENS = {f"<0x{byte:02X}>" for byte in _UTF8_BYTES}
# A byte-level model spells a visible byte as itself, and the 68 others as U+0100 and up.
_BYTE_LEVEL_TOKENS = set(map(chr, range(0x100, 0x144))) | {
    chr(byte) for byte in _UTF8_BYTES if chr(byte).isprintable() and byte != ord(" ")
}


class _ModelOptions(msgspec.Struct):
    type: str
    unk_token: str | None = None
    unk_id: int | None = None
    byte_level: bool = False
    byte_fallback: bool = False


class Model:
    """Never truncates, pads or adds special tokens, whatever the file says."""

    library_version = tokenizers.__version__

    def __init__(self, content: bytes) -> None:
        try:
            self._editable = tokenizers.Tokenizer.from_str(text_of(content))
            padding = self._editable.padding
            self._editable.padding = self._editable.truncation = None
            self.tokenizer = self._editable.compile()
        except ValueError as error:
            remedy = "Give a whole `tokenizer.json`, as `save_pretrained` writes it"
            if "dropout" in str(error):
                remedy = "Set its `dropout` to null, since a cache holds one encoding of each text"
            raise Unusable(f"tokenizers cannot load it ({error})", remedy) from None
        self._options = msgspec.json.decode(self._editable.model.__getstate__(), type=_ModelOptions)
        self.ids: dict[str, int] = self.tokenizer.get_vocab()
        self.size = max(self.ids.values(), default=-1) + 1
        self._first_lost_id = self.size + 1024
        self.added_tokens = {token.content for token in self.tokenizer.added_tokens.values()}
        pad_id = self.ids.get(padding.pad_token) if padding else None
        self.padded_with = [] if pad_id is None else [pad_id]
        unk_token = self._options.unk_token
        self.unk_id = self.ids.get(unk_token) if unk_token else self._options.unk_id
        self.added_before, self.added_after = self._added_around_text()

    def _added_around_text(self) -> tuple[list[int], list[int]]:
        """The ids that the post-processor would put before and after a text."""
        probe = tokenizers.Tokenizer(tokenizers.models.WordLevel({"text": self.size}))
        probe.post_processor = self._editable.post_processor
        ids = probe.compile().encode("text").ids
        return ids[: ids.index(self.size)], ids[ids.index(self.size) + 1 :]

    def encode(self, texts: pa.Array) -> Ragged:
        rows = texts.to_pylist()
        if self._loss_detector:
            found = _encode(self._loss_detector, rows)
            lost = found.values >= self._first_lost_id
            problem = "the tokenizer would drop a character that it does not know, at token {}"
            refuse_marked(found, lost, problem, _ADD_AN_UNKNOWN_TOKEN)
        return _encode(self.tokenizer, rows)

    @functools.cached_property
    def _loss_detector(self) -> CompiledTokenizer | None:
        """A copy of the tokenizer that reveals dropped characters, or None if none can be dropped.

        BPE silently drops a character that it has no token for. The copy gives such a character an
        id of `_first_lost_id` or more.
        """
        options = self._options
        has_fallback = options.byte_fallback and self.ids.keys() >= _FALLBACK_TOKENS
        if options.byte_level:
            missing = _BYTE_LEVEL_TOKENS - self.ids.keys()
        else:
            missing = set() if options.unk_token or has_fallback else {_UNKNOWN}
        if options.type != "BPE" or not missing:
            return None
        twin: dict[str, Any] = msgspec.json.decode(self._editable.to_str())
        # Far above the ids of added tokens, which the library numbers from the vocabulary's size.
        twin["model"]["vocab"].update(zip(missing, itertools.count(self._first_lost_id)))
        if _UNKNOWN in missing:
            twin["model"]["unk_token"] = _UNKNOWN
        return tokenizers.Tokenizer.from_str(msgspec.json.encode(twin).decode()).compile()


load_model = shared(Model)


def _encode(tokenizer: CompiledTokenizer, rows: list[str]) -> Ragged:
    try:
        with _one_thread():
            encodings = tokenizer.encode_batch(rows, add_special_tokens=False)
    except ValueError:
        if problems := _problems(tokenizer, rows):
            raise UnencodableRows(problems, _ADD_AN_UNKNOWN_TOKEN) from None
        raise
    ids: list[Any] = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
    values = np.frombuffer(b"".join(ids), np.int64).astype(np.int32)
    return Ragged.from_lengths(values, np.fromiter(map(len, ids), np.int64, len(ids)))


def _problems(tokenizer: CompiledTokenizer, rows: list[str]) -> dict[int, str]:
    problems = {}
    for number, row in enumerate(rows):
        try:
            tokenizer.encode(row)
        except ValueError as error:
            problems[number] = f"the tokenizer cannot encode it ({error})"
    return problems


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Keeps the library to one thread, since a build already runs a worker on each core.

    The limit applies to the whole process, so the earlier one is restored afterwards.
    """
    before = tokenizers.get_max_threads()
    tokenizers.set_max_threads(1)
    try:
        yield
    finally:
        tokenizers.set_max_threads(before)
