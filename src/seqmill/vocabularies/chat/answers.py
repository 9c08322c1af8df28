"""Finds the assistant's answers, each with its stop token, in a rendered conversation.

Generation marks say where they are. Without marks, the template is tried on placeholders, which
shows what it writes around each message. Where a conversation does not come out as those
surroundings with its own texts in between, as with tool calls, its beginnings are rendered too.
"""

import functools
import os
import re
from collections.abc import Collection
from typing import Any

from seqmill.errors import SpecError
from seqmill.vocabularies.chat.messages import ASSISTANT, BadConversation, Message
from seqmill.vocabularies.chat.template import Span, Template
from seqmill.vocabularies.special_tokens import any_of

_PLACEHOLDER = "\ufdd2{}\ufdd3"
_ANY_PLACEHOLDER = re.compile(_PLACEHOLDER.format(r"(\d+)"))
_USER = "user"
_NOT_FOUND = "the assistant's turns cannot be found in what the chat template makes of it"


class AnswerFinder:
    def __init__(self, template: Template, special: Collection[str], eos: str | None) -> None:
        self._template, self._eos = template, eos
        self._special = re.compile(any_of(special))
        self._next_special = re.compile(rf"\s*(?:{self._special.pattern})")
        self._surroundings = functools.lru_cache(maxsize=1024)(self._find_surroundings)
        try:
            if not template.has_marks:
                self._study_template()
            self.find(_placeholders((_USER, ASSISTANT) * 2), None)
        except BadConversation as problem:
            raise SpecError(
                f"no loss mask can be worked out for a simple conversation: {problem}.\n"
                "Give a `chat_template` that writes each message once and in order, or one that "
                "encloses each answer in {% generation %} and {% endgeneration %}."
            ) from None

    def find(self, messages: list[Message], tools: Any) -> tuple[str, list[Span]]:
        """The rendered text and its answers: one for each assistant turn, unless marks differ."""
        text, marked = self._template.render_marked(messages, tools)
        turns = [number for number, each in enumerate(messages) if each["role"] == ASSISTANT]
        self._check_shown(messages, text)
        if self._template.has_marks:
            if turns and not marked:
                raise BadConversation("the chat template's generation marks enclose none of it")
            return text, [(start, self._with_stop(text, start, stop)) for start, stop in marked]
        spans = None if tools else self._between_surroundings(text, messages)
        return text, self._by_beginnings(text, messages, tools, turns) if spans is None else spans

    def _check_shown(self, messages: list[Message], text: str) -> None:
        """Refuses what a template loses or garbles without complaint."""
        for message in messages:
            if message.get("tool_calls") and not self._template.shows_tool_calls:
                raise BadConversation("it has a tool call, which the chat template leaves out")
            parts = message.get("content")
            is_in_parts = isinstance(parts, list) and parts and isinstance(parts[0], dict)
            if is_in_parts and message["role"] != "tool" and str(parts) in text:
                raise BadConversation(
                    "a message's content is a list of parts, and the chat template takes only text"
                )

    def _study_template(self) -> None:
        """Learns what comes before an answer, and what ends one."""
        around = self._surroundings((_USER, ASSISTANT) * 2)
        if around is None:
            raise BadConversation("the chat template drops, repeats or reorders messages")
        question = _placeholders((_USER,))
        # The first answer shows the bare header. The last may have more, such as an empty <think>.
        before_answer = around[0] + question[0]["content"] + around[1]
        asked = self._template.render(question, None)
        prompted = self._template.render(question, None, to_be_answered=True)
        shared = len(_common(prompted, before_answer))
        # A prompt may go on further than a stored answer does, as with an opening <think>. And a
        # template may ignore the request for a prompt, although its answers have a header.
        self._only_in_prompt = prompted[shared:]
        after_prompt = before_answer[shared:]
        # Whitespace between the prompt and the answer, as after Mistral's [/INST], is the first
        # thing that a model has to write. Before a digit it is a token of its own.
        self._opening = after_prompt if after_prompt.isspace() and not self._only_in_prompt else ""
        self._missing_in_prompt = after_prompt if prompted == asked and not self._opening else ""
        header = prompted[len(_common(asked, prompted)) : shared] + self._missing_in_prompt
        self._header = header if self._special.search(header) else None
        self._closing = around[-1][: self._stop_in(around[-1])]
        self._earlier_closing = around[2][: self._closed_by(around[2])]

    def _stop_in(self, tail: str) -> int:
        """How much of what follows the last answer belongs to it: all up to its stop token."""
        tokens = list(self._special.finditer(tail))
        stop = next((each for each in tokens if each[0] == self._eos), tokens and tokens[0])
        return stop.end() if stop else len(tail.rstrip() or tail)

    def _with_stop(self, text: str, start: int, stop: int) -> int:
        """Takes in a stop token that comes right after the marks."""
        if self._last_tokens(text[start:stop]):
            return stop
        return found.end() if (found := self._next_special.match(text, stop)) else stop

    def _find_surroundings(self, roles: tuple[str, ...]) -> list[str] | None:
        """What the template writes before, between and after messages in these roles."""
        try:
            parts = _ANY_PLACEHOLDER.split(self._template.render(_placeholders(roles), None))
        except BadConversation:
            if roles == (_USER, ASSISTANT) * 2:
                raise
            return None
        return parts[::2] if parts[1::2] == list(map(str, range(len(roles)))) else None

    def _between_surroundings(self, text: str, messages: list[Message]) -> list[Span] | None:
        around = self._surroundings(tuple(each["role"] for each in messages))
        if around is None or not text.startswith(around[0]):
            return None
        spans, at = [], len(around[0])
        for message, after in zip(messages, around[1:], strict=True):
            if not isinstance(content := message.get("content"), str):
                return None
            if not text.startswith(content + after, at):
                content = content.strip()  # as many templates do
                if not text.startswith(content + after, at):
                    return None
            if message["role"] == ASSISTANT:
                start = at - len(self._opening) * text.endswith(self._opening, 0, at)
                spans.append((start, at + len(content) + self._closed_by(after)))
            at += len(content) + len(after)
        return spans if at == len(text) else None

    def _closed_by(self, after: str) -> int:
        """How much of the text after an answer belongs to it."""
        if self._closing and after.startswith(self._closing):
            return len(self._closing)
        shared = _common(after, self._closing)
        if tokens := list(self._special.finditer(shared)):
            return tokens[-1].end()
        # Some templates have one stop token for the last answer, and another for the others. In
        # some, nothing closes an answer, and a model stops by opening the next turn.
        may_differ = not self._closing or self._special.search(self._closing)
        other = self._next_special.match(after) if may_differ else None
        return other.end() if other else len(shared)

    def _by_beginnings(
        self, text: str, messages: list[Message], tools: Any, turns: list[int]
    ) -> list[Span]:
        spans: list[Span] = []
        for number, turn in enumerate(turns):
            is_last = turn + 1 == len(messages)
            ending_here = text if is_last else self._template.render(messages[: turn + 1], tools)
            if self._header and text.count(self._header) == len(turns):
                start = text.index(self._header, spans[-1][0] if spans else 0) + len(self._header)
                answer = ending_here.split(self._header, number + 1)[-1]
            else:
                prompt = self._template.render(messages[:turn], tools, to_be_answered=True)
                prompt = prompt.removesuffix(self._only_in_prompt) + self._missing_in_prompt
                if not (text.startswith(prompt) and ending_here.startswith(prompt)):
                    raise BadConversation(_NOT_FOUND)
                start, answer = len(prompt), ending_here[len(prompt) :]
            if spans and start < spans[-1][1]:
                raise BadConversation(_NOT_FOUND)
            spans.append((start, self._end_of(answer, text, start)))
        return spans

    def _end_of(self, answer: str, text: str, start: int) -> int:
        """Where the answer at `start` ends, given how it reads when it ends the conversation."""
        last_tokens = self._last_tokens(answer)
        eos_at = [at for at, each in enumerate(last_tokens) if each[0] == self._eos]
        for token in reversed(last_tokens[: eos_at[0] + 1] if eos_at else last_tokens):
            if text.startswith(answer[: token.end()], start):
                return start + token.end()
        whole = answer if self._closing.isspace() else answer.rstrip()
        if not last_tokens and text.startswith(whole, start):
            end = start + len(whole)
            return end if self._closing else self._with_stop(text, start, end)
        # The template writes an earlier answer otherwise, such as without its reasoning.
        stops = [
            *(token[0] for token in last_tokens[:1]),
            *self._special.findall(self._earlier_closing)[-1:],
        ]
        ends = [at + len(stop) for stop in stops if (at := text.find(stop, start)) >= 0]
        if not ends:
            raise BadConversation(_NOT_FOUND)
        return min(ends)

    def _last_tokens(self, text: str) -> list[re.Match[str]]:
        """The special tokens that the text ends with, whitespace aside."""
        last, end = [], len(text)
        for token in reversed(list(self._special.finditer(text))):
            if text[token.end() : end].strip():
                break
            last.append(token)
            end = token.start()
        return last[::-1]


def _placeholders(roles: tuple[str, ...]) -> list[Message]:
    return [{"role": role, "content": _PLACEHOLDER.format(at)} for at, role in enumerate(roles)]


def _common(one: str, other: str) -> str:
    return os.path.commonprefix([one, other])  # noqa: RUF071 (these are no paths)
