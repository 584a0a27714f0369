"""Repairs a message history so that it is valid for any provider."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from workbench.core.messages import AssistantMessage, Message, MessagePart, TextPart, ToolCall, ToolResult, UserMessage
from workbench.core.text import encode_json, replace_lone_surrogates
from workbench.providers.images import build_image_messages, collect_images
from workbench.providers.vendors import VendorQuirks

MISSING_RESULT_TEXT = "The call was interrupted and its result is lost. It may or may not have taken effect."
EMPTY_OUTPUT_TEXT = "(no output)"
IMAGE_PLACEHOLDER_TEXT = "(an image)"
CONTINUE_MESSAGE = UserMessage("Continue.")
_ACKNOWLEDGEMENT_MESSAGE = AssistantMessage((TextPart("Noted."),))
_PORTABLE_ID_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,40}")
_SHORT_ID_PATTERN = re.compile(r"[A-Za-z0-9]{9}")


class _RepairedPrefix(Struct, frozen=True):
    """A cached, repaired prefix of the history, which later messages cannot change."""

    raw: list[Message] = []
    repaired: list[Message] = []
    call_ids: frozenset[str] = frozenset()


class HistoryRepairer:
    """Rewrites a message history so that every provider accepts it.

    The result starts with a user message and alternates roles, each call is followed by exactly one result, and no
    message is empty. Reasoning and `extra` data are kept only in replies from the model `origin`.
    """

    def __init__(self, origin: str | None, quirks: VendorQuirks, images_in_results: bool = True) -> None:
        self._origin = origin
        self._quirks = quirks
        self._images_in_results = images_in_results
        self._cached_prefix = _RepairedPrefix()  # replaced, never mutated: other threads may be reading it

    def repair_messages(self, messages: Sequence[Message]) -> list[Message]:
        raw, prefix = list(messages), self._cached_prefix
        prefix_length = len(prefix.raw)
        if not (prefix_length < len(raw) and _is_reply(raw[prefix_length]) and raw[:prefix_length] == prefix.raw):
            prefix, prefix_length = _RepairedPrefix(), 0
        repaired, call_ids = list(prefix.repaired), set(prefix.call_ids)
        reply_indexes = [index for index in range(prefix_length, len(raw)) if _is_reply(raw[index])]
        if not repaired:
            repaired.append(
                _merge_user_messages(raw[: reply_indexes[0] if reply_indexes else None]) or CONTINUE_MESSAGE
            )
        for start, end in pairwise([*reply_indexes, len(raw)]):
            if end == len(raw):
                self._cached_prefix = _RepairedPrefix(raw[:start], list(repaired), frozenset(call_ids))
            repaired += self._repair_exchange(raw[start], raw[start + 1 : end], call_ids)
        return repaired

    def _repair_exchange(
        self, reply: Message, following_messages: list[Message], call_ids: set[str]
    ) -> Iterator[Message]:
        assert isinstance(reply, AssistantMessage)
        unmatched_results = [message for message in following_messages if isinstance(message, ToolResult)]
        parts, results = [], []
        for part in _select_sendable_parts(reply, is_same_model=reply.origin == self._origin):
            if isinstance(part, ToolCall):
                call_id = self._allocate_call_id(part.id, call_ids)
                results.append(replace(_pop_result(part.id, unmatched_results), call_id=call_id))
                part = ToolCall(
                    call_id, _sanitize_tool_name(part.name), normalize_arguments(part.arguments), part.extra
                )
            parts.append(part)
        yield AssistantMessage(tuple(parts), reply.origin)
        if not self._images_in_results and (image_messages := build_image_messages(results)):
            results = [replace(result, images=()) for result in results]
            following_messages = [*image_messages, *following_messages]
        yield from results
        user_message = _merge_user_messages(following_messages)
        if user_message and results and self._quirks.no_user_after_tool:
            yield _ACKNOWLEDGEMENT_MESSAGE
        if user_message or not results:
            yield user_message or CONTINUE_MESSAGE

    def _allocate_call_id(self, call_id: str, used_ids: set[str]) -> str:
        """Return `call_id`, or a hash of it if it is invalid or in `used_ids`, and add the result to `used_ids`.

        The ID is deterministic, so that a resumed conversation still hits the prompt cache.
        """
        id_pattern = _SHORT_ID_PATTERN if self._quirks.short_call_ids else _PORTABLE_ID_PATTERN
        while call_id in used_ids or not id_pattern.fullmatch(call_id):
            call_id = hashlib.sha256(f"{call_id!a}{len(used_ids)}".encode()).hexdigest()[:9]
        used_ids.add(call_id)
        return call_id


def normalize_arguments(arguments: str) -> str:
    """Return `arguments` if it is the text of a JSON object, or "{}" otherwise."""
    try:
        msgspec.json.decode(arguments, type=dict)
    except ValueError, RecursionError:
        try:  # `json` accepts lone surrogates, as the executor did when it ran the call
            text = encode_json(json.loads(arguments), allow_nan=False)
        except ValueError, RecursionError:
            return "{}"
        return text if text.startswith("{") else "{}"
    return arguments


def _is_reply(message: Message) -> bool:
    return isinstance(message, AssistantMessage) and any(map(_has_content, message.parts))


def _has_content(part: MessagePart) -> bool:
    return isinstance(part, ToolCall) or (isinstance(part, TextPart) and bool(part.text.strip()))


def _select_sendable_parts(reply: AssistantMessage, is_same_model: bool) -> list[MessagePart]:
    parts: list[MessagePart] = []
    for part in reply.parts:
        if isinstance(part, TextPart):
            if _has_content(part):
                parts.append(TextPart(replace_lone_surrogates(part.text), part.extra if is_same_model else {}))
        elif isinstance(part, ToolCall):
            parts.append(part if is_same_model else replace(part, extra={}))
        elif is_same_model and part.extra:  # truncated reasoning has no `extra`
            parts.append(part)
    while not _has_content(parts[-1]):  # providers reject trailing reasoning
        parts.pop()
    return parts


def _pop_result(call_id: str, unmatched_results: list[ToolResult]) -> ToolResult:
    for index, result in enumerate(unmatched_results):
        if result.call_id == call_id:
            del unmatched_results[index]
            return replace(
                result, text=replace_lone_surrogates(result.text) if result.text.strip() else EMPTY_OUTPUT_TEXT
            )
    return ToolResult(call_id, MISSING_RESULT_TEXT, is_error=True)


def _sanitize_tool_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def _merge_user_messages(messages: list[Message]) -> UserMessage | None:
    user_messages = [message for message in messages if isinstance(message, UserMessage)]
    text = "\n\n".join(message.text for message in user_messages if message.text.strip())
    images = collect_images(user_messages)
    return UserMessage(replace_lone_surrogates(text) or IMAGE_PLACEHOLDER_TEXT, images) if text or images else None
