"""The Dashboard tab."""

import asyncio
from datetime import date
from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.core.errors import WorkbenchError
from workbench.core.usage import RequestMetrics
from workbench.session.reports.context import estimate_session_context
from workbench.session.reports.usage import PERIOD_TITLES
from workbench.storage.comparisons import load_model_statistics
from workbench.storage.suites import SuiteResult, SuiteStore
from workbench.storage.usage import UsagePeriod, get_period_start, summarize_usage
from workbench.tui.refresh import BackgroundLoader
from workbench.tui.render.suite_result import SuiteResultBlock
from workbench.tui.render.transcript_blocks import build_notice_block
from workbench.tui.session_view import SessionView
from workbench.tui.status_metrics import get_context_window, read_budget_statuses
from workbench.tui.tabs.base import BaseTab
from workbench.tui.tabs.dashboard.benchmarks import BenchmarkSummary, iter_benchmark_blocks, load_benchmark_summary
from workbench.tui.tabs.dashboard.sections import DashboardData, build_dashboard_blocks
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, ChipBar, build_key_chip
lazy from workbench.session.session import Session
lazy from workbench.tui.tabs.compare.benchmark.tab import show_benchmark_tab


class DashboardTab(BaseTab):
    """Shows cost, speed, context usage and budgets for the selected period."""

    BINDINGS = [
        *(
            Binding(str(number), f"select_period({period!r})", show=False)
            for number, period in enumerate(PERIOD_TITLES, 1)
        ),
        Binding("left", "step(-1)", show=False),
        Binding("right", "step(1)", show=False),
        Binding("b", "open_benchmark", show=False),
    ]

    def __init__(self, session_view: SessionView) -> None:
        super().__init__(id="dashboard")
        self.period: UsagePeriod = "30d"
        self.view = BlockView()
        self._session_view = session_view
        self._frame = self.view.wrap_in_frame()
        self._period_bar = ChipBar()
        self._benchmarks: BenchmarkSummary | None = None
        self._reloader = BackgroundLoader(
            self, lambda: (self.period, session_view.transcript.timeline.progress_count), self._load_dashboard
        )

    def compose(self) -> ComposeResult:
        yield from (self._frame, self._period_bar)

    def on_mount(self) -> None:
        self._frame.styles.height = "1fr"

    def take_focus(self) -> None:
        self._reloader.invalidate()  # other processes may have recorded usage meanwhile
        self.view.focus()

    def sync_view(self) -> None:
        benchmark_chips = [build_key_chip("b", "Benchmark", "open_benchmark", 1)] if self._benchmarks else []
        self._period_bar.set_chips(
            [self._build_period_chip(number, period) for number, period in enumerate(PERIOD_TITLES, 1)],
            [*benchmark_chips, build_key_chip("↑/↓", "Scroll", rank=2)],
        )
        self._reloader.reload_if_stale()

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if isinstance(message.block, SuiteResultBlock):
            self.start_operation(partial(self._open_result, message.block.result))

    def action_open_benchmark(self) -> None:
        if self._benchmarks:
            self.start_operation(partial(self._open_result, self._benchmarks.results[0]))

    async def _open_result(self, result: SuiteResult) -> None:
        await (await show_benchmark_tab(self._session_view)).open_result(result)

    def action_select_period(self, period: UsagePeriod) -> None:
        self.period = period
        self.sync_view()

    def action_step(self, direction: int) -> None:
        periods = list(PERIOD_TITLES)
        self.action_select_period(periods[(periods.index(self.period) + direction) % len(periods)])

    def _build_period_chip(self, number: int, period: UsagePeriod) -> BarChip:
        style = "bold underline accent" if period == self.period else "muted"
        return BarChip([(f"{number} ", "bold accent"), (PERIOD_TITLES[period], style)], f"select_period({period!r})")

    async def _load_dashboard(self) -> None:
        session = await self._session_view.controller.wait_for_session()
        period, context_metrics = self.period, self._session_view.transcript.timeline.context_metrics
        try:
            blocks = build_dashboard_blocks(
                await asyncio.to_thread(collect_dashboard_data, session, period, context_metrics)
            )
            store = SuiteStore(session.database, session.root)
            self._benchmarks = await asyncio.to_thread(load_benchmark_summary, store, self._benchmarks)
            blocks += iter_benchmark_blocks(self._benchmarks) if self._benchmarks else ()
        except WorkbenchError as error:
            blocks = [build_notice_block(str(error), "error")]
        self.view.set_blocks(blocks, keep_position=self._frame.border_title == PERIOD_TITLES[period])
        self._frame.border_title = PERIOD_TITLES[period]
        self.sync_view()


def collect_dashboard_data(
    session: Session, period: UsagePeriod, context_metrics: RequestMetrics | None
) -> DashboardData:
    """Query the usage of `session`'s database for `period`, and estimate the context from `context_metrics`."""
    first_day = get_period_start(period)
    return DashboardData(
        summarize_usage(session.database, period, session.conversation.id),
        (first_day, date.today()) if first_day else None,
        estimate_session_context(session, context_metrics),
        get_context_window(session, context_metrics),
        read_budget_statuses(session),
        load_model_statistics(session.database, session.root),
    )
