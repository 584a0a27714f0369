"""Commands that show a report."""

import asyncio
from collections.abc import Callable

from workbench.core.errors import ConfigError
from workbench.core.formatting import format_compact_number
from workbench.session.reports.config import build_validation_report
from workbench.session.reports.providers import (
    build_provider_health_report,
    build_providers_report,
    list_configured_providers,
)
from workbench.session.reports.report import TableReport
from workbench.session.reports.usage import format_spend
from workbench.system.threads import run_in_daemon_thread
from workbench.tui.render.report import KeyValueBlock, build_report_blocks
from workbench.tui.render.styled_text import WrappedTextBlock
from workbench.tui.screens.dialog import TextDialog
from workbench.tui.session_view import SessionView
from workbench.tui.status_metrics import StatusMetrics, format_budget_usage, read_status_metrics

_MODEL_COLUMN_MIN_WIDTH = 100


async def handle_providers(view: SessionView, _: str) -> None:
    settings = (await view.controller.wait_for_session()).settings
    report = await asyncio.to_thread(build_providers_report, settings)
    column_count = 4 if view.app.size.width >= _MODEL_COLUMN_MIN_WIDTH else 3  # omit the URLs, which always wrap
    report.columns, report.rows = report.columns[:column_count], [row[:column_count] for row in report.rows]
    report.notes = ["/setup adds one, /switch uses one, and /health checks those that are set up."]
    await view.app.push_screen(TextDialog(report.title, build_report_blocks(report)))


async def handle_validate(view: SessionView, _: str) -> None:
    await show_report(view, "Settings files", lambda: build_validation_report(view.options.root))


async def handle_health(view: SessionView, _: str) -> None:
    settings = (await view.controller.wait_for_session()).settings
    if not await asyncio.to_thread(list_configured_providers, settings):
        raise ConfigError("There is no provider to check yet. /setup adds one.")
    await show_report(view, "Health", lambda: build_provider_health_report(settings))


async def handle_status(view: SessionView, _: str) -> None:
    session, context = await view.controller.wait_for_session(), view.transcript.timeline.context_metrics
    metrics = await asyncio.to_thread(read_status_metrics, session, context)
    model, totals = session.client.model if session.client else None, metrics.totals
    details = {
        "Model": model.spec if model else "none yet: /setup adds one",
        "Effort": (model and model.effort) or "left to the model",
        "Fallbacks": ", ".join(session.settings.fallbacks) or "none",
        "Mode": "never asks, no sandbox" if view.options.skip_permissions else view.mode,
        "Sandbox": {True: "on", False: "unavailable", None: "being checked"}[view.controller.has_sandbox],
        "Directory": str(session.root),
        "Conversation": session.conversation.id,
        "Context": _format_context_usage(metrics),
        "Tokens": f"{totals.input_tokens:,} in, {totals.cache_read_tokens:,} of them cached; "
        f"{totals.output_tokens:,} out",
        "Cost": format_spend(totals) if metrics.cost_text else "nothing yet",
        **{f"Budget, {status.limit.scope}": format_budget_usage(status) for status in metrics.budget_statuses},
    }
    await view.app.push_screen(TextDialog("Status", [KeyValueBlock(details)], classes="small"))


async def show_report(view: SessionView, title: str, build_report: Callable[[], TableReport]) -> None:
    """Open a dialog named `title` at once, and fill it when `build_report` returns on a daemon thread.

    The user can close the dialog while a slow server is still responding.
    """
    dialog = TextDialog(title, [WrappedTextBlock([("Checking…", "muted")])])
    await view.app.push_screen(dialog)
    report = await asyncio.wrap_future(run_in_daemon_thread(build_report))
    if dialog.is_attached:
        dialog.view.set_blocks(build_report_blocks(report))
        dialog.fit_to_content()


def _format_context_usage(metrics: StatusMetrics) -> str:
    if metrics.context_tokens is None:
        return "empty"
    window = f" of {format_compact_number(metrics.context_window)}" if metrics.context_window else ""
    return f"{format_compact_number(metrics.context_tokens)}{window} tokens"
