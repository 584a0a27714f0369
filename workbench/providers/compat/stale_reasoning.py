"""Omits the signed reasoning that a provider has rejected, and keeps the rest."""

import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from workbench.core.messages import AssistantMessage, Message, MessagePart

_SIGNED_FIELDS = frozenset(("signature", "block", "item", "echo", "extra_content", "redactedContent"))
_MAX_SINGLE_EXCLUSIONS = 3  # for one request; each costs another attempt


class StaleReasoningFilter:
    def __init__(self) -> None:
        self._stale_states: frozenset[bytes] = frozenset()
        self._exclusion_count = 0

    def exclude_replies(self, error_text: str, messages: Sequence[Message]) -> bool:
        """Exclude the reply in `messages` that `error_text` identifies, or else all. Return False if none is left.

        `messages` is the history as it was sent.
        """
        replies = [message for message in messages if isinstance(message, AssistantMessage)]
        self._exclusion_count += 1
        if self._exclusion_count <= _MAX_SINGLE_EXCLUSIONS:
            replies = _select_named_replies(error_text, replies) or replies
        previous_states = self._stale_states
        self._stale_states = previous_states.union(filter(None, map(_encode_state, replies)))
        return self._stale_states != previous_states

    def record_success(self) -> None:
        self._exclusion_count = 0

    def filter_messages(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Return `messages` without the signed state of the excluded replies."""
        if not self._stale_states:
            return messages
        return [
            replace(
                message, parts=tuple(replace(part, extra={}) if _is_signed(part) else part for part in message.parts)
            )
            if isinstance(message, AssistantMessage) and _encode_state(message) in self._stale_states
            else message
            for message in messages
        ]


def _select_named_replies(error_text: str, replies: list[AssistantMessage]) -> list[AssistantMessage]:
    if turn := re.search(r"messages\.(\d+)\.content", error_text):  # user and assistant turns alternate
        index = int(turn[1]) // 2
        return [reply for reply in replies[index : index + 1] if _encode_state(reply)]
    words = set(re.findall(r"[\w-]+", error_text))  # Responses names the item's id
    return [reply for reply in replies if any(part.extra.get("item", {}).get("id") in words for part in reply.parts)]


def _encode_state(reply: AssistantMessage) -> bytes:
    """Return the first signed state in `reply`, which identifies it, or b"" if it has none."""
    return next((msgspec.json.encode(part.extra) for part in reply.parts if _is_signed(part)), b"")


def _is_signed(part: MessagePart) -> bool:
    return not _SIGNED_FIELDS.isdisjoint(part.extra)
