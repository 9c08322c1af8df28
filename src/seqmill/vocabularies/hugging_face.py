"""The tokenizer of a Hugging Face model."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from seqmill import storage
from seqmill.options import Location, options
from seqmill.ragged import Ragged
from seqmill.vocabularies.base import NO_TOKEN
from seqmill.vocabularies.hugging_face_config import COMPANIONS, TOKENIZER, TokenizerConfig
from seqmill.vocabularies.model_file import (
    FileVocabulary,
    Unusable,
    find_files,
    naming_file,
    read_file,
)

if TYPE_CHECKING:
    from seqmill.vocabularies.hugging_face_model import Model

_USUAL_TOKENS = {
    "eos_token": ("</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>", "[EOS]", "[SEP]"),
    "bos_token": ("<s>", "<bos>", "<|startoftext|>", "<|begin_of_text|>", "[BOS]", "[CLS]"),
    "pad_token": ("<pad>", "<|pad|>", "<|padding|>", "[PAD]"),
}


@options
class HuggingFaceVocabulary(FileVocabulary):
    """A model's repository or folder, or a `tokenizer.json`.

    A special token that is not named here is the one that the model's files name. Failing that, it
    is the one that the post-processor or padding uses, or the only one with a usual spelling.
    """

    path: Location
    _: dataclasses.KW_ONLY
    eos_token: str | None = None
    bos_token: str | None = None
    pad_token: str | None = None

    @functools.cached_property
    def content(self) -> bytes:
        tokenizer = super().content
        with naming_file(self.path):
            return self._config.completed(tokenizer)

    def _is_folder(self) -> bool:
        if self.path.endswith(".json"):
            return False
        return self.path.startswith("hf://") or storage.stat(self.path) is None

    def _missing_file(self) -> Unusable:
        if not self._is_folder():
            return super()._missing_file()
        remedy = "Correct its `path`, or write one with the tokenizer's `save_pretrained`"
        return Unusable(f"there is no {TOKENIZER} there", remedy)

    def _find_files(self) -> list[storage.File | None]:
        folder, _, name = self.path.rpartition("/")
        if self._is_folder():
            folder, name = self.path.rstrip("/"), TOKENIZER
        return find_files(folder, (name, *COMPANIONS) if name == TOKENIZER else (name,))

    @functools.cached_property
    def _config(self) -> TokenizerConfig:
        with naming_file(self.path):
            found = zip(COMPANIONS, self._files[1:], strict=False)
            return TokenizerConfig.parse({name: read_file(file) for name, file in found if file})

    def __getstate__(self) -> dict[str, Any]:
        config = {"_config": self._config} if "content" in vars(self) else {}
        return super().__getstate__() | config

    @functools.cached_property
    def _model(self) -> "Model":
        with naming_file(self.path):
            from seqmill.vocabularies.hugging_face_model import load_model

            return load_model(self.content)

    @property
    def settings(self) -> dict[str, Any]:
        settings = {role: getattr(self, role) for role in _USUAL_TOKENS}
        # `content` is the tokenizer.json alone, so what the other files change is noted here. A BOS
        # that is the EOS adds nothing to that, and the pad id is never stored.
        for role, id_ in [("eos_token", self.eos_id), ("bos_token", self.bos_id)]:
            if settings[role] is None and id_ is not None:
                alone = self._from_tokenizer(role)
                if id_ != alone and (role, id_, alone) != ("bos_token", self.eos_id, None):
                    settings[role] = self.id_to_token(id_)
        return settings

    @property
    def vocab_size(self) -> int:
        return self._model.size

    @functools.cached_property
    def pad_id(self) -> int | None:
        return self._special_id("pad_token")

    @functools.cached_property
    def eos_id(self) -> int | None:
        return self._special_id("eos_token")

    @functools.cached_property
    def bos_id(self) -> int | None:
        return self._special_id("bos_token")

    @property
    def unk_id(self) -> int | None:
        return self._model.unk_id

    @property
    def adds_bos(self) -> bool:
        is_added = self._config.adds_bos or bool(self._model.used_as["bos_token"])
        return is_added and self.bos_id is not None

    @functools.cached_property
    def tokens_found_in_text(self) -> Mapping[str, int]:
        with_role = {self.eos_id, self.bos_id, self.pad_id}
        ids = self._model.ids
        # The unknown token is left out, since text that does not spell it can give its id.
        return {
            token: ids[token]
            for token, is_special in self._model.added_tokens.items()
            if ids[token] in with_role or (is_special and ids[token] != self.unk_id)
        }

    @property
    def chat_templates(self) -> Mapping[str, str]:
        return self._config.chat_templates

    @property
    def tokens_by_role(self) -> dict[str, str]:
        return self._config.tokens | super().tokens_by_role

    @functools.cached_property
    def named_sentinels(self) -> tuple[int, ...]:
        return self._find_sentinels()

    def _special_id(self, role: str) -> int | None:
        ids, named = self._model.ids, getattr(self, role)
        if named is None:
            found = self._from_tokenizer(role)
            # What the post-processor puts before every text is the BOS, whatever has that name.
            if role == "bos_token" and self._model.used_as[role]:
                return found
            named = self._config.tokens.get(role)
        if named is None:
            of_model = self._config.model_ids.get(role)
            is_added = of_model in map(ids.get, self._model.added_tokens)
            return of_model if found is None and is_added else found
        if named not in ids:
            with naming_file(self.path):
                raise Unusable(f"it does not have the `{role}` {named!r}", "Name another")
        return ids[named]

    def _from_tokenizer(self, role: str) -> int | None:
        """The token for a role, as far as the tokenizer.json alone shows it."""
        model = self._model
        if len(used := model.used_as[role]) > 1:
            tokens = " ".join(map(self.id_to_token, used))
            with naming_file(self.path):
                raise Unusable(
                    f"its post-processor adds {tokens} on one side, where a feature adds one token",
                    f"Name that one as `{role}`, and put the others into the text",
                )
        usual = [model.ids[token] for token in _USUAL_TOKENS[role] if token in model.added_tokens]
        return found[0] if len(found := used or usual) == 1 else None

    def encode_batch(self, texts: pa.Array) -> Ragged:
        return self._model.encode(texts.to_pylist())

    def encode_tagged(self, texts: list[str]) -> Ragged:
        return self._model.encode_tagged(texts, tuple(self.tokens_found_in_text))

    def decode(self, ids: Sequence[int]) -> str:
        return self._model.tokenizer.decode(self._text_ids(ids), skip_special_tokens=False)

    def spell(self, ids: Sequence[int]) -> str:
        return self._model.tokenizer.decode(list(map(int, ids)), skip_special_tokens=False)

    def id_to_token(self, id_: int) -> str:
        # The ids of a file need not be consecutive.
        return self._model.tokenizer.id_to_token(id_) or NO_TOKEN

    def token_to_id(self, token: str) -> int | None:
        return self._model.ids.get(token)
