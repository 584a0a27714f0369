"""Builds a format-independent document from a conversation's events."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec import Struct

from workbench.core import events
from workbench.core.diffs import FileDiff
from workbench.core.events import AGENT_PURPOSE
from workbench.core.formatting import format_compact_number, format_duration, format_total_cost
from workbench.core.messages import ImageAttachment
from workbench.core.text import format_count, truncate_line
from workbench.core.usage import RequestMetrics


class PromptSection(Struct):
    text: str


class ReplySection(Struct):
    markdown: str


class ContextSection(Struct):
    """Model reasoning, a compaction summary, or context that was added for the model."""

    label: str
    text: str
    images: tuple[ImageAttachment, ...] = ()


class ToolCallSection(Struct):
    name: str
    summary: str
    finish_event: events.CallFinished


class NoticeSection(Struct):
    text: str


DocumentSection = PromptSection | ReplySection | ContextSection | ToolCallSection | NoticeSection


class ExportDocument(Struct):
    title: str
    metadata: str
    sections: list[DocumentSection]


def build_document(title: str, event_log: list[events.Event]) -> ExportDocument:
    request_metrics = [event.meter for event in event_log if isinstance(event, events.RequestFinished)]
    turns = [event for event in event_log if isinstance(event, events.TurnStarted)]
    start_times = [f"{datetime.fromtimestamp(turn.at):%Y-%m-%d %H:%M}" for turn in turns[:1]]
    models = dict.fromkeys(f"{metrics.provider}/{metrics.model}" for metrics in request_metrics)
    return ExportDocument(
        title,
        _format_metadata([*start_times, *models, format_count(len(turns), "turn")], request_metrics),
        list(_iter_sections(event_log)),
    )


def iter_diff_lines(diff: FileDiff) -> Iterator[str]:
    for hunk in diff.hunks:
        old_count, new_count = len(hunk.lines) - hunk.added, len(hunk.lines) - hunk.removed
        yield f"@@ -{hunk.old_start},{old_count} +{hunk.new_start},{new_count} @@"
        yield from (line.rstrip("\r\n") for line in hunk.lines)


def format_diff_heading(diff: FileDiff) -> str:
    return f"{diff.path}  +{diff.added} −{diff.removed}  {diff.note}".rstrip()


def _iter_sections(event_log: list[events.Event]) -> Iterator[DocumentSection]:
    calls: dict[str, tuple[str, str]] = {}
    request_metrics: list[RequestMetrics] = []
    started_at = 0.0
    for event in event_log:
        if isinstance(event, events.RequestFinished):
            request_metrics.append(event.meter)
            for call in event.message.calls if event.message else ():
                calls[call.id] = call.name, call.arguments
        elif isinstance(event, events.CallProposed):
            calls[event.call_id] = event.name, event.summary
        match event:
            case events.CallFinished() if event.diffs or not event.parent:
                name, summary = calls.get(event.call_id, ("tool", ""))
                yield ToolCallSection(name, truncate_line(summary, 300), event)
            case events.TurnStarted():
                request_metrics, started_at = [], event.at
                yield PromptSection(event.prompt)
            case events.TurnFinished():
                stop_reason = event.error or ("" if event.reason == "end_turn" else event.reason.replace("_", " "))
                yield NoticeSection(
                    _format_metadata([stop_reason, format_duration(max(event.at - started_at, 0))], request_metrics)
                )
            case _ if not event.parent:
                yield from _iter_message_sections(event)


def _iter_message_sections(event: events.Event) -> Iterator[DocumentSection]:
    match event:
        case events.SteeringMessageSent():
            yield PromptSection(event.text)
        case events.RequestFinished() if event.purpose == AGENT_PURPOSE and event.message:
            if event.message.reasoning.strip():
                yield ContextSection("Reasoning", event.message.reasoning)
            if event.message.text.strip():
                yield ReplySection(event.message.text)
        case events.ContextAdded():
            yield ContextSection(event.label, event.text, event.images)
        case events.Compacted():
            yield ContextSection("Compacted", event.summary or "Old tool output was truncated.")
        case events.OutputMasked():
            yield NoticeSection(f"Masked {format_count(len(event.call_ids), 'old tool result')} for the model.")
        case events.Notice():
            yield NoticeSection(event.text)


def _format_metadata(leading_parts: Iterable[str], request_metrics: list[RequestMetrics]) -> str:
    tokens = sum(metrics.usage.input_tokens + metrics.usage.output_tokens for metrics in request_metrics)
    return " · ".join(
        filter(
            None,
            [
                *leading_parts,
                f"{format_compact_number(tokens)} tokens" if tokens else "",
                format_total_cost(request_metrics),
            ],
        )
    )
