"""The output of `claude -p --output-format stream-json`."""

from collections.abc import Iterator
from http import HTTPStatus

from workbench.compare.agents.protocols.base import (
    AgentProtocol,
    ReplyEnd,
    RetryEntry,
    StreamEntry,
    TurnOutcome,
    UsageEntry,
    build_usage,
    get_count,
    get_number,
)
from workbench.core.events import ReasoningDelta, TextDelta, TurnEndReason
from workbench.core.messages import Json, TextPart
from workbench.session.imports.claude_code import CLAUDE_CODE
from workbench.session.imports.entries import ReplyEntry, ResultEntry
from workbench.session.imports.rows import get_object, get_string

_USAGE_KEYS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_REASONS: dict[str, TurnEndReason] = {"error_max_turns": "max_turns", "error_max_budget_usd": "budget"}


class ClaudeCodeProtocol(AgentProtocol):
    _has_text = _is_logged_out = False  # in the current turn

    def parse_row(self, row: Json) -> Iterator[StreamEntry]:
        match row:
            case {"parent_tool_use_id": str()}:  # a subagent's; the result includes its cost
                pass
            case {"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": str(text)}}}:
                yield TextDelta(text)
            case {"type": "stream_event", "event": {"delta": {"type": "thinking_delta", "thinking": str(text)}}}:
                yield ReasoningDelta(text)
            case {"type": "stream_event", "event": {"type": "message_stop"}}:
                yield ReplyEnd()
            case {"type": "assistant", "error": "authentication_failed"}:
                self._is_logged_out = True
            case {"type": "assistant" | "user"}:
                yield from self._parse_message(row)
            case {"type": "system", "subtype": "api_retry"}:
                yield RetryEntry(get_string(row, "error").replace("_", " "))
            case {"type": "result"}:
                yield from self._parse_result(row)

    def _parse_message(self, row: Json) -> Iterator[StreamEntry]:
        """Parse `row` as a row of a saved transcript, from which it differs in the spelling of one key."""
        for entry in CLAUDE_CODE.parse_rows([row | {"toolUseResult": row.get("tool_use_result")}]):
            if isinstance(entry, ReplyEntry):
                self._has_text |= isinstance(entry.part, TextPart)
                yield entry.part
            elif isinstance(entry, ResultEntry):
                yield entry

    def _parse_result(self, row: Json) -> Iterator[StreamEntry]:
        text, subtype = get_string(row, "result"), get_string(row, "subtype")
        is_error = bool(row.get("is_error")) or subtype.startswith("error")
        if text and not (is_error or self._has_text):
            yield TextPart(text)
        http_status = HTTPStatus.UNAUTHORIZED if self._is_logged_out else get_count(row, "api_error_status")
        self._has_text = self._is_logged_out = False
        usage = build_usage(*(get_count(get_object(row, "usage"), key) for key in _USAGE_KEYS))
        yield UsageEntry(usage, self.subtract_previous_cost(get_number(row, "total_cost_usd")))
        if is_error:
            errors = " ".join(map(str, errors)) if isinstance(errors := row.get("errors"), list) else ""
            yield TurnOutcome(_REASONS.get(subtype, "error"), text or errors or subtype, http_status)
        else:
            yield TurnOutcome()
