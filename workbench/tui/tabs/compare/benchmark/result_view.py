"""Lays out a benchmark's grid, selected run and report: side by side if they fit, or else one at a time."""

import asyncio
from collections.abc import Hashable

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content

from workbench.compare.reports.report import SuiteReport, build_suite_report
from workbench.storage.suites import SuiteStore
from workbench.tui.refresh import BackgroundLoader
from workbench.tui.render.styled_text import escape_unprintable
from workbench.tui.tabs.compare.benchmark.grid import RunGrid, pick_default_run
from workbench.tui.tabs.compare.benchmark.report_view import ReportView
from workbench.tui.tabs.compare.benchmark.run_view import PAGES, RunDialog, RunView
from workbench.tui.tabs.compare.benchmark.state import BenchmarkState

_SIDE_BY_SIDE_MIN_WIDTH = 140
_PREVIEW_MIN_HEIGHT = 30
_MAX_LIVE_REPORTS = 100  # how often a running benchmark's report is computed, however many runs it has


class ResultView(Horizontal):
    DEFAULT_CSS = """
    ResultView { height: 1fr; }
    ResultView > * { width: 1fr; }
    ResultView RunView { height: 1fr; }
    """
    BINDINGS = [
        Binding("tab,shift+tab", "switch_pane", show=False),
        *(Binding(key, f"show_page({key!r})", show=False) for key in PAGES),
    ]

    def __init__(self, state: BenchmarkState, store: SuiteStore) -> None:
        super().__init__()
        self.state = state
        self.grid, self.report_view = RunGrid(state), ReportView(state)
        self.preview = RunView(state, store, lambda: pick_default_run(self.grid.rows.selected_cell))
        self.is_report_active = state.result.is_complete
        self._store = store
        self._runs_column = Vertical(self.grid, self.preview)
        self._report_frame = self.report_view.wrap_in_frame()
        self._report_loader = BackgroundLoader(self, self._get_report_cache_key, self._load_report)
        self.preview.add_class("pane")
        self.preview.border_title, self.preview.content.can_focus = "Selected run", False
        self.grid.border_title = Content(escape_unprintable(f"Runs · {state.title}"))
        self._report_frame.border_title = Content(escape_unprintable(f"Report · {state.title}"))

    @property
    def is_report_visible(self) -> bool:
        return self._report_frame.display

    def compose(self) -> ComposeResult:
        yield from (self._runs_column, self._report_frame)

    def sync_view(self) -> None:
        self._update_layout()
        self.grid.sync_view()
        if self.preview.display:
            self.preview.sync_view()
        self._report_loader.reload_if_stale()

    def take_focus(self) -> None:
        self._update_layout()
        (self.report_view if self.is_report_active else self.grid.rows).focus()

    def build_report(self) -> SuiteReport:
        return build_suite_report(self.state.list_records(), self.state.result.is_fully_attempted, self.state.title)

    def on_resize(self) -> None:
        self.sync_view()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        self.is_report_active = event.widget is self.report_view

    def on_grid_rows_opened(self) -> None:
        self._open_run(self.preview.page)

    def action_switch_pane(self) -> None:
        self.is_report_active = not self.is_report_active
        self.take_focus()

    def action_show_page(self, page: str) -> None:
        """Show `page` of the selected run in the preview, or in a dialog if there is no room for the preview."""
        if not self._runs_column.display:
            return
        if self.preview.display:
            self.preview.action_show_page(page)
        else:
            self._open_run(page)

    def _open_run(self, page: str) -> None:
        if entry := pick_default_run(self.grid.rows.selected_cell):
            self.app.push_screen(RunDialog(self.state, self._store, entry, page))
        else:
            self.notify("This run has not started.")

    def _update_layout(self) -> None:
        width, height = self.app.size
        is_wide = width >= _SIDE_BY_SIDE_MIN_WIDTH
        self._runs_column.display = is_wide or not self.is_report_active
        self._report_frame.display = is_wide or self.is_report_active
        self.preview.display = height >= _PREVIEW_MIN_HEIGHT
        grid_height = min(len(self.state.plan.task_names) + RunGrid.CHROME_ROWS, height * 3 // 5)
        self.grid.styles.height = grid_height if self.preview.display else "1fr"

    def _get_report_cache_key(self) -> Hashable:
        state = self.state
        return len(state.records) * _MAX_LIVE_REPORTS // state.plan.run_count, state.is_running

    async def _load_report(self) -> None:
        self.report_view.set_report(await asyncio.to_thread(self.build_report))
