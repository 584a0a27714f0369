"""Builds a conversation's events from the entries of a transcript."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from workbench.core import events
from workbench.core.messages import AssistantMessage, Message, MessagePart, ToolCall, ToolResult, UserMessage
from workbench.core.text import generate_id, truncate_output
from workbench.core.usage import RequestMetrics
from workbench.providers.compat.history_repair import IMAGE_PLACEHOLDER_TEXT, MISSING_RESULT_TEXT
from workbench.providers.pricing.token_estimate import estimate_message_tokens
from workbench.session.imports.calls import summarize_call, translate_call
from workbench.session.imports.content import to_display_path
from workbench.session.imports.entries import (
    ContextEntry,
    Entry,
    InterruptEntry,
    PromptEntry,
    ReplyEntry,
    ResultEntry,
    SummaryEntry,
)

MAX_RESULT_CHARS = 50_000


def build_call_finished(call_id: str, result: ResultEntry | None, directory: str) -> events.CallFinished:
    """Return the event for the `result` of a call that ran in `directory`. None is a call that was interrupted."""
    if not result:
        return events.CallFinished(call_id, "cancelled", MISSING_RESULT_TEXT)
    diffs = tuple(replace(diff, path=to_display_path(diff.path, directory)) for diff in result.diffs)
    success_state: events.CallEndState = "applied" if diffs else "done"
    state = "failed" if result.is_error else success_state
    return events.CallFinished(call_id, state, truncate_output(result.text, MAX_RESULT_CHARS), diffs, result.images)


class EventBuilder:
    """Builds events in which every reply is in a finished turn, and every call has a unique id and one result.

    The replies have no usage, so they cost nothing here, and no signature, so their reasoning is never sent.
    """

    def __init__(self, agent: str, directory: str, default_time: float) -> None:
        """Attribute the replies to `agent`, which ran in `directory`. Entries without a time get `default_time`."""
        self._agent, self._directory, self._time = agent, directory, default_time
        self._events: list[events.Event] = []
        self._is_turn_open = False
        self._results: defaultdict[str, deque[ResultEntry]] = defaultdict(deque)  # by the transcript's call id
        self._call_ids: set[str] = set()
        self._messages: list[Message] = []  # since the latest summary
        self._reply_indexes: dict[str, int] = {}  # into `_messages`, by reply id

    def build_events(self, entries: Sequence[Entry]) -> list[events.Event]:
        for entry in entries:
            if isinstance(entry, ResultEntry):
                self._results[entry.call_id].append(entry)
        other_entries = (entry for entry in entries if not isinstance(entry, ResultEntry))
        for _, group in groupby(other_entries, lambda entry: entry.reply_id if isinstance(entry, ReplyEntry) else None):
            reply_entries = []
            for entry in group:
                if isinstance(entry, ReplyEntry):
                    reply_entries.append(entry)
                else:
                    self._add_entry(entry)
            if reply_entries:
                self._add_reply(reply_entries)
        self._finish_turn("end_turn")
        return self._events

    def _add_entry(self, entry: Entry) -> None:
        match entry:
            case PromptEntry():
                self._add_prompt(entry)
            case ContextEntry() if entry.text:
                self._add_context(events.ContextAdded(entry.label, truncate_output(entry.text, MAX_RESULT_CHARS)))
            case SummaryEntry() if entry.text:
                self._add_summary(entry)
            case InterruptEntry():
                self._finish_turn("cancelled")

    def _add_prompt(self, prompt: PromptEntry) -> None:
        text = prompt.text or IMAGE_PLACEHOLDER_TEXT
        if prompt.is_steering and self._is_turn_open:
            self._add_event(events.SteeringMessageSent(text), prompt.at)
        else:
            self._finish_turn("end_turn")
            self._start_turn(text, prompt.at)
        self._messages.append(UserMessage(text))
        for image in prompt.images:
            self._add_context(events.ContextAdded(f"Attached {image.name}", f"[{image.name}]", images=(image,)))

    def _add_context(self, context: events.ContextAdded) -> None:
        self._add_event(context)
        self._messages.append(UserMessage(context.text, context.images))

    def _add_summary(self, summary: SummaryEntry) -> None:
        kept_messages = self._messages[self._reply_indexes.get(summary.first_kept_reply_id, len(self._messages)) :]
        tokens_before = estimate_message_tokens(self._messages)
        self._messages, self._reply_indexes = [UserMessage(summary.text), *kept_messages], {}
        tokens_after = estimate_message_tokens(self._messages)
        self._add_event(
            events.Compacted(len(kept_messages), MAX_RESULT_CHARS, summary.text, tokens_before, tokens_after)
        )

    def _add_reply(self, entries: Sequence[ReplyEntry]) -> None:
        if not self._is_turn_open:
            self._start_turn("", entries[0].at)
        source_ids = [entry.part.id for entry in entries if isinstance(entry.part, ToolCall)]
        message = AssistantMessage(tuple(self._translate_part(entry.part) for entry in entries))
        request_id, metrics = generate_id(), RequestMetrics(self._agent, entries[0].model, cost_usd=0.0)
        self._add_event(events.RequestStarted(request_id, metrics.provider, metrics.model))
        stop: events.StopReason = "tool_use" if source_ids else "end_turn"
        self._add_event(events.RequestFinished(request_id, stop, metrics, message), entries[-1].at)
        self._reply_indexes[entries[0].reply_id] = len(self._messages)
        self._messages.append(message)
        for call, source_id in zip(message.calls, source_ids, strict=True):
            self._add_call(call, self._results[source_id].popleft() if self._results[source_id] else None)

    def _translate_part(self, part: MessagePart) -> MessagePart:
        if not isinstance(part, ToolCall):
            return part
        call_id = generate_id() if part.id in self._call_ids else part.id
        self._call_ids.add(call_id)
        return replace(translate_call(part, self._directory), id=call_id)

    def _add_call(self, call: ToolCall, result: ResultEntry | None) -> None:
        finished = build_call_finished(call.id, result, self._directory)
        summary = ", ".join(diff.path for diff in finished.diffs) or summarize_call(call)
        self._add_event(events.CallProposed(call.id, call.name, summary))
        self._add_event(finished, result.at if result else 0.0)
        self._messages.append(ToolResult(call.id, finished.result, images=finished.images))

    def _start_turn(self, prompt: str, at: float) -> None:
        self._is_turn_open = True
        self._add_event(events.TurnStarted(generate_id(), prompt), at)

    def _finish_turn(self, reason: events.TurnEndReason) -> None:
        if self._is_turn_open:
            self._is_turn_open = False
            self._add_event(events.TurnFinished(reason))

    def _add_event(self, event: events.Event, at: float = 0.0) -> None:
        """Append `event` with the time `at`, or else with the time of the previous event."""
        self._time = at or self._time
        self._events.append(replace(event, at=self._time))
