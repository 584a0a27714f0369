"""The model's task list."""

from workbench.core.text import truncate_line
from workbench.tui.render.styled_text import ScreenRow, StyledSpan, clip_spans
from workbench.tui.state.steps import CallStep
from workbench.tui.state.timeline import TimelineState
from workbench.tui.widgets.canvas import RowCanvas

_TASK_MARKERS = {"done": ("✓", "muted"), "doing": ("●", "bold accent"), "todo": ("○", "")}
_MAX_TASK_ROWS = 5


class TaskList(RowCanvas):
    """The task list above the prompt, which is visible while any task is unfinished."""

    def __init__(self, timeline_state: TimelineState) -> None:
        super().__init__()
        self._timeline_state = timeline_state
        self._call: CallStep | None = None
        self._source_turn_number = 0  # the turn that set the list
        self._lines: list[list[StyledSpan]] = []

    def sync_view(self) -> None:
        """Show the latest task list. Shrink it to one row if a later turn has not updated it."""
        turn_number = len(self._timeline_state.turns)
        if self._call is not self._timeline_state.task_list_call:
            self._call, self._source_turn_number = self._timeline_state.task_list_call, turn_number
        elif turn_number == self._source_turn_number or len(self._lines) <= 1:
            return
        max_rows = min(_MAX_TASK_ROWS if turn_number == self._source_turn_number else 1, self.app.size.height // 8)
        self._lines = _build_task_lines(self._call, max_rows) if self._call else []
        self.styles.height = len(self._lines)
        self.refresh_rows()

    def render_rows(self) -> list[ScreenRow]:
        return [ScreenRow(tuple(clip_spans(line, self.size.width))) for line in self._lines]


def _build_task_lines(call: CallStep, max_rows: int) -> list[list[StyledSpan]]:
    """Return up to `max_rows` lines of the task list in `call`, starting just above the first unfinished task."""
    arguments = call.partial_arguments
    tasks = [(*_TASK_MARKERS[state], str(task)) for state in _TASK_MARKERS for task in arguments.get(state) or ()]
    done_count = len(arguments.get("done") or ())
    start = max(min(done_count - (max_rows > 2), len(tasks) - max_rows), 0)
    visible_tasks = tasks[start : start + max_rows] if done_count < len(tasks) else []
    return [
        [
            (f"  {'' if index else f'{done_count}/{len(tasks)}':<6}", "muted"),
            (f"{marker} {truncate_line(task, 300)}", style),
        ]
        for index, (marker, style, task) in enumerate(visible_tasks)
    ]
