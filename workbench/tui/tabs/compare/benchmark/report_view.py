"""The benchmark's report: the verdict, the plot, a selectable row for each candidate, and the paired differences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from textual.binding import Binding
from textual.events import Resize

from workbench.compare.reports.report import SuiteReport
from workbench.compare.reports.tables import build_candidate_table, build_difference_table, iter_task_notes
from workbench.tui.render.report import CallbackBlock, build_report_blocks
from workbench.tui.render.styled_text import (
    ContentBlock,
    ScreenRow,
    StyledSpan,
    WrappedTextBlock,
    clip_spans,
    measure_width,
)
from workbench.tui.tabs.compare.benchmark.labels import format_candidate_badge
from workbench.tui.tabs.compare.benchmark.plot import PlotPoint, render_plot
from workbench.tui.tabs.compare.benchmark.state import BenchmarkState
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.cursor_view import MarkerCursorView

_MIN_PLOT_ROWS, _MAX_PLOT_ROWS = 12, 20
_SPACIOUS_MIN_HEIGHT = 28
_MIN_NAME_WIDTH = 24
_BADGE_WIDTH = 5  # including the cursor's cell
_COLUMN_DROP_ORDER = ("Median time", "Cost", "Passed", "95% interval")


@dataclass(eq=False)
class _CandidateRow(ContentBlock):
    spec: str
    spans: Sequence[StyledSpan]
    is_selectable = True

    def render_rows(self, width: int) -> list[ScreenRow]:
        return [ScreenRow(tuple(clip_spans(self.spans, width)))]


class ReportView(MarkerCursorView):
    """Left and Right select a candidate. The other keys only scroll, so that reading does not change the selection."""

    BINDINGS = [Binding("left", "select(-1)", show=False), Binding("right", "select(1)", show=False)]
    action_step, action_page, action_jump = BlockView.action_step, BlockView.action_page, BlockView.action_jump

    def __init__(self, state: BenchmarkState) -> None:
        super().__init__()
        self.report: SuiteReport | None = None
        self._state = state

    @property
    def selected_spec(self) -> str | None:
        return self.current_block.spec if isinstance(self.current_block, _CandidateRow) else None

    def set_report(self, report: SuiteReport) -> None:
        """Show `report`. The cursor follows the leading candidate, unless the user has moved it to another."""
        follows_leader = not (self.report and self.report.candidates) or (
            self.selected_spec == self.report.candidates[0].spec
        )
        self.report = report
        self._rebuild_blocks(None if follows_leader else self.selected_spec)

    def action_select(self, direction: int) -> None:
        indexes = [index for index, block in enumerate(self.blocks) if block.is_selectable]
        if self.cursor in indexes:
            self.move_cursor_to(indexes[(indexes.index(self.cursor) + direction) % len(indexes)])

    def on_resize(self, event: Resize) -> None:
        self._rebuild_blocks(self.selected_spec)

    def _rebuild_blocks(self, selected_spec: str | None) -> None:
        if not (self.report and self.report.candidates):
            self.set_blocks([WrappedTextBlock([("The report appears when the first run has finished.", "muted")])])
            return
        blocks = list(self._iter_blocks(self.report))
        indexes = {block.spec: index for index, block in enumerate(blocks) if isinstance(block, _CandidateRow)}
        self.cursor = indexes.get(selected_spec or "", min(indexes.values()))
        BlockView.set_blocks(self, blocks, keep_position=True)  # unlike the override, it does not scroll to the cursor
        self.post_message(self.Moved(self))

    def _iter_blocks(self, report: SuiteReport) -> Iterator[ContentBlock]:
        """Yield the blocks of `report`, the most important first."""
        width, height = max(self.size.width - 1, 20), self.size.height
        marker, style = ("★ ", "success") if report.verdict.winner else ("◇ ", "text")
        headline = WrappedTextBlock([(report.verdict.headline, f"bold {style}")], bullet=(marker, style))
        spacer = [WrappedTextBlock([])] * (height >= _SPACIOUS_MIN_HEIGHT)
        plot_height = max(min(height // 2, _MAX_PLOT_ROWS), _MIN_PLOT_ROWS)
        plot = partial(render_plot, self._list_points(report), height=plot_height)
        yield from (headline, *spacer, CallbackBlock(lambda width: plot(width - 1)), *spacer)
        table = build_candidate_table(report)
        yield from self._iter_table_blocks(report, table.columns, table.rows, width)
        yield WrappedTextBlock([])
        yield from (WrappedTextBlock([(text, "")], bullet=("• ", "muted")) for text in report.verdict.details)
        for note in (*table.notes, *iter_task_notes(report)):
            yield WrappedTextBlock([(note, "warning")], bullet=("⚑ ", "warning"))
        if report.differences:
            differences = build_difference_table(report)
            labels = dict(zip(self._state.plan.specs, self._state.labels, strict=True))
            for row, pair in zip(differences.rows, report.differences, strict=True):
                row[0] = f"{labels[pair.first]} vs {labels[pair.second]}"
            yield WrappedTextBlock([(differences.title, "bold")], gap=True)
            yield from build_report_blocks(differences)

    def _list_points(self, report: SuiteReport) -> list[PlotPoint]:
        indexes = [self._state.plan.specs.index(candidate.spec) for candidate in report.candidates]
        return [
            PlotPoint(index, self._state.labels[index], item.pass_rate, item.interval, item.cost_per_run_usd)
            for index, item in zip(indexes, report.candidates, strict=True)
            if item.pass_rate is not None
        ]

    def _iter_table_blocks(
        self, report: SuiteReport, columns: Sequence[str], rows: Sequence[Sequence[str]], width: int
    ) -> Iterator[ContentBlock]:
        """Yield the header and one row for each candidate, without the columns that do not fit `width`."""
        widths = {title: max(len(row[index]) for row in (columns, *rows)) + 2 for index, title in enumerate(columns)}
        del widths[columns[0]]
        name_width = min(max(measure_width([(row[0], "")]) for row in rows), _MIN_NAME_WIDTH)
        for title in _COLUMN_DROP_ORDER:
            if _BADGE_WIDTH + name_width + sum(widths.values()) > width:
                widths.pop(title, None)

        def format_cells(row: Sequence[str], name_style: str, style: str) -> list[StyledSpan]:
            cells = [
                (text.rjust(widths[title]), style) for title, text in zip(columns, row, strict=True) if title in widths
            ]
            return [*clip_spans([(row[0], name_style)], width - _BADGE_WIDTH - sum(widths.values())), *cells]

        header = ScreenRow(((" " * _BADGE_WIDTH, ""), *format_cells(columns, "muted", "muted")))
        yield CallbackBlock(lambda _: [header])
        for candidate, row in zip(report.candidates, rows, strict=True):
            badge = format_candidate_badge(self._state.plan.specs.index(candidate.spec))
            yield _CandidateRow(candidate.spec, [(" ", ""), badge, (" ", ""), *format_cells(row, "bold", "")])
