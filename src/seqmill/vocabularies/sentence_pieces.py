"""SentencePiece vocabularies."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from seqmill.options import NOT_IN_DEFINITION, Location, options
from seqmill.ragged import Ragged
from seqmill.vocabularies.base import ExtraIds
from seqmill.vocabularies.model_file import FileVocabulary, naming_file
from seqmill.vocabularies.training import SentencePieceTraining

if TYPE_CHECKING:
    from seqmill.vocabularies.sentencepiece_model import Model


@options
class SentencePieceVocabulary(FileVocabulary):
    """A SentencePiece model. `<extra_id_0>` is the last id, and the other extra ids count down."""

    path: Location
    extra_ids: ExtraIds = 0
    train: SentencePieceTraining | None = dataclasses.field(
        default=None, kw_only=True, metadata=NOT_IN_DEFINITION
    )

    @functools.cached_property
    def _model(self) -> "Model":
        from seqmill.vocabularies.sentencepiece_model import load_model

        with naming_file(self.path):
            return load_model(self.content, self.extra_ids)

    @property
    def settings(self) -> dict[str, Any]:
        return {"extra_ids": self.extra_ids}

    @property
    def library_versions(self) -> dict[str, str]:
        import sentencepiece

        return {"sentencepiece": sentencepiece.__version__}

    @property
    def vocab_size(self) -> int:
        return self._model.processor.get_piece_size()

    @property
    def pad_id(self) -> int | None:
        return _if_defined(self._model.processor.pad_id())

    @property
    def eos_id(self) -> int | None:
        return _if_defined(self._model.processor.eos_id())

    @property
    def bos_id(self) -> int | None:
        return _if_defined(self._model.processor.bos_id())

    @property
    def unk_id(self) -> int | None:
        return _if_defined(self._model.processor.unk_id())

    @functools.cached_property
    def named_sentinels(self) -> tuple[int, ...]:
        return () if self.extra_ids else self._find_sentinels()

    def encode_batch(self, texts: pa.Array) -> Ragged:
        return self._model.encode(texts)

    def decode(self, ids: Sequence[int]) -> str:
        # Embedding tables are often padded, so a model can emit ids past the last piece.
        known, unk_id = range(self.vocab_size), self.unk_id
        return self._model.processor.decode(
            [id_ if id_ in known else unk_id for id_ in self._text_ids(ids)]
        )

    def id_to_token(self, id_: int) -> str:
        return self._model.processor.id_to_piece(int(id_))

    def token_to_id(self, token: str) -> int | None:
        # The piece of an extra id is spelled `▁<extra_id_0>`, but users write it without the `▁`.
        for piece in (token, f"▁{token}") if token.startswith("<extra_id_") else (token,):
            if self.id_to_token(id_ := self._model.processor.piece_to_id(piece)) == piece:
                return id_
        return None


def _if_defined(id_: int) -> int | None:
    return id_ if id_ >= 0 else None
