"""The command that shows what fills the context window."""

import asyncio
from collections.abc import Mapping
from functools import partial

from workbench.core.formatting import format_compact_number
from workbench.session.reports.context import estimate_session_context
from workbench.tui.render.report import CallbackBlock
from workbench.tui.render.styled_text import BLANK_ROW, ScreenRow, WrappedTextBlock, justify_spans
from workbench.tui.screens.dialog import TextDialog
from workbench.tui.session_view import SessionView
from workbench.tui.status_metrics import get_context_window
from workbench.tui.tabs.dashboard.sections import CONTEXT_PART_STYLES, render_context_bar

_NOTE = "The parts are estimates. /compact and /tools free space."


async def handle_context(view: SessionView, _: str) -> None:
    session, metrics = await view.controller.wait_for_session(), view.transcript.timeline.context_metrics
    parts = await asyncio.to_thread(estimate_session_context, session, metrics)
    window = await asyncio.to_thread(get_context_window, session, metrics)
    blocks = [CallbackBlock(partial(_render_parts, parts, window)), WrappedTextBlock([(_NOTE, "muted")], gap=True)]
    await view.app.push_screen(TextDialog("Context", blocks, classes="small"))


def _render_parts(parts: Mapping[str, int], window: int | None, width: int) -> list[ScreenRow]:
    used_tokens = sum(parts.values())
    total_tokens = max(window or 0, used_tokens, 1)
    entries = [(name, tokens, style) for (name, tokens), style in zip(parts.items(), CONTEXT_PART_STYLES, strict=True)]
    if window:
        entries.append(("free", total_tokens - used_tokens, "faint"))
    rows = [*render_context_bar(parts, window, width - 1), BLANK_ROW]
    for name, tokens, style in entries:
        amounts = [(format_compact_number(tokens), ""), (f"{tokens / total_tokens:>8.1%}", "muted")]
        rows.append(
            ScreenRow(tuple(justify_spans([("■ ", style), (name.capitalize(), "")], amounts, min(width - 1, 36))))
        )
    return rows
