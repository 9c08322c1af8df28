"""Turns conversations into ids with a loss mask."""

import bisect
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from seqmill.columns.casting import TEXT
from seqmill.columns.tokens import Tokens
from seqmill.ragged import Ragged, ranges
from seqmill.vocabularies.base import UnencodableRows, Vocabulary
from seqmill.vocabularies.beginnings import tokens_within
from seqmill.vocabularies.chat.answers import AnswerFinder
from seqmill.vocabularies.chat.messages import ASSISTANT, BadConversation, Message, is_trained
from seqmill.vocabularies.chat.template import Span, Template
from seqmill.vocabularies.special_tokens import (
    Meaning,
    TextEncoder,
    marked,
    spelled_tokens,
    unmarked,
)


@dataclasses.dataclass(frozen=True)
class Rendered:
    text: str
    answers: list[Span]  # those that are trained on


class ChatEncoder:
    """`templates` has one called `default`, and may have a `tool_use` for chats with tools."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        templates: Mapping[str, str],
        variables: Mapping[str, Any],
        meaning: Meaning | None,
    ) -> None:
        self._vocabulary, special = vocabulary, spelled_tokens(vocabulary)
        self._encoder = TextEncoder(vocabulary, meaning, written=special)
        self._is_special = np.zeros(vocabulary.vocab_size, bool)
        self._is_special[list(special.values())] = True
        eos = vocabulary.tokens_by_role.get("eos_token")
        self._finders = {
            name: AnswerFinder(Template(source, variables), special, eos)
            for name, source in templates.items()
        }

    def render(self, messages: list[Message], tools: Any, untrained: int = 0) -> Rendered:
        """The first `untrained` messages are a prompt, whose answers are not trained on."""
        if self._encoder.meaning == "ids":
            messages, tools = unmarked([messages, tools])
        elif tools or not self._is_plain(messages):
            messages, tools = marked([messages, tools], self._encoder.any_token)
        finder = (tools and self._finders.get("tool_use")) or self._finders["default"]
        text, answers = finder.find(messages, tools) if messages else ("", [])
        trained = [
            number >= untrained and is_trained(message)
            for number, message in enumerate(messages)
            if message["role"] == ASSISTANT
        ]
        if all(trained):
            return Rendered(text, answers)
        if len(answers) != len(trained):
            raise BadConversation(
                "some of its answers are not to be trained on, and the chat template's generation "
                "marks do not show which answer they belong to"
            )
        return Rendered(text, [span for span, keep in zip(answers, trained, strict=True) if keep])

    def _is_plain(self, messages: list[Message]) -> bool:
        """A quick look that spares most chats the marking: all text, and no special token."""
        try:
            text = " ".join([value for message in messages for value in message.values()])
        except TypeError:
            return False
        return not self._encoder.any_token.search(text)

    def encode(self, chats: Sequence[Rendered], texts: pa.Array) -> Tokens:
        """`texts` holds the text of each chat."""
        ids = self._encoder.encode(texts)
        self._encoder.check(texts, ids, ends_are_ids=False)
        starts, stops = self._token_places(chats, ids).reshape(-1, 2).T
        mask = np.zeros(len(ids.values), bool)
        mask[ranges(starts, np.maximum(stops - starts, 0))] = True
        return Tokens(ids.values, ids.offsets, mask)

    def _token_places(self, chats: Sequence[Rendered], ids: Ragged) -> np.ndarray:
        """Where in `ids.values` each answer starts and stops.

        Tokenizers need not say which characters a token came from. But special tokens can be
        matched by counting. From the last one before a place, the text up to that place is encoded
        again, which shows how many ids lie before it.
        """
        special = np.flatnonzero(self._is_special.take(ids.values))
        special_offsets, special_places = special.searchsorted(ids.offsets), special.tolist()
        # Each is encoded once. Most are the same few characters, such as an answer's header.
        lead_ups: dict[str, int] = {}
        places, which, rows = [], [], []
        for row, chat in enumerate(chats):
            anchors = self._encoder.id_spans(chat.text)
            in_ids = special_places[special_offsets[row] : special_offsets[row + 1]]
            anchor_ends = [end for _, end in anchors] if len(anchors) == len(in_ids) else []
            for edge in (edge for answer in chat.answers for edge in answer):
                last = bisect.bisect_right(anchor_ends, edge) - 1
                lead_up = chat.text[anchors[last][0] if last >= 0 else 0 : edge]
                places.append(in_ids[last] if last >= 0 else ids.offsets[row])
                which.append(lead_ups.setdefault(lead_up, len(lead_ups)))
                rows.append(row)
        try:
            encoded = self._encoder.encode(pa.array(list(lead_ups), TEXT)).take(
                np.array(which, int)
            )
        except UnencodableRows as error:
            failed = (row for row, each in zip(rows, which, strict=True) if each in error.problems)
            problem = "an answer starts or ends inside a word of the vocabulary"
            raise UnencodableRows(dict.fromkeys(failed, problem), "Change the template") from None
        firsts, row_ends = np.array(places, int), ids.offsets[1:][np.array(rows, int)]
        before, is_across = tokens_within(self._vocabulary, encoded, ids.values, firsts, row_ends)
        # A token that lies across an answer's start or stop belongs to the answer.
        before[1::2] += is_across[1::2]
        return np.minimum(firsts + before, row_ends)
