"""The client side of the Agent Client Protocol. Each turn is a new session, and the client offers no capability."""

from collections.abc import Generator, Iterator
from http import HTTPStatus

from workbench.compare.agents.process import AgentProcess
from workbench.compare.agents.protocols.base import (
    AgentProtocol,
    ReplyEnd,
    StreamEntry,
    TurnOutcome,
    UsageEntry,
    get_number,
)
from workbench.core.events import ReasoningDelta, TextDelta, TurnEndReason
from workbench.core.messages import Json, ToolCall
from workbench.core.text import encode_json, generate_id
from workbench.core.tool_aliases import find_builtin_name
from workbench.session.imports.entries import ResultEntry
from workbench.session.imports.rows import get_object, get_objects, get_string

_PROTOCOL_VERSION = 1
_AUTH_REQUIRED, _METHOD_NOT_FOUND = -32000, -32601
_REASONS: dict[str, TurnEndReason] = {
    "end_turn": "end_turn",
    "max_tokens": "max_tokens",
    "max_turn_requests": "max_turns",
    "refusal": "refusal",
}
_TOOLS_BY_KIND = {"read": "read_lines", "edit": "edit_file", "search": "search_text", "execute": "run_command"}
_USAGE_KEYS = ("inputTokens", "cachedReadTokens", "cachedWriteTokens", "outputTokens")


class _RequestError(Exception):
    """A request got an error, which `outcome` describes, or no response before the end of the output."""

    def __init__(self, outcome: TurnOutcome | None) -> None:
        self.outcome = outcome


class AcpProtocol(AgentProtocol):
    def run_prompt(self, process: AgentProcess, prompt: str, is_resumed: bool) -> Iterator[StreamEntry]:
        self._process, self._rows = process, process.read_rows()
        self._calls: dict[str, Json] = {}  # by id: the fields that the agent has sent so far
        self._token_totals: Json = {}
        self.reset_totals()
        try:
            yield from self._run_session(prompt)
        except _RequestError as error:
            if error.outcome:
                yield error.outcome

    def parse_row(self, row: Json) -> Iterator[StreamEntry]:
        match update := get_object(get_object(row, "params"), "update"):
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                yield TextDelta(text)
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}}:
                yield ReasoningDelta(text)
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(call_id)}:
                yield from self._parse_call_update(call_id, update)
            case {"sessionUpdate": "usage_update"}:
                cost = get_object(update, "cost")
                total_usd = get_number(cost, "amount") if cost.get("currency") == "USD" else 0
                self._token_totals = get_object(update, "cumulativeUsage") or self._token_totals
                if cost_usd := self.subtract_previous_cost(total_usd):
                    yield UsageEntry(self.subtract_previous_usage(self._token_totals, _USAGE_KEYS), cost_usd)

    def _run_session(self, prompt: str) -> Iterator[StreamEntry]:
        yield from self._send_request("initialize", {"protocolVersion": _PROTOCOL_VERSION, "clientCapabilities": {}})
        session = yield from self._send_request("session/new", {"cwd": self.directory, "mcpServers": []})
        parameters = {"sessionId": session.get("sessionId"), "prompt": [{"type": "text", "text": prompt}]}
        result = yield from self._send_request("session/prompt", parameters)
        usage = self.subtract_previous_usage(self._token_totals or get_object(result, "usage"), _USAGE_KEYS)
        yield UsageEntry(usage, is_cost_included=bool(self._total_cost_usd))
        if (stop_reason := get_string(result, "stopReason")) in _REASONS:
            yield TurnOutcome(_REASONS[stop_reason])
        else:
            yield TurnOutcome("error", f"its stopReason is {stop_reason!r}")

    def _send_request(self, method: str, parameters: Json) -> Generator[StreamEntry, None, Json]:
        """Yield the entries that precede the response. Return its result, or raise `_RequestError`."""
        self._send_message({"id": (request_id := generate_id()), "method": method, "params": parameters})
        for row in self._rows:
            match row:
                case {"method": _, "id": _}:
                    self._answer_request(row)
                case {"method": "session/update"}:
                    yield from self.parse_row(row)
                case {"id": response_id, "error": dict(error)} if response_id == request_id:
                    status = HTTPStatus.UNAUTHORIZED if error.get("code") == _AUTH_REQUIRED else 0
                    raise _RequestError(TurnOutcome("error", get_string(error, "message"), status))
                case {"id": response_id} if response_id == request_id:
                    return get_object(row, "result")
        raise _RequestError(None)

    def _answer_request(self, request: Json) -> None:
        """Grant a permission request, because the sandbox confines the agent, and reject any other request."""
        if request["method"] != "session/request_permission":
            self._send_message(
                {"id": request["id"], "error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
            )
            return
        options = get_objects(get_object(request, "params"), "options")
        allowing = (
            option for kind in ("allow_once", "allow_always") for option in options if option.get("kind") == kind
        )
        option = next(allowing, None)
        outcome = {"outcome": "selected", "optionId": option.get("optionId")} if option else {"outcome": "cancelled"}
        self._send_message({"id": request["id"], "result": {"outcome": outcome}})

    def _send_message(self, message: Json) -> None:
        self._process.write_text(encode_json({"jsonrpc": "2.0", **message}) + "\n")

    def _parse_call_update(self, call_id: str, update: Json) -> Iterator[StreamEntry]:
        """Yield the call once its input is known or it has started, and its result once it has ended."""
        call = self._calls.setdefault(call_id, {})
        call |= {key: value for key, value in update.items() if value is not None}
        status, arguments = get_string(call, "status") or "pending", get_object(call, "rawInput")
        if arguments or status != "pending":
            title, kind = get_string(call, "title"), get_string(call, "kind")
            name = get_string(call, "name") or find_builtin_name(title) or _TOOLS_BY_KIND.get(kind, "tool")
            yield ToolCall(call_id, name, encode_json(arguments or {"title": title}))
            yield ReplyEnd()
        if status in ("completed", "failed"):
            texts = (get_string(get_object(item, "content"), "text") for item in get_objects(call, "content"))
            yield ResultEntry(call_id, "\n".join(filter(None, texts)), is_error=status == "failed")
            del self._calls[call_id]
