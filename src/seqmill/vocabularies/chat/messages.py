"""Brings the usual ways of storing a conversation into the form that chat templates take."""

from typing import Any

import msgspec

from seqmill.columns.batch import ABSENT

Message = dict[str, Any]

ASSISTANT = "assistant"

_ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys([ASSISTANT, "gpt", "chatgpt", "model", "bot"], ASSISTANT),
    **dict.fromkeys(["tool", "observation", "function_response"], "tool"),
    "system": "system",
}
_SHAREGPT_CALL = "function_call"
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


class BadConversation(Exception):
    """Its argument says what is wrong with one record, without quoting it."""


def as_messages(value: Any, column: str, role_of_text: str | None = None) -> list[Message]:
    """A column's value as messages. With `role_of_text`, plain text is one message in that role."""
    if isinstance(value, str) and role_of_text:
        return [{"role": role_of_text, "content": value}]
    return [
        _message(each, f"message {number} of {column!r}")
        for number, each in enumerate(_as_list(value, column, "messages"), 1)
    ]


def as_tools(value: Any, column: str) -> list[Any] | None:
    """A column's value as the schemas of tools. A record may have none."""
    is_empty = value is None or value is ABSENT or value in ("", "null")
    return None if is_empty else _as_list(value, column, "tools") or None


def is_trained(message: Message) -> bool:
    """OpenAI's format leaves an answer out of the loss with `weight: 0`."""
    return message["role"] == ASSISTANT and message.get("weight") != 0


def _as_list(value: Any, column: str, items: str) -> list[Any]:
    if value is None or value is ABSENT:
        raise BadConversation(f"field {column!r} is {'null' if value is None else 'missing'}")
    if not isinstance(value := _parsed(value), list):
        raise BadConversation(f"field {column!r} is not a list of {items}")
    return value


def _parsed(value: Any) -> Any:
    """A table holds a list or an object as JSON text."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except msgspec.DecodeError:
        return value


def _message(stored: Any, which: str) -> Message:
    if not isinstance(stored, dict):
        raise BadConversation(f"{which} is not an object")
    # Parquet gives every message every key, with null in those that it does not have.
    message = {key: value for key, value in stored.items() if value is not None}
    if "role" not in message and "from" in message:
        message["role"] = message.pop("from")
        if "value" in message:
            message["content"] = message.pop("value")
    if not isinstance(role := message.get("role"), str):
        raise BadConversation(f"{which} has neither a `role` nor a `from`")
    if role == _SHAREGPT_CALL:
        return _tool_calls(_parsed(message.get("content")), which)
    message["role"] = _ROLES.get(role.lower(), role)
    if "content" not in message and not message.get("tool_calls"):
        raise BadConversation(f"{which} has neither a `content` nor a `value`")
    if len(message) > 2 and (keys := [key for key in _REASONING_KEYS if key in message]):
        # Templates read an answer's reasoning under one of these two names.
        return {"thinking": message[keys[0]], **message, "reasoning_content": message[keys[0]]}
    return message


def _tool_calls(calls: Any, which: str) -> Message:
    calls = calls if isinstance(calls, list) else [calls]
    if not all(isinstance(call, dict) and "name" in call for call in calls):
        raise BadConversation(f"{which} is a function call, but not JSON with a `name`")
    tool_calls = [{"type": "function", "function": call} for call in calls]
    return {"role": ASSISTANT, "content": "", "tool_calls": tool_calls}
