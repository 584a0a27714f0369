"""Builds the chips of the bar that lists the open conversations."""

from collections.abc import Sequence

from workbench.tui.render.styled_text import StyledSpan, clip_spans, measure_width
from workbench.tui.session_view import SessionView
from workbench.tui.view_state import ViewState, get_view_state
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip

VIEW_STATE_MARKERS: dict[ViewState, StyledSpan] = {
    "new": ("○", "muted"),
    "running": ("●", "accent"),
    "waiting": ("◆", "bold warning"),
    "done": ("✓", "success"),
    "failed": ("✗", "error"),
    "cancelled": ("■", "muted"),
}
_KEY_HINTS_WIDTH, _CHIP_OVERHEAD_WIDTH = 26, 7  # columns
_MIN_TITLE_WIDTH, _MAX_TITLE_WIDTH = 6, 32


def build_conversation_chips(views: Sequence[SessionView], active_view: SessionView, width: int) -> list[BarChip]:
    """Return a chip for each of `views`, for a bar of `width` columns. Titles are omitted if they do not fit."""
    title_width = min((width - _KEY_HINTS_WIDTH) // len(views) - _CHIP_OVERHEAD_WIDTH, _MAX_TITLE_WIDTH)
    chips = []
    for view in views:
        style, state = _get_title_style(view, active_view), get_view_state(view)
        spans = [VIEW_STATE_MARKERS[state], (" ", ""), (f"#{view.number}", style)]
        if title_width >= _MIN_TITLE_WIDTH:
            title = [(f" {view.title}", style)]
            spans += clip_spans(title, min(measure_width(title), title_width + 1))
        is_essential = view is active_view or state == "waiting"
        chips.append(BarChip(spans, f"app.command('next', '{view.number}')", 0 if is_essential else 2))
    return chips


def build_navigation_chips(command_keys: dict[str, str]) -> list[BarChip]:
    return [
        build_key_chip(command_keys.get("next", "/next"), "Next", "app.command('next')", 3),
        build_key_chip(command_keys.get("overview", "/overview"), "All", "app.command('overview')", 1),
    ]


def _get_title_style(view: SessionView, active_view: SessionView) -> str:
    if view is active_view:
        return "bold underline accent"
    return "bold" if view.has_unread_result else "muted"
