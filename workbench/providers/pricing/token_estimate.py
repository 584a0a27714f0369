"""Estimates token counts, and detects servers that silently truncate the prompt."""

from collections.abc import Sequence

from workbench.core.events import AGENT_PURPOSE
from workbench.core.messages import AssistantMessage, Message, TextPart, ToolCall
from workbench.core.request import ModelRequest

_BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1500  # providers scale a large one down to about this
MIN_TRUNCATED_TOKENS = 1024  # a lower input token count is never treated as truncation
_MAX_OVERESTIMATE = 1.4  # the ratio of an estimate to a real count that tokenizer differences can explain


def estimate_tokens(byte_count: int) -> int:
    return -(-byte_count // _BYTES_PER_TOKEN)


def estimate_prompt_tokens(request: ModelRequest) -> int:
    tool_chars = sum(len(tool.name) + len(tool.description) + len(str(tool.parameters)) for tool in request.tools)
    return estimate_tokens(len(request.system) + tool_chars + sum(map(_estimate_message_bytes, request.messages)))


def estimate_message_tokens(messages: Sequence[Message]) -> int:
    return estimate_tokens(sum(map(_estimate_message_bytes, messages)))


class TruncationDetector:
    """Detects a server that truncates prompts without an error, from the input token counts that it reports."""

    def __init__(self) -> None:
        self._previous_request: tuple[Sequence[Message], int] = (), 0

    def detect_truncation(self, request: ModelRequest, tokens_read: int, known_window: int | None = None) -> int | None:
        """Return the context window that truncated `request`, or None if it was not truncated.

        `tokens_read` is the server's input token count, and `known_window` is the reported or configured window.
        """
        previous_messages, previous_tokens = self._previous_request
        if request.purpose == AGENT_PURPOSE:
            self._previous_request = request.messages, tokens_read
        estimated_total = estimate_prompt_tokens(request)
        is_continuation = bool(previous_messages) and request.messages[: len(previous_messages)] == previous_messages
        appended_tokens = (
            _estimate_text_tokens(ModelRequest("", request.messages[len(previous_messages) :]))
            if is_continuation
            else 0
        )
        if known_window and tokens_read <= known_window:
            is_full = known_window - tokens_read <= 1
            is_undercounted = _estimate_text_tokens(request) > max(known_window, _MAX_OVERESTIMATE * tokens_read)
            should_overflow = appended_tokens > 0 and previous_tokens + appended_tokens > known_window
            if is_full or is_undercounted or (should_overflow and tokens_read - previous_tokens < appended_tokens / 2):
                return known_window
        # A model list may state the trained context length, so the loaded one is also inferred from the counts.
        window = round_up_window(tokens_read)
        if window >= 2048 and window - tokens_read <= 1:  # token-level truncation fills the window exactly
            is_repeated = (
                tokens_read == previous_tokens and request.messages != previous_messages
            )  # once may be coincidence
            return window if is_repeated or estimated_total > _MAX_OVERESTIMATE * window else None
        if appended_tokens and tokens_read == previous_tokens and estimated_total * _MAX_OVERESTIMATE > tokens_read:
            return tokens_read  # the history grew and the count did not
        has_shrunk = is_continuation and tokens_read < previous_tokens <= window
        if window >= 4096 and has_shrunk:  # the server dropped messages, so a longer history had fewer tokens
            return window if estimated_total > 1.1 * window else None
        return None


def round_up_window(token_count: int) -> int:
    return 1 << (token_count - 1).bit_length()


def _estimate_text_tokens(request: ModelRequest) -> int:
    """Estimate the tokens of `request` without its images, whose token counts vary too much between models."""
    image_count = sum(len(message.images) for message in request.messages if not isinstance(message, AssistantMessage))
    return estimate_prompt_tokens(request) - image_count * _TOKENS_PER_IMAGE


def _estimate_message_bytes(message: Message) -> int:
    size = 16  # the role and the template's markers
    if not isinstance(message, AssistantMessage):
        return size + _count_utf8_bytes(message.text) + len(message.images) * _TOKENS_PER_IMAGE * _BYTES_PER_TOKEN
    for part in message.parts:
        if isinstance(part, TextPart):
            size += _count_utf8_bytes(part.text)
        elif isinstance(part, ToolCall):
            size += len(part.name) + _count_utf8_bytes(part.arguments)
    return size


def _count_utf8_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
