"""Builds the chips of the header and the status bar."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from workbench.core.approval import PermissionMode
from workbench.core.formatting import format_compact_number
from workbench.core.text import format_count, truncate_line
from workbench.tui.render.styled_text import StyledSpan, render_gauge
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.registry import TABS
from workbench.tui.view_state import list_pending_approvals
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
lazy from workbench.tui.status_metrics import StatusMetrics

_MODE_STYLES = {
    PermissionMode.PLAN: "type",
    PermissionMode.ASK: "success",
    PermissionMode.EDITS: "warning",
    PermissionMode.AUTO: "number",
}
_DASHBOARD_ACTION = "app.show_tab('dashboard')"


def iter_location_chips(view: SessionView) -> Iterator[BarChip]:
    """Yield the header's left side: the product name, and the directory and git branch of `view`."""
    root, home = view.options.root, Path.home()
    yield BarChip([("omd", "bold accent")], drop_priority=7)
    if view.options.is_demo:
        yield BarChip([(" DEMO: scripted model ", "bold reverse warning")])
        return
    directory = f"~/{root.relative_to(home)}".removesuffix("/.") if root.is_relative_to(home) else str(root)
    max_length = 18 if view.work_tab.has_class("narrow") else 32
    if len(directory) > max_length:
        directory = f"…/{truncate_line(root.name, max_length - 2)}"
    yield BarChip([(directory, "")], drop_priority=8)
    if view.metrics_cache and (branch := view.metrics_cache.get_metrics().branch):
        yield BarChip([(f"({truncate_line(branch, 24)})", "muted")], drop_priority=9)


def build_tab_chips(view: SessionView) -> list[BarChip]:
    """Return a clickable chip for each tab of `view`, with the active tab highlighted."""
    chips, active_name = [], TABS[view.active_tab].parent or view.active_tab
    for index, name in enumerate((name for name in view.tab_names if not TABS[name].parent), 1):
        style, drop_priority = ("bold underline accent", 0) if name == active_name else ("muted", index)
        chips.append(BarChip([(TABS[name].title, style)], f"app.show_tab({name!r})", drop_priority))
    return chips


def iter_status_chips(view: SessionView) -> Iterator[BarChip]:
    """Yield the status bar's left side: the mode, sandbox state, model, jobs and usage of `view`."""
    controller = view.controller
    if view.options.skip_permissions:
        yield BarChip([("never asks · no sandbox", "bold error")])
    else:
        yield BarChip([(view.mode, f"bold {_MODE_STYLES[view.mode]}")], "app.command('mode')")
        if controller.has_sandbox is not None:
            label = "sandbox on" if controller.has_sandbox else "no sandbox"
            drop_priority = 2 if view.mode == PermissionMode.AUTO else 8
            yield BarChip([(label, "muted")], "app.command('permissions')", drop_priority)
    if controller.session and not controller.session.is_agent:
        yield BarChip([("chat", "bold type")])
    if controller.session:
        model = controller.session.client.model.spec if controller.session.client else "no model"
        effort = controller.session.client.model.effort if controller.session.client else None
        spans = [(truncate_line(model, 40), ""), (f" {effort}" if effort else "", "muted")]
        yield BarChip(spans, "app.command('switch')", drop_priority=1)
    if job_count := controller.running_job_count:
        yield BarChip([(f"● {format_count(job_count, 'job')}", "success")], "app.command('jobs')", 1)
    if view.metrics_cache:
        yield from _iter_usage_chips(view.metrics_cache.get_metrics())


def iter_waiting_chips(views: Sequence[SessionView], active_view: SessionView) -> Iterator[BarChip]:
    """Yield a chip that names the hidden `views` that wait for the user, if there are any."""
    if numbers := [view.number for view in views if view is not active_view and list_pending_approvals(view)]:
        label = f"#{numbers[0]} waits" if len(numbers) == 1 else f"{len(numbers)} others wait"
        yield BarChip([(f"◆ {label} for you", "bold warning")], f"app.command('next', '{numbers[0]}')")


def iter_hint_chips(view: SessionView) -> Iterator[BarChip]:
    """Yield the status bar's right side: the activity of `view` and the keys that currently apply."""
    if pending := list_pending_approvals(view):
        only_questions = all(item.approval.kind == "question" for item in pending)
        yield BarChip([(f"◆ {'question' if only_questions else 'approval'} waiting", "bold warning")])
    elif view.controller.is_busy:
        yield BarChip([("● working", "accent")], "app.show_tab('work')", 2)
        if view.transcript.timeline.is_command_running:
            background_key = view.command_keys.get("background", "/background")
            yield build_key_chip(background_key, "Background", "app.command('background')", 1)
        yield build_key_chip("esc", "Cancel", "app.cancel", 2)
    elif view.is_comparing and view.active_tab != "compare":
        yield BarChip([("● comparing", "accent")], "app.show_tab('compare')", 2)
    elif view.benchmark_job and view.active_tab != "benchmark":
        yield BarChip([(f"● {view.benchmark_job.activity}", "accent")], "app.show_tab('benchmark')", 2)
    elif view.is_plan_ready and view.work_tab.display:
        yield build_key_chip("enter", "Accept the plan", "app.accept_plan", style="success")
    elif view.controller.needs_setup:
        is_draft_blank = view.work_tab.prompt.has_focus and not view.work_tab.prompt.text
        yield build_key_chip(
            "enter" if is_draft_blank else view.command_keys.get("switch", "/setup"),
            "Set up a model",
            "app.command('setup')",
        )
    if (builds := view.controller.private_builds) and not view.controller.is_busy:
        target = f"{truncate_line(builds[0].name, 20)}/" if len(builds) == 1 else "a build"
        yield build_key_chip(view.command_keys.get("build", "/build"), f"Apply {target}", "app.command('build')", 2)
    if view.app.focused is view.work_tab.inspector.timeline:
        yield build_key_chip("r", "Rewind", "app.command('rewind')", 4)
    elif view.app.focused is view.work_tab.conversation:
        yield build_key_chip("enter", "Unfold", "app.command('reasoning')", 4)
    elif view.app.focused is view.work_tab.prompt:
        yield build_key_chip("ctrl+j", "New line", rank=9)
    if view.work_tab.split_view.is_zoomed and view.work_tab.display:
        yield build_key_chip(view.command_keys.get("zoom", "/zoom"), "Unzoom", "app.command('zoom')", 3)
    if key := view.command_keys.get("palette"):
        yield build_key_chip(key, "Palette", "app.command('palette')", 6)


def _iter_usage_chips(metrics: StatusMetrics) -> Iterator[BarChip]:
    if metrics.context_tokens is not None:
        yield BarChip(_render_context_gauge(metrics.context_tokens, metrics.context_window), drop_priority=3)
    if cost := metrics.cost_text:
        tokens = (
            f"↑{format_compact_number(metrics.totals.input_tokens)} "
            f"↓{format_compact_number(metrics.totals.output_tokens)}"
        )
        yield from (
            BarChip([(tokens, "muted")], drop_priority=7),
            BarChip([(cost, "")], _DASHBOARD_ACTION, drop_priority=2),
        )
    if budget_status := max(
        metrics.budget_statuses, key=lambda budget_status: budget_status.spent_fraction, default=None
    ):
        percent_text = f" {budget_status.spent_fraction:.0%}"
        if budget_status.has_unpriced_requests:
            percent_text = f"{percent_text} + unknown" if budget_status.spent_usd else " unknown"
        spans = [
            (f"{budget_status.limit.scope} budget ", "muted"),
            render_gauge(budget_status.spent_fraction),
            (percent_text, "muted"),
        ]
        yield BarChip(spans, _DASHBOARD_ACTION, drop_priority=2 if budget_status.spent_fraction > 0.7 else 3)


def _render_context_gauge(used_tokens: int, window: int | None) -> list[StyledSpan]:
    if not window:
        return [(f"context {format_compact_number(used_tokens)}", "muted")]
    return [("context ", "muted"), render_gauge(used_tokens / window), (f" {used_tokens / window:.0%}", "muted")]
