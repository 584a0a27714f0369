"""The view of a started comparison: one column per candidate, and the results table that selects one."""

from collections.abc import Callable, Sequence

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Horizontal, Vertical
from textual.content import Content
from textual.geometry import Size
from textual.message_pump import MessagePump

from workbench.compare.candidate import CandidateRun
from workbench.compare.comparison import Comparison
from workbench.compare.results_table import describe_baseline
from workbench.core.formatting import format_total_cost
from workbench.tui.refresh import RefreshTimer
from workbench.tui.render.styled_text import ScreenRow, escape_unprintable
from workbench.tui.tabs.compare.column import CandidateColumn
from workbench.tui.tabs.compare.results_rows import HEADER_ROWS, render_results_rows
from workbench.tui.widgets.canvas import RowCanvas

_MIN_COLUMN_WIDTH = 38
_TIMELINE_MIN_HEIGHT = 16  # rows of a column


class ResultsTable(RowCanvas, can_focus=True):
    def __init__(self, comparison_view: ComparisonView) -> None:
        super().__init__()
        self._comparison_view = comparison_view
        self.fit_height()

    def fit_height(self) -> None:
        note_count = 2 if describe_baseline(self._comparison_view.comparison) else 1
        self.styles.height = HEADER_ROWS + len(self._comparison_view.columns) + note_count

    def render_rows(self) -> Sequence[ScreenRow]:
        return render_results_rows(
            self._comparison_view.comparison, self._comparison_view.selected_candidate, self.size.width
        )

    def on_click(self, event: events.Click) -> None:
        if 0 <= event.y - HEADER_ROWS < len(self._comparison_view.columns):
            self._comparison_view.select_candidate(event.y - HEADER_ROWS)


class ComparisonView(Vertical):
    DEFAULT_CSS = """
    ComparisonView { height: 1fr; }
    ComparisonView > #columns { height: 1fr; }
    ComparisonView > #board { height: auto; }
    ComparisonView.short .steps { display: none; }
    """

    def __init__(self, pump: MessagePump, comparison: Comparison, on_update: Callable[[], None]) -> None:
        super().__init__()
        self.comparison = comparison
        self.columns = [CandidateColumn(pump, comparison, candidate, on_update) for candidate in comparison.candidates]
        self.selected_index = 0
        self.results_table = ResultsTable(self)
        self._frame = Container(self.results_table, id="board", classes="pane")
        self._visible_range = range(len(self.columns))
        self._layout_size = Size()
        self._refresh_timer = RefreshTimer(self, self.sync_view)

    @property
    def selected_candidate(self) -> CandidateRun:
        return self.comparison.candidates[self.selected_index]

    def compose(self) -> ComposeResult:
        yield Horizontal(*self.columns, id="columns")
        yield self._frame

    def select_candidate(self, candidate_index: int) -> None:
        self.selected_index = candidate_index % len(self.columns)
        count = max(1, min(self.size.width // _MIN_COLUMN_WIDTH, len(self.columns)))
        first = min(
            max(self._visible_range.start, self.selected_index - count + 1),
            self.selected_index,
            len(self.columns) - count,
        )
        self._visible_range = range(first, first + count)
        for index, column in enumerate(self.columns):
            column.display = index in self._visible_range
            column.set_class(index == self.selected_index, "chosen")
            hidden_left, hidden_right = (
                first * (index == first),
                (len(self.columns) - first - count) * (index == self._visible_range[-1]),
            )
            column.border_subtitle = "  ".join(
                filter(
                    None,
                    [f"◂ {hidden_left} more" if hidden_left else "", f"{hidden_right} more ▸" if hidden_right else ""],
                )
            )
        self.results_table.refresh_rows()

    def sync_view(self) -> None:
        if self.size != self._layout_size:  # Textual sends no Resize if the size was read before the first layout
            self.on_resize()
        for column in self.columns:
            column.sync_view()
        self.results_table.fit_height()
        self.results_table.refresh_rows()
        self._show_title()
        self._refresh_timer.set_running(
            any(candidate.is_active and not candidate.pending_approval for candidate in self.comparison.candidates)
        )

    def on_resize(self) -> None:
        self._layout_size = self.size
        self.set_class(self.size.height - HEADER_ROWS - len(self.columns) - 3 < _TIMELINE_MIN_HEIGHT, "short")
        self.select_candidate(self.selected_index)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        for index in self._visible_range:
            if self.columns[index].region.contains(event.screen_x, event.screen_y):
                self.select_candidate(index)
                self.results_table.focus()

    def _show_title(self) -> None:
        check, candidates = self.comparison.check, self.comparison.candidates
        total_cost = format_total_cost(meter for candidate in candidates for meter in candidate.result.meters)
        parts = [
            "Scoreboard",
            f"check: {check.command}" if check else "no check",
            f"in all: {total_cost}" if total_cost else "",
        ]
        if (title := Content(escape_unprintable(" · ".join(filter(None, parts))))).plain != self._frame.border_title:
            self._frame.border_title = title
