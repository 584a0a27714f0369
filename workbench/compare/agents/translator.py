"""Translates the entries of an agent's turn into events, as they arrive."""

import time

from msgspec.structs import replace

from workbench.compare.agents.protocols.base import ReplyEnd, RetryEntry, StreamEntry, TurnOutcome, UsageEntry
from workbench.core import events
from workbench.core.messages import AssistantMessage, MessagePart, ReasoningPart, TextPart, ToolCall
from workbench.core.text import generate_id, sanitize_text, truncate_line
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.providers.pricing.token_estimate import estimate_tokens
from workbench.session.imports.calls import summarize_call, translate_call
from workbench.session.imports.entries import ResultEntry
from workbench.session.imports.event_builder import build_call_finished

_TOTAL_PURPOSE = "usage"


class EventTranslator:
    """Emits events in which every request is finished, and every call has a unique id and one result.

    `metrics` names the agent and its model. The agent works in `directory`.
    """

    def __init__(self, emit: events.EventEmitter, metrics: RequestMetrics, directory: str) -> None:
        self.outcome: TurnOutcome | None = None
        self.is_retrying = False  # whether the agent has had no reply since it last retried a request
        self.has_replied = False
        self.has_cost = self.has_unpriced_usage = False
        self._emit, self._metrics, self._directory = emit, metrics, directory
        self._started_at = time.monotonic()
        self._request_id = ""  # of the open reply, if there is one
        self._parts: list[MessagePart] = []
        self._deltas: dict[type[TextPart | ReasoningPart], list[str]] = {}  # streamed, but not yet in `_parts`
        self._call_ids: dict[str, str] = {}  # of the unfinished calls, by the agent's id

    def apply_entry(self, entry: StreamEntry) -> None:
        match entry:
            case events.TextDelta() | events.ReasoningDelta():
                self._start_reply()
                part_type = TextPart if isinstance(entry, events.TextDelta) else ReasoningPart
                self._deltas.setdefault(part_type, []).append(entry.text)
                self._emit(entry)
            case TextPart() | ReasoningPart():
                self._add_text_part(entry)
            case ToolCall() if entry.id not in self._call_ids:  # an agent may repeat a call with its result
                self._start_reply()
                self._collect_deltas()
                self._call_ids[entry.id] = generate_id()
                self._parts.append(replace(translate_call(entry, self._directory), id=self._call_ids[entry.id]))
            case ReplyEnd():
                self._finish_reply(self._metrics)
            case ResultEntry() if entry.call_id in self._call_ids:
                self._finish_reply(self._metrics)
                self._emit(build_call_finished(self._call_ids.pop(entry.call_id), entry, self._directory))
            case UsageEntry() if entry.cost_usd or entry.usage.input_tokens or entry.usage.output_tokens:
                self._add_usage(entry)
            case UsageEntry():
                self._finish_reply(self._metrics)
            case RetryEntry():
                self.is_retrying, self.outcome = True, None
                self._emit(events.Notice(f"The agent retries a request: {truncate_line(entry.message, 200)}"))
            case TurnOutcome():
                self.outcome = entry

    def finish_turn(self, prompt: str) -> None:
        """Finish the open reply and calls, and record an unknown cost if the agent did not report all of it."""
        self._finish_reply(self._metrics)
        was_rejected = self.outcome and self.outcome.reason == "error" and not self.has_replied
        if not (self.has_unpriced_usage or was_rejected or (self.has_cost and self.outcome)):
            self.has_unpriced_usage = True
            usage = TokenUsage(estimate_tokens(len(prompt)) or 1)  # a request with no tokens would count as free
            self._report_total(replace(self._metrics, usage=usage, estimated=True))
        for call_id in self._call_ids.values():
            self._emit(build_call_finished(call_id, None, self._directory))

    def _add_text_part(self, part: TextPart | ReasoningPart) -> None:
        if not self._deltas.pop(type(part), None):
            if self._parts and isinstance(self._parts[-1], TextPart):  # the agent marks no end of a reply
                self._finish_reply(self._metrics)
            self._start_reply()
            self._emit((events.TextDelta if isinstance(part, TextPart) else events.ReasoningDelta)(part.text))
        self._parts.append(part)

    def _collect_deltas(self) -> None:
        self._parts += (part_type(sanitize_text("".join(texts))) for part_type, texts in self._deltas.items())
        self._deltas = {}

    def _start_reply(self) -> None:
        if not self.has_replied:
            self._metrics = replace(self._metrics, first_token_s=time.monotonic() - self._started_at)
        self.has_replied, self.is_retrying, self.outcome = True, False, None
        self._start_request()

    def _start_request(self) -> None:
        if not self._request_id:
            self._request_id = generate_id()
            self._emit(events.RequestStarted(self._request_id, self._metrics.provider, self._metrics.model))

    def _add_usage(self, entry: UsageEntry) -> None:
        is_priced = bool(entry.cost_usd) or entry.is_cost_included
        self.has_cost |= is_priced
        self.has_unpriced_usage |= not is_priced
        metrics = replace(self._metrics, usage=entry.usage, cost_usd=entry.cost_usd if is_priced else None)
        if entry.is_one_request:
            self._start_request()
            self._finish_reply(metrics)
        else:
            self._report_total(metrics)

    def _report_total(self, metrics: RequestMetrics) -> None:
        """Emit `metrics` apart from any reply, whose token count would be taken for the size of the context."""
        self._finish_reply(self._metrics)
        request_id = generate_id()
        self._emit(events.RequestStarted(request_id, metrics.provider, metrics.model, _TOTAL_PURPOSE))
        self._emit(events.RequestFinished(request_id, "end_turn", metrics, purpose=_TOTAL_PURPOSE))

    def _finish_reply(self, metrics: RequestMetrics) -> None:
        if not self._request_id:
            return
        self._collect_deltas()
        message = AssistantMessage(tuple(self._parts))
        stop: events.StopReason = "tool_use" if message.calls else "end_turn"
        self._emit(events.RequestFinished(self._request_id, stop, metrics, message if message.parts else None))
        self._request_id, self._parts = "", []
        self._metrics = replace(self._metrics, first_token_s=None)
        for call in message.calls:
            self._emit(events.CallProposed(call.id, call.name, summarize_call(call)))
            self._emit(events.CallStarted(call.id, sandboxed=True))
