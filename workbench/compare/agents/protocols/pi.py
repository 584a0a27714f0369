"""The output of `pi --mode json`."""

import re
from collections.abc import Iterator

from workbench.compare.agents.protocols.base import (
    AgentProtocol,
    RetryEntry,
    StreamEntry,
    TurnOutcome,
    UsageEntry,
    build_usage,
    get_count,
    get_number,
)
from workbench.core.events import ReasoningDelta, TextDelta
from workbench.core.messages import Json, ReasoningPart, TextPart, ToolCall
from workbench.core.text import encode_json
from workbench.session.imports.content import convert_blocks, list_blocks
from workbench.session.imports.entries import ResultEntry
from workbench.session.imports.rows import get_object, get_string

_HTTP_STATUS = re.compile(r"([45]\d\d)\b")


class PiProtocol(AgentProtocol):
    def parse_row(self, row: Json) -> Iterator[StreamEntry]:
        match row:
            case {"assistantMessageEvent": {"type": "text_delta", "delta": str(text)}}:
                yield TextDelta(text)
            case {"assistantMessageEvent": {"type": "thinking_delta", "delta": str(text)}}:
                yield ReasoningDelta(text)
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                yield from _parse_reply(message)
            case {"type": "tool_execution_end", "toolCallId": str(call_id)}:
                text, _ = convert_blocks(list_blocks(get_object(row, "result"), "content"))
                yield ResultEntry(call_id, text, is_error=bool(row.get("isError")))
            case {"type": "auto_retry_start"}:
                yield RetryEntry(get_string(row, "errorMessage"))


def _parse_reply(message: Json) -> Iterator[StreamEntry]:
    for block in list_blocks(message, "content"):
        match block:
            case {"type": "text", "text": str(text)}:
                yield TextPart(text)
            case {"type": "thinking", "thinking": str(text)}:
                yield ReasoningPart(text)
            case {"type": "toolCall", "id": str(call_id), "name": str(name)}:
                yield ToolCall(call_id, name, encode_json(get_object(block, "arguments")))
    usage = get_object(message, "usage")
    counts = (get_count(usage, key) for key in ("input", "cacheRead", "cacheWrite", "output"))
    yield UsageEntry(build_usage(*counts), get_number(get_object(usage, "cost"), "total"), is_one_request=True)
    match message.get("stopReason"):
        case "stop":
            yield TurnOutcome()
        case "length":
            yield TurnOutcome("max_tokens")
        case "error" | "aborted":
            status = _HTTP_STATUS.match(error := get_string(message, "errorMessage"))
            yield TurnOutcome("error", error, int(status[1]) if status else 0)
