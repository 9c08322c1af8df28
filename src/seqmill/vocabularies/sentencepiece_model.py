"""A loaded SentencePiece model. Importing this module imports the library."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import sentencepiece
from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import (  # type: ignore[attr-defined]
    ModelProto,
    NormalizerSpec,
)

from seqmill.columns.casting import TEXT
from seqmill.errors import DataError
from seqmill.ragged import Ragged
from seqmill.records.encoding import from_binary
from seqmill.vocabularies.bpe_words import BpeWords
from seqmill.vocabularies.model_file import Unusable, shared
from seqmill.vocabularies.words import joined
from seqmill.vocabularies.wordwise.encoder import Encoder, Unsupported, break_even

SMALLEST_WORDWISE_BATCH = 4096  # in bytes; on fewer, the calls cost more than they save

# A check is made each time that a sample is due. Smaller ones would find the library's data cold.
_SAMPLE_BYTES, _CHECKED_ONE_IN = 32 << 10, 512
_LONGEST_CHECKED_BYTES = 1 << 20

_Piece = ModelProto.SentencePiece
_GIVE_THE_MODEL = "Give the whole `.model` file that training wrote"


class Model:
    def __init__(self, content: bytes, extra_ids: int) -> None:
        self._proto = _parse(content)
        for number in reversed(range(extra_ids)):
            self._proto.pieces.add(piece=f"▁<extra_id_{number}>", score=0, type=_Piece.USER_DEFINED)
        try:
            self.processor = _load(self._proto)
        except (RuntimeError, ValueError) as error:
            if extra_ids and "<extra_id_" in str(error):
                raise Unusable("it has extra ids of its own", "Remove `extra_ids`") from None
            raise Unusable(f"it is damaged ({str(error).strip()})", _GIVE_THE_MODEL) from None
        self._break_even = break_even(self._proto)
        self._bytes_to_check = _SAMPLE_BYTES
        self._rng = np.random.default_rng(0)

    def encode(self, texts: pa.Array) -> Ragged:
        """The same ids either way: from the library at first, and compiled once that pays."""
        is_utf8, texts = texts.type == TEXT, texts.cast(pa.large_binary())
        if texts.nbytes < SMALLEST_WORDWISE_BATCH:
            return self._encode_by_library(texts)
        if self._break_even.is_reached(texts.nbytes):
            ids = self._encode_compiled(texts)
            self._check_sample(texts, ids)
            return ids
        if is_utf8 and self._bpe_words:
            return self._bpe_words.encode(self._normalize(texts))
        return self._encode_by_library(texts)

    def _encode_compiled(self, texts: pa.Array) -> Ragged:
        if self._compiled is None:
            return self._encode_by_library(texts)
        ids, refused = self._compiled.encode(from_binary(texts))
        if not len(refused):
            return ids
        order = np.arange(len(ids))
        order[refused] = len(ids) + np.arange(len(refused))
        return Ragged.concatenate([ids, self._encode_by_library(texts.take(refused))]).take(order)

    @functools.cached_property
    def _compiled(self) -> Encoder | None:
        try:
            return Encoder(self._proto)
        except Unsupported:
            return None

    @functools.cached_property
    def _bpe_words(self) -> BpeWords | None:
        proto, trainer = self._proto, self._proto.trainer_spec
        # BPE splits an unused piece the way that it was last merged, anywhere in the row.
        if trainer.model_type != trainer.BPE or any(
            piece.type == _Piece.UNUSED for piece in proto.pieces
        ):
            return None
        spaces_only = NormalizerSpec(
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            escape_whitespaces=proto.normalizer_spec.escape_whitespaces,
        )
        bare = _load(
            ModelProto(pieces=proto.pieces, trainer_spec=trainer, normalizer_spec=spaces_only)
        )
        pieces = [piece.piece for piece in proto.pieces if piece.type != _Piece.BYTE]
        return BpeWords(pieces, bare.unk_id(), functools.partial(_encode_rows, bare))

    def _normalize(self, texts: pa.Array) -> Ragged:
        """The rows as the model sees them, except that `▁` may still be a space."""
        spec = self._proto.normalizer_spec
        space_is_suffix = self._proto.trainer_spec.treat_whitespace_as_suffix
        if spec.precompiled_charsmap or spec.remove_extra_whitespaces or space_is_suffix:
            return joined(self.processor.normalize(texts.to_pylist()), np.uint8)
        rows = from_binary(texts)
        return rows.prepend(ord(" "), rows.lengths > 0) if spec.add_dummy_prefix else rows

    def _encode_by_library(self, texts: pa.Array) -> Ragged:
        return joined(_encode_rows(self.processor, texts.to_pylist()), np.int32)

    def _check_sample(self, texts: pa.Array, ids: Ragged) -> None:
        """Compares some random rows with the library, which may have been built in another way."""
        self._bytes_to_check += texts.nbytes // _CHECKED_ONE_IN
        if self._bytes_to_check < _SAMPLE_BYTES or not len(texts):
            return
        count = min(len(texts), len(texts) * self._bytes_to_check // texts.nbytes + 1)
        rows = self._rng.choice(len(texts), count, replace=False)
        if from_binary(texts).lengths[rows].max() <= _LONGEST_CHECKED_BYTES:
            sample, found = texts.take(rows), ids.take(rows)
        else:  # the library takes 30 bytes of memory for each byte of a row
            heads = (from_binary(texts)[row][:_LONGEST_CHECKED_BYTES].tobytes() for row in rows)
            sample = pa.array([head.decode(errors="ignore") for head in heads], pa.large_binary())
            found = self._encode_compiled(sample)
        self._bytes_to_check -= sample.nbytes
        expected = self._encode_by_library(sample)
        for row in range(len(sample)):
            if not np.array_equal(found[row], expected[row]):
                raise DataError(
                    f"seqmill's compiled tokenizer and sentencepiece {sentencepiece.__version__} "
                    f"give different ids for the text that starts {sample[row].as_py()[:60]!r}.\n"
                    "Set NUMBA_DISABLE_JIT=1 to tokenize with the library alone, and report this."
                )


load_model = shared(Model)


def _parse(content: bytes) -> Any:
    try:
        proto = ModelProto.FromString(content)
    except DecodeError:
        raise Unusable("it is damaged, or no SentencePiece model", _GIVE_THE_MODEL) from None
    # The library loads a file that was cut between two pieces, and then gives other ids.
    if not proto.HasField("normalizer_spec"):
        raise Unusable("it is cut short, or no SentencePiece model", _GIVE_THE_MODEL)
    return proto


def _load(proto: Any) -> Any:
    return sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())


def _encode_rows(processor: Any, rows: list[bytes]) -> list[bytes]:
    """Each row's ids, packed as int32.

    This is the call behind `encode(return_type="numpy")` in the pinned release. The array that
    `encode` then makes for each row would cost up to half as much again on short rows.
    """
    threads, sampling, bos_eos_reverse = (1, None), (False, 0, 0.0), (False, False, False)
    buffers = processor._processor._EncodeAsBufferBatch(rows, *threads, *sampling, *bos_eos_reverse)
    return list(map(bytes, buffers))
