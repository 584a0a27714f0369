"""Transcript blocks for prompts, notices and retries."""

import time
from collections.abc import Hashable

from workbench.core.events import JobFinished, Retrying
from workbench.core.formatting import format_compact_number, format_duration, format_retry, format_total_cost
from workbench.core.text import format_count
from workbench.tui.render.diff import format_total_line_counts
from workbench.tui.render.styled_text import (
    BLANK_ROW,
    ContentBlock,
    ScreenRow,
    StyledSpan,
    WrappedTextBlock,
    clip_spans,
    wrap_spans,
)
from workbench.tui.state.steps import CallStep, StepState, TurnStep

STATE_MARKERS: dict[StepState, StyledSpan] = {
    "proposed": ("○", "muted"),
    "waiting": ("◆", "warning"),
    "running": ("●", "accent"),
    "done": ("✓", "success"),
    "applied": ("✓", "success"),
    "denied": ("⊘", "warning"),
    "failed": ("✗", "error"),
    "cancelled": ("■", "muted"),
}
_NOTICE_MARKERS = {"info": ("· ", "muted"), "warning": ("! ", "warning"), "error": ("✗ ", "error")}
_MAX_PROMPT_ROWS = 12


def build_notice_block(text: str, level: str = "info") -> ContentBlock:
    marker, style = _NOTICE_MARKERS[level]
    return WrappedTextBlock(*([(line, style)] for line in text.split("\n")), bullet=(marker, style), gap=True)


def format_job_end(event: JobFinished) -> str:
    return "was stopped" if event.exit_status is None else f"exited with status {event.exit_status}"


def format_forwarded_port(port: int, host_port: int) -> str:
    return f"The sandbox's port {port} is at http://127.0.0.1:{host_port}"


def build_turn_summary(turn: TurnStep) -> ContentBlock:
    tokens = sum(meter.usage.input_tokens + meter.usage.output_tokens for meter in turn.request_metrics)
    changed = format_count(len({diff.path for diff in turn.diffs}), "file") + " changed" if turn.diffs else ""
    details = [
        format_duration(turn.worked_s),
        *([f"{format_compact_number(tokens)} tokens", format_total_cost(turn.request_metrics)] if tokens else []),
        changed,
    ]
    return WrappedTextBlock([(" · ".join(filter(None, details)), "muted")], gap=True)


class FoldableBlock(ContentBlock):
    """Base class of text blocks that the user can expand and collapse."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self._is_expanded = False

    @property
    def is_expanded(self) -> bool:
        return self._is_expanded

    def set_expanded(self, is_expanded: bool) -> None:
        self._is_expanded = is_expanded

    @property
    def cache_key(self) -> Hashable:
        return len(self.text), self.is_expanded

    def contains_text(self, needle: str) -> bool:
        return needle in self.text.lower()


class PromptBlock(FoldableBlock):
    def render_rows(self, width: int) -> list[ScreenRow]:
        visible_text = self.text if self.is_expanded else self.text[: width * _MAX_PROMPT_ROWS]
        rows: list[ScreenRow] = []
        for line in visible_text.split("\n"):
            rows += wrap_spans([(line, "bold")], width, [("  " if rows else "❯ ", "accent")], fill="on_surface")
        if not self.is_expanded and (len(rows) > _MAX_PROMPT_ROWS or visible_text != self.text):
            footer = f"▸ {format_count(len(self.text), 'character')} in all"
            rows[_MAX_PROMPT_ROWS:] = wrap_spans([(footer, "muted")], width, [("  ", "")], fill="on_surface")
        return [BLANK_ROW, *rows]


class CollapsibleBlock(FoldableBlock):
    """Model reasoning or added context, displayed as one line until it is expanded."""

    def __init__(self, label: str, text: str = "") -> None:
        super().__init__(text)
        self._label = label

    def render_rows(self, width: int) -> list[ScreenRow]:
        if not self.is_expanded:
            latest = self.text[-600:].strip().rpartition("\n")[2].strip("*# ") if self._label == "Reasoning" else ""
            return [
                BLANK_ROW,
                ScreenRow(tuple(clip_spans([(f"▸ {self._label}  ", "muted"), (latest, "italic muted")], width))),
            ]
        margin = [("▎ ", "faint")]
        lines = ([(line, "italic muted")] for line in self.text.strip().split("\n"))
        body = [row for line in lines for row in wrap_spans(line, width, margin, hanging_gutter=margin)]
        return [BLANK_ROW, *wrap_spans([(f"▾ {self._label}", "muted")], width), *body]


def format_call_title(step: CallStep) -> list[StyledSpan]:
    spans = [(step.title, "")]
    # Proposed diffs are per file, so a denied edit's counts would include other edits to the same file.
    if step.verb != "run" and step.state != "denied" and any(diff.hunks for diff in step.diffs):
        spans += [("  ", ""), *format_total_line_counts(step.diffs)]
    if step.state in ("waiting", "denied", "cancelled"):
        spans.append((f"  {step.state}", STATE_MARKERS[step.state][1]))
    return spans


class RetryBlock(ContentBlock):
    """A warning about a failed request, with a countdown to the next attempt."""

    def __init__(self, retry: Retrying) -> None:
        self._retry = retry
        self.is_counting_down = True

    @property
    def cache_key(self) -> int | None:
        """The seconds until the next attempt, or None once the countdown has stopped."""
        return max(0, round(self._retry.at + self._retry.delay_s - time.time())) if self.is_counting_down else None

    def render_rows(self, width: int) -> list[ScreenRow]:
        text = format_retry(self._retry, self.cache_key) + (" Esc stops." if self.is_counting_down else "")
        return list(build_notice_block(text, "warning").render_rows(width))
