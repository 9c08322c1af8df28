"""Reads the files beside a `tokenizer.json`, which say what its tokens are for."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from seqmill.vocabularies.model_file import Unusable, text_of

TOKENIZER = "tokenizer.json"
_CONFIG, _TOKEN_MAP = "tokenizer_config.json", "special_tokens_map.json"
_TEMPLATE, _MODEL_CONFIG = "chat_template.jinja", "config.json"
COMPANIONS = (_CONFIG, _TOKEN_MAP, _TEMPLATE, _MODEL_CONFIG)

_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class _Token(msgspec.Struct):
    content: str


class _NamedTemplate(msgspec.Struct):
    name: str
    template: str


class _Roles(msgspec.Struct):
    bos_token: str | _Token | None = None
    eos_token: str | _Token | None = None
    pad_token: str | _Token | None = None
    unk_token: str | _Token | None = None
    sep_token: str | _Token | None = None
    cls_token: str | _Token | None = None
    mask_token: str | _Token | None = None

    def named(self) -> dict[str, str]:
        roles = {role: getattr(self, role) for role in _Roles.__struct_fields__}
        return {role: getattr(token, "content", token) for role, token in roles.items() if token}


class _Config(_Roles):
    add_bos_token: bool | None = None
    added_tokens_decoder: dict[int, dict[str, Any]] = {}
    chat_template: str | list[_NamedTemplate] | None = None


class _AddedTokens(msgspec.Struct):
    added_tokens: list[_Token] = []


@dataclasses.dataclass(frozen=True)
class TokenizerConfig:
    tokens: dict[str, str]  # by role, such as `eos_token`
    model_ids: dict[str, int]  # by role, from the model's config.json
    adds_bos: bool
    added_tokens: dict[int, dict[str, Any]]
    chat_templates: dict[str, str]  # by name; a model with only one calls it `default`

    @classmethod
    def parse(cls, files: Mapping[str, bytes]) -> Self:
        """`files` holds the content of those of `COMPANIONS` that exist."""
        config, model = _parse(files, _CONFIG, _Config), _parse(files, _MODEL_CONFIG, dict)
        older = _parse(files, _TOKEN_MAP, _Roles).named()
        # As in transformers, the older file wins over a config that does not list its added tokens.
        tokens = older | config.named() if config.added_tokens_decoder else config.named() | older
        if _TEMPLATE in files:
            templates = {"default": text_of(files[_TEMPLATE])}
        elif isinstance(config.chat_template, str):
            templates = {"default": config.chat_template}
        else:
            templates = {each.name: each.template for each in config.chat_template or ()}
        # A role that the tokenizer's config sets to null has no token, whatever the model says.
        mentioned = _parse(files, _CONFIG, dict)
        model_ids = {
            role: id_
            for role in _Roles.__struct_fields__
            if isinstance(id_ := model.get(f"{role}_id"), int) and role not in mentioned
        }
        added = config.added_tokens_decoder
        return cls(tokens, model_ids, bool(config.add_bos_token), added, templates)

    def completed(self, tokenizer: bytes) -> bytes:
        """The `tokenizer.json`, with any added tokens that only the config lists."""
        if not self.added_tokens:
            return tokenizer
        try:
            listed = msgspec.json.decode(text_of(tokenizer), type=_AddedTokens).added_tokens
        except msgspec.DecodeError:
            return tokenizer  # loading it will say what is wrong
        known = {token.content for token in listed}
        missing = [
            {"id": id_, **dict.fromkeys(_TOKEN_FLAGS, False), **token}
            for id_, token in sorted(self.added_tokens.items())
            if token.get("content") not in known
        ]
        if not missing:
            return tokenizer
        whole = msgspec.json.decode(text_of(tokenizer))
        whole["added_tokens"] = [*whole.get("added_tokens", ()), *missing]
        return msgspec.json.encode(whole)


def _parse(files: Mapping[str, bytes], name: str, type_: type) -> Any:
    try:
        return msgspec.json.decode(text_of(files.get(name, b"{}")), type=type_)
    except msgspec.DecodeError as error:
        problem = f"the {name} beside it cannot be read ({error})"
        raise Unusable(problem, "Mend that file, or download it again") from None
