"""The resizable layout of the conversation, the timeline and the preview."""

import asyncio

from msgspec.structs import asdict, replace
from textual import events
from textual.containers import Horizontal
from textual.widget import Widget

from workbench.config.schema import LayoutSettings
from workbench.system.paths import get_config_path
from workbench.tui.error_handling import notify_on_error
from workbench.tui.tabs.work.inspector import StepInspector
lazy from workbench.config.editor import set_value

MIN_PANE_PERCENT, MAX_PANE_PERCENT = 15, 80


class SplitView(Horizontal):
    """Lays out `conversation` beside `inspector`, with draggable borders and a zoom for one pane."""

    def __init__(self, conversation: Widget, inspector: StepInspector, layout: LayoutSettings) -> None:
        super().__init__(conversation, inspector)
        self.pane_sizes = layout
        self.is_zoomed = False
        self._conversation, self._inspector = conversation, inspector
        self._saved_sizes = layout
        self._dragged_border = ""  # the `LayoutSettings` field that the current drag changes
        self._apply_layout()

    def set_pane_sizes(self, **percents: int) -> None:
        """Apply `percents`, which are `LayoutSettings` fields. A `side` of 0 hides the timeline and the preview."""
        self.pane_sizes = replace(self.pane_sizes, **percents)
        self._apply_layout()

    def toggle_zoom(self) -> None:
        self.is_zoomed = not self.is_zoomed
        self._apply_layout()

    async def save_layout(self) -> None:
        """Write the pane sizes that have changed to the user's settings file."""
        sizes = self.pane_sizes
        with notify_on_error(self, "The layout applies to this window only."):
            for name, percent in asdict(sizes).items():
                if percent != getattr(self._saved_sizes, name):
                    await asyncio.to_thread(set_value, get_config_path(), f"layout.{name}", percent)
            self._saved_sizes = sizes

    def on_mouse_down(self, event: events.MouseDown) -> None:
        side, timeline = self._inspector.region, self._inspector.timeline_frame.region
        if side.area and not self.is_zoomed and self._conversation.display:
            if side.x - 1 <= event.screen_x <= side.x:
                self._dragged_border = "side"
            elif event.screen_x > side.x and timeline.bottom - 1 <= event.screen_y <= timeline.bottom:
                self._dragged_border = "timeline"
            else:
                self._dragged_border = ""
        if self._dragged_border:
            self._inspector.capture_mouse()  # this container is invisible and cannot capture; the events bubble up

    def on_mouse_move(self, event: events.MouseMove) -> None:
        area = self._conversation.region.union(self._inspector.region)
        if self._dragged_border == "side":
            self.set_pane_sizes(side=_clamp_percent(100 * (area.right - event.screen_x) // area.width))
        elif self._dragged_border == "timeline":
            self.set_pane_sizes(timeline=_clamp_percent(100 * (event.screen_y - area.y) // area.height))

    async def on_mouse_up(self) -> None:
        if self._dragged_border:
            self._dragged_border = ""
            self._inspector.release_mouse()
            await self.save_layout()

    def _apply_layout(self) -> None:
        inspector = self._inspector
        timeline, preview = inspector.timeline_frame, inspector.preview_frame
        frames = (self._conversation, timeline, preview)
        zoomed_frame = (
            next((frame for frame in frames if frame.has_focus_within), frames[0]) if self.is_zoomed else None
        )
        for frame in frames:
            frame.set_class(zoomed_frame not in (None, frame), "eclipsed")
        self.set_class(zoomed_frame is self._conversation or not (zoomed_frame or self.pane_sizes.side), "alone")
        inspector.styles.width = "1fr" if zoomed_frame else f"{_clamp_percent(self.pane_sizes.side)}%"
        timeline.styles.height = "1fr" if zoomed_frame else f"{_clamp_percent(self.pane_sizes.timeline)}%"


def _clamp_percent(percent: int) -> int:
    return max(MIN_PANE_PERCENT, min(percent, MAX_PANE_PERCENT))
