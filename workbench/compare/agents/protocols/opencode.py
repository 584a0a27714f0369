"""The output of `opencode run --format json`."""

from collections.abc import Iterator

from workbench.compare.agents.protocols.base import (
    AgentProtocol,
    StreamEntry,
    TurnOutcome,
    UsageEntry,
    build_usage,
    get_count,
    get_number,
)
from workbench.core.messages import Json, ReasoningPart, TextPart, ToolCall
from workbench.core.text import encode_json
from workbench.session.imports.entries import ResultEntry
from workbench.session.imports.rows import get_object, get_string


class OpencodeProtocol(AgentProtocol):
    def parse_row(self, row: Json) -> Iterator[StreamEntry]:
        match row:
            case {"type": "text", "part": {"text": str(text)}}:
                yield TextPart(text)
            case {"type": "reasoning", "part": {"text": str(text)}}:
                yield ReasoningPart(text)
            case {"type": "tool_use", "part": {"callID": str(call_id), "tool": str(name), "state": dict(state)}}:
                yield ToolCall(call_id, name, encode_json(get_object(state, "input")))
                is_error = state.get("status") == "error" or bool(get_count(get_object(state, "metadata"), "exit"))
                yield ResultEntry(call_id, get_string(state, "output") or get_string(state, "error"), is_error=is_error)
            case {"type": "step_finish", "part": dict(step)}:
                yield _parse_usage(step)
                if (reason := step.get("reason")) != "tool-calls":
                    yield TurnOutcome("max_tokens" if reason == "length" else "end_turn")
            case {"type": "error", "error": dict(error)}:
                details = get_object(error, "data")
                message = get_string(details, "message") or get_string(error, "name")
                yield TurnOutcome("error", message, get_count(details, "statusCode"))


def _parse_usage(step: Json) -> UsageEntry:
    tokens = get_object(step, "tokens")
    read_tokens, write_tokens = (get_count(get_object(tokens, "cache"), key) for key in ("read", "write"))
    output_tokens = get_count(tokens, "output") + get_count(tokens, "reasoning")
    usage = build_usage(get_count(tokens, "input"), read_tokens, write_tokens, output_tokens)
    return UsageEntry(usage, get_number(step, "cost"), is_one_request=True)
