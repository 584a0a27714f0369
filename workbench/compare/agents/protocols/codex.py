"""The output of `codex exec --json`, which differs from Codex's saved transcripts."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus

from workbench.compare.agents.protocols.base import (
    AgentProtocol,
    ReplyEnd,
    RetryEntry,
    StreamEntry,
    TurnOutcome,
    UsageEntry,
)
from workbench.core.messages import Json, ReasoningPart, TextPart, ToolCall
from workbench.core.text import encode_json
from workbench.session.imports.content import convert_blocks
from workbench.session.imports.entries import ResultEntry
from workbench.session.imports.rows import get_object, get_objects, get_string

_HTTP_STATUS = re.compile(r"\bstatus:? (\d{3})\b")
_USAGE_KEYS = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
_FILE_TOOLS = {"add": "write_file", "update": "edit_file"}


class CodexProtocol(AgentProtocol):
    def parse_row(self, row: Json) -> Iterator[StreamEntry]:
        match row:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                yield TextPart(text)
            case {"type": "item.completed", "item": {"type": "reasoning", "text": str(text)}}:
                yield ReasoningPart(text)
            case {"type": "item.started" | "item.completed" as row_type, "item": dict(item)}:
                if calls := list(_parse_calls(item)):
                    yield from calls
                    yield ReplyEnd()
                if row_type == "item.completed":
                    yield from (_parse_result(call.id, item) for call in calls)
            case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
                yield RetryEntry(message)
            case {"type": "turn.completed"}:
                yield UsageEntry(self.subtract_previous_usage(get_object(row, "usage"), _USAGE_KEYS))
                yield TurnOutcome()
            case {"type": "turn.failed"}:
                message = get_string(get_object(row, "error"), "message")
                yield TurnOutcome("error", message, _parse_http_status(message))


def _parse_calls(item: Json) -> Iterator[ToolCall]:
    item_id = get_string(item, "id")
    match item:
        case {"type": "command_execution", "command": str(command)}:
            yield ToolCall(item_id, "run_command", encode_json({"command": _unwrap_shell_command(command)}))
        case {"type": "file_change"}:
            for index, change in enumerate(get_objects(item, "changes")):
                name = _FILE_TOOLS.get(get_string(change, "kind"), "apply_patch")
                yield ToolCall(f"{item_id}/{index}", name, encode_json({"path": get_string(change, "path")}))
        case {"type": "mcp_tool_call" | "collab_tool_call", "tool": str(name)}:
            yield ToolCall(item_id, name, encode_json(get_object(item, "arguments")))
        case {"type": "web_search"}:
            yield ToolCall(item_id, "web_search", encode_json({"query": get_string(item, "query")}))


def _parse_result(call_id: str, item: Json) -> ResultEntry:
    output, _ = convert_blocks(get_objects(get_object(item, "result"), "content"))
    is_error = get_string(item, "status") in ("failed", "declined")
    return ResultEntry(call_id, get_string(item, "aggregated_output") or output, is_error=is_error)


def _unwrap_shell_command(command: str) -> str:
    """Return the script of a `command` of the form `SHELL -lc SCRIPT`, and any other unchanged."""
    with suppress(ValueError):
        match shlex.split(command):
            case [_, "-lc" | "-c", script]:
                return script
    return command


def _parse_http_status(message: str) -> int:
    if match := _HTTP_STATUS.search(message):
        return int(match[1])
    return HTTPStatus.TOO_MANY_REQUESTS if "usage limit" in message else 0
