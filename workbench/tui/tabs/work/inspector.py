"""The timeline, and the preview that follows its cursor."""

from collections.abc import Callable, Hashable

from textual.app import ComposeResult
from textual.containers import Vertical

from workbench.tui.internals.rendering import set_border_title
from workbench.tui.render.styled_text import ScreenRow, WrappedTextBlock, escape_unprintable, wrap_spans
from workbench.tui.render.timeline import TimelineRow
from workbench.tui.state.steps import CallStep, TimelineStep
from workbench.tui.state.timeline import TimelineState
from workbench.tui.tabs.work.step_details import build_step_details, format_step_title
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.cursor_view import CursorView

_PLACEHOLDER_BLOCKS = [WrappedTextBlock([("Diffs, output and token counts appear here.", "muted")])]


class TimelineView(CursorView):
    """The list of turns, requests and tool calls."""

    BINDINGS = [("escape", "follow", "Follow"), ("r", "app.command('rewind')", "Rewind")]

    def render_rows(self) -> list[ScreenRow]:
        return super().render_rows() or wrap_spans(
            [("Each request and tool call appears here.", "muted")], self.size.width
        )

    def action_follow(self) -> None:
        """Clear the cursor, resume automatic scrolling and focus the prompt."""
        self.viewport.top = None
        self.move_cursor_to(None)
        self.screen.focus_next("PromptInput")


class StepInspector(Vertical):
    """The timeline and the preview of its selected step."""

    def __init__(self, timeline_state: TimelineState) -> None:
        super().__init__()
        self.is_output_throttled: Callable[[], bool] = lambda: False
        self._timeline_state = timeline_state
        self.timeline = TimelineView(timeline_state.rows, auto_scroll=True)
        self.preview = BlockView(_PLACEHOLDER_BLOCKS)
        self.timeline_frame = self.timeline.wrap_in_frame("Timeline", id="timeline")
        self.preview_frame = self.preview.wrap_in_frame("Preview", id="preview")
        self._previewed: tuple[TimelineStep | None, Hashable] = None, None

    @property
    def selected_step(self) -> TimelineStep | None:
        row = self.timeline.current_block
        return row.step if isinstance(row, TimelineRow) else None

    def compose(self) -> ComposeResult:
        yield self.timeline_frame
        yield self.preview_frame

    def select_step(self, step: TimelineStep | None) -> None:
        rows = self._timeline_state.rows
        self.timeline.move_cursor_to(next((index for index, row in enumerate(rows) if row.step is step), None))

    def sync_view(self) -> None:
        """Redraw the timeline, and rebuild the preview if its step has changed."""
        self.timeline.refresh_rows()
        if self.is_output_throttled() and not self.selected_step:
            return  # the step would be replaced before it could be read
        step = self.selected_step or self._get_default_step()
        if not self.preview.size.area or self._previewed == (step, step and step.revision):
            return
        if step is None:
            self.preview.set_blocks(_PLACEHOLDER_BLOCKS)
            self._previewed, self.preview_frame.border_title = (None, None), "Preview"
            return
        is_streaming = step.state in ("proposed", "running")
        viewport = self.preview.viewport
        should_keep_position = step is self._previewed[0] and (
            is_streaming == viewport.auto_scroll or viewport.top is not None
        )
        self.preview.set_blocks(build_step_details(step), auto_scroll=is_streaming, keep_position=should_keep_position)
        self._previewed = step, step.revision
        set_border_title(self.preview_frame, escape_unprintable(format_step_title(step)))

    def on_show(self) -> None:
        self.call_after_refresh(self.sync_view)

    def on_cursor_view_moved(self) -> None:
        self.sync_view()

    def _get_default_step(self) -> TimelineStep | None:
        """Return the step to preview when none is selected: a recent tool call, or else the latest step."""
        recent = [row.step for row in reversed(self._timeline_state.rows[-3:])]
        return next((step for step in recent if isinstance(step, CallStep)), recent[0] if recent else None)
