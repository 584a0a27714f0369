"""Renders a timeline step as one row."""

import math
import time
from collections.abc import Hashable, Sequence

from workbench.core.events import AGENT_PURPOSE
from workbench.core.formatting import format_cost, format_duration, format_total_cost
from workbench.core.usage import RequestMetrics
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, StyledSpan, justify_spans
from workbench.tui.render.transcript_blocks import STATE_MARKERS, format_call_title
from workbench.tui.state.steps import CallStep, RequestStep, TimelineStep, TurnStep

_BAR_CELLS = 8
_BAR_MIN_WIDTH = 44  # columns


class TimelineRow(ContentBlock):
    is_selectable = True

    def __init__(self, step: TimelineStep) -> None:
        self.step = step

    @property
    def cache_key(self) -> Hashable:
        return self.step.revision, self.step.state == "running" and int(time.time() * 4)

    def render_rows(self, width: int) -> list[ScreenRow]:
        step = self.step
        if isinstance(step, TurnStep):
            cost = _format_step_cost(step.request_metrics) if step.is_finished else ""
            left = [(f"❯ {step.number} ", "bold accent"), (step.summary, "bold")]
            return [ScreenRow(tuple(justify_spans(left, [(f" {cost}", "muted")], width)))]
        worked_s, waited_s = step.get_durations(time.time())
        right = [(f"{format_duration(worked_s) if worked_s else '':>7}", "muted")]
        if width >= _BAR_MIN_WIDTH:
            right = [
                *_render_duration_bar(worked_s, waited_s, "accent" if isinstance(step, RequestStep) else "success"),
                *right,
            ]
        left = [("  " * step.is_nested, ""), STATE_MARKERS[step.state], *_format_label(step)]
        return [ScreenRow(tuple(justify_spans(left, right, width)))]


def _format_label(step: TimelineStep) -> list[StyledSpan]:
    if isinstance(step, CallStep):
        return [
            (f" {step.verb:<6} ", ""),
            (f"{_format_step_cost(step.request_metrics)} ".lstrip(), "muted"),
            *format_call_title(step),
        ]
    assert isinstance(step, RequestStep)
    cost = f"{format_cost(step.meter.cost_usd)} " if step.meter and step.meter.cost_usd else ""
    verb = "model" if step.purpose == AGENT_PURPOSE else step.purpose
    return [(f" {verb:<6} ", "muted"), (cost, ""), (step.note or step.model, "muted")]


def _format_step_cost(request_metrics: Sequence[RequestMetrics]) -> str:
    """Format the total cost, or return "" if no request has a price. The status bar reports unknown prices."""
    return format_total_cost(request_metrics) if any(meter.cost_usd is not None for meter in request_metrics) else ""


def _render_duration_bar(worked_s: float, waited_s: float, style: str) -> list[StyledSpan]:
    """Render `waited_s` and `worked_s` as a bar.

    The scale is fixed and logarithmic, so 2 ms and 2 minutes are both visible and a finished row never changes.
    """

    def scale_duration(seconds: float) -> int:
        return round(math.log10(1 + seconds * 20) * 2.4)

    wait_cells = min(max(scale_duration(waited_s), 1), _BAR_CELLS // 2) if waited_s else 0
    work_bar = "▆" * min(scale_duration(worked_s), _BAR_CELLS - wait_cells) or ("▖" if worked_s > 0 else "")
    return [(" " + "░" * wait_cells, "warning"), (work_bar.ljust(_BAR_CELLS - wait_cells), style)]
