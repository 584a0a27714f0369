"""The grid of tasks by candidates. Only its visible rows are rendered."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.message import Message

from workbench.core.formatting import format_cost
from workbench.tui.render.styled_text import (
    ContentBlock,
    ScreenRow,
    StyledSpan,
    add_style,
    clip_spans,
    justify_spans,
    measure_width,
)
from workbench.tui.render.viewport import ScrollPosition
from workbench.tui.tabs.compare.benchmark.labels import (
    format_candidate_badge,
    format_run_marker,
    format_run_status,
    format_run_summary,
    render_progress_bar,
)
from workbench.tui.tabs.compare.benchmark.state import BenchmarkState, RunEntry
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.callback_canvas import CallbackCanvas
from workbench.tui.widgets.cursor_view import CursorView

_MIN_CELL_WIDTH, _MAX_CELL_WIDTH = 5, 22
_MIN_STATUS_WIDTH = len("✓ passed")


class GridRows(CursorView):
    """One row for each task. The cursor selects a row, and `column` a candidate."""

    BINDINGS = [
        Binding("left", "move_column(-1)", show=False),
        Binding("right", "move_column(1)", show=False),
        Binding("enter", "open_run", show=False),
    ]

    class Opened(Message):
        """The user asked to open the selected cell."""

    def __init__(self, state: BenchmarkState) -> None:
        super().__init__([_TaskRow(self, task) for task in state.plan.task_names])
        self.state = state
        self.cursor, self.column = 0, 0
        self._longest_task_width = max(measure_width([(task, "")]) for task in state.plan.task_names)

    @property
    def selected_task(self) -> str:
        return self.state.plan.task_names[self.cursor or 0]

    @property
    def selected_cell(self) -> Mapping[int, RunEntry]:
        return self.state.get_cell(self.selected_task, self.state.plan.specs[self.column])

    def compute_column_widths(self) -> tuple[int, int]:
        """Return the width of the task column and that of each candidate's column."""
        width, count = self.size.width, len(self.state.plan.specs)
        preferred_cell_width = max(*(len(label) + 5 for label in self.state.labels), _MIN_STATUS_WIDTH + 4)
        task_width = min(self._longest_task_width + 3, max(width - preferred_cell_width * count, width * 3 // 10))
        cell_width = max(min((width - task_width) // count, _MAX_CELL_WIDTH), _MIN_CELL_WIDTH)
        return min(max(self._longest_task_width + 3, 10), width - cell_width * count), cell_width

    def join_cells(self, title: Sequence[StyledSpan], cells: Sequence[Sequence[StyledSpan]]) -> ScreenRow:
        task_width, cell_width = self.compute_column_widths()
        clipped_cells = (clip_spans(cell, cell_width) for cell in cells)
        return ScreenRow((*clip_spans(title, task_width - 1), (" ", ""), *chain.from_iterable(clipped_cells)))

    def decorate_row(self, position: ScrollPosition, row: ScreenRow) -> ScreenRow:
        return row  # the row highlights only its selected cell

    def action_move_column(self, direction: int) -> None:
        self.column = (self.column + direction) % len(self.state.plan.specs)
        self.move_cursor_to(self.cursor)

    def action_open_run(self) -> None:
        self.post_message(self.Opened())

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        """Select the clicked cell, or open it if it was already selected."""
        message.prevent_default()
        task_width, cell_width = self.compute_column_widths()
        column = max(0, min((message.column - task_width) // cell_width, len(self.state.plan.specs) - 1))
        if (message.index, column) == (self.cursor, self.column):
            self.action_open_run()
        self.column = column
        self.move_cursor_to(message.index)


class _TaskRow(ContentBlock):
    is_selectable = True

    def __init__(self, grid: GridRows, task: str) -> None:
        self._grid, self._task = grid, task

    @property
    def cache_key(self) -> Hashable:
        return self._get_selected_column(), tuple(entry for cell in self._list_cells() for entry in cell.values())

    def render_rows(self, width: int) -> list[ScreenRow]:
        selected_column, text_width = self._get_selected_column(), self._grid.compute_column_widths()[1] - 2
        cells = []
        for column, cell in enumerate(self._list_cells()):
            text = clip_spans(_format_cell(cell, self._grid.state.plan.repeats, text_width), text_width)
            is_selected = column == selected_column
            cells.append(add_style([("▌", "accent"), *text], "on_selection") if is_selected else [(" ", ""), *text])
        return [self._grid.join_cells([(self._task, "" if selected_column is None else "bold accent")], cells)]

    def _get_selected_column(self) -> int | None:
        return self._grid.column if self._grid.current_block is self else None

    def _list_cells(self) -> list[Mapping[int, RunEntry]]:
        return [self._grid.state.get_cell(self._task, spec) for spec in self._grid.state.plan.specs]


def _format_cell(cell: Mapping[int, RunEntry], repeats: int, width: int) -> list[StyledSpan]:
    """Return one marker for each of `repeats` or, if they do not fit `width`, the number of passes."""
    if repeats == 1 and 1 in cell and width >= _MIN_STATUS_WIDTH:
        return [format_run_status(cell[1])]
    if repeats <= width or not cell:
        return [format_run_marker(cell.get(repeat)) for repeat in range(1, min(repeats, width) + 1)]
    results = [entry.record.passed for entry in cell.values() if entry.record and entry.record.is_scored]
    running_markers = [format_run_marker(entry) for entry in cell.values() if not entry.record]
    return [(f"{sum(results)}/{len(results)}", "success" if any(results) else "error"), *running_markers[:1]]


class RunGrid(Vertical):
    """The grid's rows, between a header with the progress and a footer with the totals."""

    DEFAULT_CSS = """
    RunGrid > CallbackCanvas { height: 3; }
    RunGrid > Horizontal { height: 1fr; }
    """
    CHROME_ROWS = 8  # the header, the footer and the border

    def __init__(self, state: BenchmarkState) -> None:
        super().__init__(classes="pane")
        self.rows = GridRows(state)
        self._state = state
        renderers: list[Callable[[int], list[ScreenRow]]] = [self._render_header, self._render_footer]
        self._header, self._footer = map(CallbackCanvas, renderers)

    def compose(self) -> ComposeResult:
        yield from (self._header, self.rows.wrap_in_frame(classes=""), self._footer)

    def sync_view(self) -> None:
        for canvas in (self._header, self.rows, self._footer):
            canvas.refresh_rows()

    def _render_header(self, width: int) -> list[ScreenRow]:
        state = self._state
        cost = format_cost(state.cost_usd) + " + unpriced" * bool(state.unpriced_count)
        cost = f"· {cost.removeprefix('free + ')} " if state.records else ""
        total = f" {len(state.records):,} of {state.plan.run_count:,} runs {cost}"
        left, right = [self._format_status(), (" ", "")], [(total, "muted")]
        bar = render_progress_bar(len(state.records) / state.plan.run_count, width - measure_width([*left, *right]))
        names = [[format_candidate_badge(index), (f" {label}", "bold")] for index, label in enumerate(state.labels)]
        cell_width = self.rows.compute_column_widths()[1]
        return [
            ScreenRow(tuple(clip_spans([*left, *bar, *right], width))),
            ScreenRow(tuple(clip_spans([(state.stop_reason, "warning")], width))),
            self.rows.join_cells([("Task", "muted")], [clip_spans(name, cell_width - 1) for name in names]),
        ]

    def _format_status(self) -> StyledSpan:
        if self._state.is_running:
            return "● Running", "bold accent"
        return ("✓ Finished", "bold success") if self._state.result.is_complete else ("■ Stopped", "bold warning")

    def _format_total(self, spec: str) -> str:
        """Return the number of passes of `spec`, or their percentage if that does not fit its column."""
        pass_count, run_count = self._state.pass_counts[spec], self._state.scored_counts[spec]
        text = f"{pass_count}/{run_count}"
        return text if len(text) < self.rows.compute_column_widths()[1] - 1 else f"{pass_count / run_count:.0%}"

    def _render_footer(self, width: int) -> list[ScreenRow]:
        state, entry = self._state, pick_default_run(self.rows.selected_cell)
        totals = [[(f" {self._format_total(spec)}", "bold")] for spec in state.plan.specs]
        selection = [(f"{state.plan.specs[self.rows.column]} · {self.rows.selected_task}", "muted")]
        summary = format_run_summary(entry) if entry else [("not started", "muted")]
        return [
            self.rows.join_cells([("Passed", "muted")], totals),
            ScreenRow((("─" * (width - 1), "faint"),)),
            ScreenRow(tuple(justify_spans(selection, [(" ", ""), *summary, (" ", "")], width))),
        ]


def pick_default_run(cell: Mapping[int, RunEntry]) -> RunEntry | None:
    """Return the run that `cell` opens with: one in progress, else one that failed, else the first."""

    def rank_entry(entry: RunEntry) -> tuple[bool, bool, int]:
        return bool(entry.record), bool(entry.record and entry.record.passed), entry.repeat

    return min(cell.values(), key=rank_entry, default=None)
