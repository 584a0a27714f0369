"""The dialog that lists the open conversations, with the state, branch, changes, time and cost of each."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding

from workbench.core.errors import WorkbenchError
from workbench.core.formatting import format_duration
from workbench.core.text import format_count
from workbench.session.reports.usage import format_spend
from workbench.session.session import Session
from workbench.storage.usage import summarize_usage
from workbench.system.git import read_current_branch
from workbench.tui.conversation_bar import VIEW_STATE_MARKERS
from workbench.tui.refresh import BackgroundLoader, RefreshTimer
from workbench.tui.render.diff import format_total_line_counts
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, StyledSpan, clip_spans, measure_width
from workbench.tui.screens.dialog import ModalDialog
from workbench.tui.session_view import SessionView
from workbench.tui.state.steps import CallStep
from workbench.tui.view_stack import ViewStack
from workbench.tui.view_state import get_view_state
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import MarkerCursorView

type OverviewCells = Sequence[Sequence[StyledSpan]]
_HEADINGS = ("", "Task", "State", "Branch", "Lines", "Time", "Cost")
_TASK_COLUMN, _BRANCH_COLUMN, _FIRST_NUMERIC_COLUMN = 1, 3, 4
_COLUMN_GAP, _MIN_TASK_WIDTH = 2, 8
_CHROME_ROWS = 8  # rows of the dialog outside the list


class OverviewChoice(NamedTuple):
    """A slash command that the user chose to run on `view`."""

    view: SessionView
    command: str
    argument: str = ""


class StoredValues(NamedTuple):
    """The values of a conversation that are read from disk."""

    branch: str = ""
    line_counts: Sequence[StyledSpan] = ()
    cost: str = ""


class OverviewRow(ContentBlock):
    """One row of `cells`, in columns whose content is at most `natural_widths` wide."""

    is_selectable = True

    def __init__(self, cells: OverviewCells, natural_widths: Sequence[int]) -> None:
        self._cells, self._natural_widths = cells, natural_widths

    def render_rows(self, width: int) -> list[ScreenRow]:
        widths = list(self._natural_widths)
        widths[_TASK_COLUMN], widths[_BRANCH_COLUMN] = 0, min(widths[_BRANCH_COLUMN], width // 5)
        widths[_TASK_COLUMN] = max(width - sum(widths) - _COLUMN_GAP * len(widths), _MIN_TASK_WIDTH)
        spans: list[StyledSpan] = [(" ", "")]
        for index, (cell, column_width) in enumerate(zip(self._cells, widths, strict=True)):
            padding = " " * (column_width - measure_width(cell)) if index >= _FIRST_NUMERIC_COLUMN else ""
            spans += [*clip_spans([(padding, ""), *cell], column_width), (" " * _COLUMN_GAP, "")]
        return [ScreenRow(tuple(clip_spans(spans[:-1], width)))]


class ClippedLine(ContentBlock):
    def __init__(self, *spans: StyledSpan) -> None:
        self._spans = spans

    def render_rows(self, width: int) -> list[ScreenRow]:
        return [ScreenRow(tuple(clip_spans([(" ", ""), *self._spans], width)))]


class StaticLines(BlockView, can_focus=False):
    """A few rows above or below the list."""


class OverviewDialog(ModalDialog[OverviewChoice]):
    """A live table of the views of `stack`."""

    BINDINGS = [
        Binding("enter", "open", show=False),
        Binding("n", "run('new')", show=False),
        Binding("x", "run('close')", show=False),
    ]

    def __init__(self, stack: ViewStack) -> None:
        super().__init__("Open conversations", classes="overview")
        self._views = list(stack.views)
        self._heading_line, self._list, self._details = StaticLines(), MarkerCursorView(), StaticLines(id="details")
        self._list.cursor = self._views.index(stack.active_view)
        self._stored_values: dict[SessionView, StoredValues] = {}
        self._loaders = [self._create_loader(view) for view in self._views]

    @property
    def selected_view(self) -> SessionView:
        return self._views[self._list.cursor or 0]

    def compose_content(self) -> ComposeResult:
        yield from (self._heading_line, self._list, self._details)

    def build_buttons(self) -> Sequence[BarChip]:
        return [
            build_key_chip("enter", "Open", "screen.open"),
            build_key_chip("1-9", "Open by number", rank=2),
            build_key_chip("n", "New", "screen.run('new')", 1),
            build_key_chip("x", "Close it", "screen.run('close')", 1),
            build_key_chip("esc", "Back", "screen.close"),
        ]

    def on_mount(self) -> None:
        self.query_one("#frame").styles.height = len(self._views) + _CHROME_ROWS + 1
        self._list.focus()
        self._sync_rows()
        self._list.move_cursor_to(self._list.cursor)
        RefreshTimer(self, self._sync_rows).set_running(True)

    def on_key(self, event: events.Key) -> None:
        if any(event.key == str(view.number) for view in self._views):
            self.close(OverviewChoice(self.selected_view, "next", event.key))

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if message.view is self._list:
            self.action_open()

    def on_cursor_view_moved(self) -> None:
        self._details.set_blocks(_build_detail_lines(self.selected_view))

    def action_open(self) -> None:
        self.close(OverviewChoice(self.selected_view, "next", str(self.selected_view.number)))

    def action_run(self, command: str) -> None:
        self.close(OverviewChoice(self.selected_view, command))

    def _create_loader(self, view: SessionView) -> BackgroundLoader:
        def get_cache_key() -> Hashable:
            return view.controller.session, view.transcript.timeline.progress_count

        async def load_values() -> None:
            if session := view.controller.session:
                with suppress(WorkbenchError):  # the conversation already reports a database failure
                    self._stored_values[view] = await asyncio.to_thread(_read_stored_values, session)

        return BackgroundLoader(self, get_cache_key, load_values)

    def _sync_rows(self) -> None:
        for loader in self._loaders:
            loader.reload_if_stale()
        headings = [[(heading, "muted")] for heading in _HEADINGS]
        rows = [_build_cells(view, self._stored_values.get(view, StoredValues())) for view in self._views]
        widths = [max(map(measure_width, column)) for column in zip(headings, *rows, strict=True)]
        self._heading_line.set_blocks([OverviewRow(headings, widths)])
        self._list.set_blocks([OverviewRow(cells, widths) for cells in rows], keep_position=True)


def _read_stored_values(session: Session) -> StoredValues:
    diffs = session.journal.get_net_diffs(session.conversation.id)
    return StoredValues(
        read_current_branch(session.root),
        format_total_line_counts(diffs) if diffs else (),
        format_spend(summarize_usage(session.database, "conversation", session.conversation.id).total),
    )


def _build_cells(view: SessionView, stored: StoredValues) -> OverviewCells:
    state, now = get_view_state(view), time.time()
    marker, style = VIEW_STATE_MARKERS[state]
    worked_s = sum(turn.get_durations(now)[0] for turn in view.transcript.timeline.turns)
    return [
        [(f"#{view.number}", "accent")],
        [(view.title, "bold" if view.has_unread_result else "")],
        [(f"{marker} {'waiting for you' if state == 'waiting' else state}", style)],
        [(stored.branch or "-", "muted")],
        stored.line_counts or [("-", "muted")],
        [(format_duration(worked_s) if worked_s else "-", "muted")],
        [(stored.cost or "-", "")],
    ]


def _build_detail_lines(view: SessionView) -> list[ContentBlock]:
    session, job_count = view.controller.session, view.controller.running_job_count
    details = [
        session.client.model.spec if session and session.client else "no model",
        f"{view.mode} mode",
        format_count(job_count, "job") if job_count else "",
        str(view.options.root),
    ]
    return [
        ClippedLine((view.title, "bold")),
        ClippedLine((_describe_activity(view), "")),
        ClippedLine((" · ".join(filter(None, details)), "muted")),
    ]


def _describe_activity(view: SessionView) -> str:
    """Return the latest tool call of a turn that is running, or else the start of the latest answer."""
    timeline = view.transcript.timeline
    if timeline.is_running and isinstance(step := timeline.rows[-1].step, CallStep):
        return f"{step.verb} {step.title}"
    if timeline.is_running:
        return "The model is answering."
    return " ".join(view.transcript.last_answer[:300].split())
