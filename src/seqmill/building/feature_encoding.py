"""Makes one feature's ids and loss mask from the columns of a batch."""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.columns.batch import Batch, Column, python_values
from seqmill.columns.casting import TEXT, convert
from seqmill.columns.tokens import IGNORED_LABEL, Tokens
from seqmill.ragged import Ragged, alternating
from seqmill.spec.feature import Feature
from seqmill.vocabularies.base import UnencodableRows, refuse_marked
from seqmill.vocabularies.beginnings import tokens_within
from seqmill.vocabularies.chat.messages import ASSISTANT, BadConversation, as_messages, as_tools
from seqmill.vocabularies.special_tokens import TextEncoder, without_padding

_NUMBERS = pa.large_list(pa.int64())
_FLAGS = pa.large_list(pa.bool_())


class FeatureEncoder:
    """`written` are the special tokens that the task's steps write."""

    def __init__(self, name: str, feature: Feature, written: Collection[str]) -> None:
        self.feature, self._column, self._written = feature, feature.columns(name)[0], written
        self._vocabulary = feature.vocabulary
        self._chats = feature.chat_encoder() if feature.chat else None

    def typed_columns(self) -> dict[str, pa.DataType]:
        """The columns that `encode` wants as Arrow arrays."""
        if self._chats:
            return {}
        texts = filter(None, [self._column, self.feature.prompt])
        return dict.fromkeys(texts, self._vocabulary.input_type)

    def encode(self, batch: Batch, prefixes: np.ndarray | None) -> tuple[Tokens, pa.Array]:
        """The ids, and the texts that they stand for. Raises UnencodableRows.

        Ids with a loss mask are whole. Others lack their final EOS, which the reader adds.
        """
        feature = self.feature
        if self._chats:
            ids, texts = self._encode_chats(batch)
        elif feature.prompt:
            ids, texts = self._encode_completions(batch, feature.prompt)
        else:
            texts = batch.columns[self._column]
            ids = self._with_ready_mask(self._encode_texts(without_nulls(texts)), batch)
        # Text or ready ids may bring their own special tokens, which must not end up doubled.
        if feature.adds_eos:
            ids = self._ended(Tokens.of(without_padding(ids, self._vocabulary)))
        elif texts.type != TEXT:
            ids = Tokens.of(without_padding(ids, self._vocabulary))
        bos_id = self._vocabulary.bos_id if feature.adds_bos else None
        ids, present = ids.without_bos(bos_id), np.asarray(texts.is_valid())
        if prefixes is not None:
            ids = ids.prepend(prefixes[present], present)
        return ids if bos_id is None else ids.prepend(bos_id, present), texts

    def _ended(self, ids: Tokens) -> Tokens:
        if (eos_id := self._vocabulary.eos_id) is None:
            return ids
        if ids.mask is None:
            return ids.drop_last(ids.ends_with(eos_id))
        return ids.append(eos_id, ~ids.ends_with(eos_id))

    @functools.cached_property
    def _text_encoder(self) -> TextEncoder | None:
        """None if special tokens need no thought, because the vocabulary finds none in text."""
        meaning, vocabulary = self.feature.special_tokens, self._vocabulary
        may_have_marks = self._written and vocabulary.input_type == TEXT
        if vocabulary.tokens_found_in_text or meaning == "ids" or may_have_marks:
            return TextEncoder(vocabulary, meaning, self._written)
        return None

    def _encode_texts(self, texts: pa.Array) -> Tokens:
        if self._text_encoder is None:
            return Tokens.of(self._vocabulary.encode_batch(texts))
        ids = self._text_encoder.encode(texts)
        self._text_encoder.check(texts, ids)
        return Tokens.of(ids)

    def _encode_completions(self, batch: Batch, prompt: str) -> tuple[Tokens, pa.Array]:
        prompts: pa.Array = batch.columns[prompt]
        completions = batch.columns[self._column]
        if prompts.type == TEXT:
            # Encoded as one text, as the model will meet it. A token that lies across the end of
            # the prompt belongs to the completion.
            texts = pc.binary_join_element_wise(prompts, completions, pa.scalar("", TEXT))
            ids = self._encode_texts(texts)
            encoder = self._text_encoder
            alone = encoder.encode(prompts) if encoder else self._vocabulary.encode_batch(prompts)
            starts, stops = ids.offsets[:-1], ids.offsets[1:]
            untrained, _ = tokens_within(self._vocabulary, alone, ids.values, starts, stops)
        else:
            texts, alone = completions, self._encode_texts(prompts)
            ids, untrained = alone.followed_by(self._encode_texts(texts)), alone.lengths
        ids = dataclasses.replace(ids, mask=~alternating(untrained, ids.lengths - untrained))
        if self.feature.adds_eos and self._vocabulary.eos_id is not None:
            # To say nothing is an answer too, and all that there is to learn of it is the EOS.
            ids = ids.append(self._vocabulary.eos_id, ids.lengths == untrained, trained=True)
        return ids, texts

    def _with_ready_mask(self, ids: Tokens, batch: Batch) -> Tokens:
        if not (column := self.feature.loss_mask or self.feature.labels):
            return ids
        given = _numbers(batch, column)
        if len(unequal := np.flatnonzero(given.lengths != ids.lengths)):
            problem = f"field {column!r} has {{}} items for {{}} ids"
            problems = {
                int(row): problem.format(given.lengths[row], ids.lengths[row]) for row in unequal
            }
            raise UnencodableRows(problems, "Give one for each id")
        if self.feature.labels:
            mask = given.values != IGNORED_LABEL
            problem = f"label {{}} of {column!r} is neither its id nor {IGNORED_LABEL}"
            remedy = "Give labels that are not shifted, as transformers takes them"
            refuse_marked(ids, mask & (given.values != ids.values), problem, remedy)
        else:
            mask = given.values == 1
            problem = f"item {{}} of {column!r} is neither 0 nor 1"
            refuse_marked(ids, ~mask & (given.values != 0), problem, "For labels, use `labels`")
        return dataclasses.replace(ids, mask=mask)

    def _encode_chats(self, batch: Batch) -> tuple[Tokens, pa.Array]:
        assert self._chats is not None
        prompt, tools = self.feature.prompt, self.feature.tools
        columns = (_objects(batch.column(name or "")) for name in (self._column, prompt, tools))
        chats, problems = [], {}
        for row, (chat, opening, offered) in enumerate(zip(*columns, strict=True)):
            try:
                messages = as_messages(chat, self._column, ASSISTANT if prompt else None)
                before = as_messages(opening, prompt, "user") if prompt else []
                if before and messages[: len(before)] != before:  # unless the chat repeats it
                    messages = before + messages
                schemas = as_tools(offered, tools) if tools else None
                chats.append(self._chats.render(messages, schemas, len(before)))
            except BadConversation as problem:
                problems[row] = f"{problem}{batch.hint_for(self._column).rstrip('.')}"
        if problems:
            raise UnencodableRows(problems, "Fix the conversation")
        texts = pa.array([chat.text for chat in chats], TEXT)
        return self._chats.encode(chats, texts), texts


def without_nulls(texts: pa.Array) -> pa.Array:
    if not texts.null_count:
        return texts
    return texts.fill_null(pa.scalar("" if texts.type == TEXT else [], texts.type))


def _objects(column: Column) -> list[Any]:
    """The column's values. In Arrow, each object has null under the keys that only others have."""

    def without_null_keys(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_null_keys(each) for key, each in value.items() if each is not None}
        return list(map(without_null_keys, value)) if isinstance(value, list) else value

    # Only tool calls and schemas are nested. `as_messages` sees to the keys of a message itself.
    is_nested = not isinstance(column, list) and str(column.type).count("struct<") > 1
    return without_null_keys(python_values(column)) if is_nested else python_values(column)


def _numbers(batch: Batch, name: str) -> Ragged:
    """A column of lists of whole numbers or booleans."""
    column = batch.column(name)
    first = python_values(column[:1])[0]
    has_flags = isinstance(first, list) and any(isinstance(each, bool) for each in first[:1])
    types = [_FLAGS, _NUMBERS] if has_flags else [_NUMBERS, _FLAGS]
    lists = convert(column, types[0])[0].cast(_NUMBERS)
    if lists.null_count:
        lists = pc.if_else(lists.is_valid(), lists, convert(column, types[1])[0].cast(_NUMBERS))
    if lists.null_count:
        problem = f"field {name!r} is missing, or is not a list of numbers{batch.hint_for(name)}"
        rows = np.flatnonzero(lists.is_null()).tolist()
        raise UnencodableRows(dict.fromkeys(rows, problem), "Fix the record")
    return Ragged.from_lengths(lists.flatten().to_numpy(), pc.list_value_length(lists))
