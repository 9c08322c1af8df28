"""seqio's vocabularies as seqmill's."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow as pa
import seqio
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from seqmill.errors import SpecError
from seqmill.hashing import digest
from seqmill.ragged import Ragged
from seqmill.seqio_import import internals
from seqmill.user_code.identity import describe_code
from seqmill.vocabularies import (
    ByteVocabulary,
    PassThroughVocabulary,
    SentencePieceVocabulary,
    Vocabulary,
)


@dataclasses.dataclass(frozen=True)
class SeqioVocabulary(Vocabulary):
    """Wraps a vocabulary that seqmill has no equivalent of. seqio's `tokenize` encodes with it."""

    original: Any

    @functools.cached_property
    def content(self) -> bytes:
        model = digest(getattr(self.original, "sp_model", b""))
        return msgspec.json.encode([describe_code(self.original), model])

    @property
    def vocab_size(self) -> int:
        return int(self.original.vocab_size)

    @property
    def eos_id(self) -> int | None:
        return _if_defined(self.original.eos_id)

    @property
    def unk_id(self) -> int | None:
        return _if_defined(self.original.unk_id)

    def encode_batch(self, texts: pa.Array) -> Ragged:
        return Ragged.from_rows([self.original.encode(text) for text in texts.to_pylist()])

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.original.decode(self._text_ids(ids)))

    def id_to_token(self, id_: int) -> str:
        return str(self.original.decode([int(id_)]))

    def token_to_id(self, token: str) -> int | None:
        ids = self.original.encode(token)
        return int(ids[0]) if len(ids) == 1 else None


def take_over_vocabulary(original: Any) -> Vocabulary:
    cls = type(original)  # a subclass may encode in any way
    if cls is seqio.ByteVocabulary:
        return ByteVocabulary(original.extra_ids)
    if cls is seqio.PassThroughVocabulary:
        return PassThroughVocabulary(original.vocab_size, original.eos_id)
    if (
        cls is seqio.SentencePieceVocabulary
        and not internals.uses_fast_tokenizer(original)
        and (internals.reverses_extra_ids(original) or not original.extra_ids)
    ):
        return _sentencepiece(original)
    return SeqioVocabulary(original)


def encodes_text_itself(vocabulary: Vocabulary) -> bool:
    return isinstance(vocabulary, ByteVocabulary | SentencePieceVocabulary)


def _sentencepiece(original: Any) -> SentencePieceVocabulary:
    path = str(original.sentencepiece_model_file)
    vocabulary = SentencePieceVocabulary(path, original.extra_ids)  # type: ignore[arg-type]
    try:
        content = _read_model(path, tf.io.gfile.stat(path).mtime_nsec)
    except tf.errors.OpError as error:
        raise SpecError(f"vocabulary {path} cannot be read: {error.message}") from None
    if overrides := internals.normalizer_overrides(original):
        model = ModelProto.FromString(content)
        model.normalizer_spec.MergeFrom(overrides)
        model.denormalizer_spec.MergeFrom(overrides)
        content = model.SerializeToString()
    vars(vocabulary)["content"] = content
    return vocabulary


@functools.lru_cache(maxsize=16)
def _read_model(path: str, modified: int) -> bytes:
    """Through TensorFlow, so that every path works that works in seqio."""
    with tf.io.gfile.GFile(path, "rb") as file:
        return file.read()


def _if_defined(id_: int | None) -> int | None:
    return None if id_ is None or id_ < 0 else int(id_)
