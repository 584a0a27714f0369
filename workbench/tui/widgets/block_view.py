"""The scrolling view of content blocks, used for the transcript, the timeline, diffs and lists."""

from collections.abc import Sequence
from itertools import islice

from textual import events
from textual.binding import Binding
from textual.containers import Horizontal
from textual.geometry import Size
from textual.message import Message

from workbench.tui.clipboard import copy_text
from workbench.tui.render.selection import TextPoint, TextSelection
from workbench.tui.render.styled_text import ContentBlock, ScreenRow
from workbench.tui.render.viewport import START_POSITION, BlockViewport, ScrollPosition
from workbench.tui.widgets.canvas import RowCanvas

_ROWS_PER_WHEEL_STEP = 3
_THUMB_ROW, _TRACK_ROW = (ScreenRow(((character, "faint"),)) for character in "▐ ")


class BlockView(RowCanvas, can_focus=True):
    """A scrollable list of blocks with mouse selection. Only visible blocks are rendered."""

    BINDINGS = [
        Binding("up", "step(-1)", show=False),
        Binding("down", "step(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "jump(0)", show=False),
        Binding("end", "jump(1)", show=False),
    ]

    class Clicked(Message):
        def __init__(self, view: BlockView, index: int, column: int) -> None:
            super().__init__()
            self.view, self.index, self.column = view, index, column
            self.block = view.blocks[index]

    def __init__(
        self, blocks: Sequence[ContentBlock] = (), *, auto_scroll: bool = False, id: str | None = None
    ) -> None:
        super().__init__(id=id)
        self.viewport = BlockViewport(blocks, auto_scroll)
        self.scroll_indicator = BlockScrollBar(self)
        self.visible_positions: list[ScrollPosition] = []
        self._selection: TextSelection | None = None
        self._mouse_down_point: TextPoint | None = None

    @property
    def blocks(self) -> Sequence[ContentBlock]:
        return self.viewport.blocks

    def wrap_in_frame(self, title: str = "", id: str | None = None, classes: str = "pane") -> Horizontal:
        """Return a container for this view and its scrollbar, which can have a border."""
        frame = Horizontal(self, self.scroll_indicator, id=id, classes=classes)
        frame.border_title = title
        return frame

    def set_blocks(
        self, blocks: Sequence[ContentBlock], *, auto_scroll: bool = False, keep_position: bool = False
    ) -> None:
        self.viewport.blocks, self.viewport.auto_scroll = blocks, auto_scroll
        if not keep_position:
            self.viewport.top, self._selection = None if auto_scroll else START_POSITION, None
        self.refresh_rows()

    def render_rows(self) -> list[ScreenRow]:
        self.viewport.resize(*self.size)
        visible = self.viewport.get_visible_rows()
        self.visible_positions = [position for position, _ in visible]
        self.scroll_indicator.refresh_rows()
        return [self.decorate_row(position, row) for position, row in visible]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Return the content's row count, at most the terminal's height. Textual calls this for `height: auto`."""
        self.viewport.resize(width, self.viewport.height)
        return len(list(islice(self.viewport.iter_rows_from(START_POSITION), viewport.height)))

    def decorate_row(self, position: ScrollPosition, row: ScreenRow) -> ScreenRow:
        return self._selection.highlight_row(position, row) if self._selection else row

    def scroll_rows(self, distance: int) -> None:
        self.viewport.scroll_by(distance)
        self.refresh_rows()

    def action_step(self, direction: int) -> None:
        self.scroll_rows(direction)

    def action_page(self, direction: int) -> None:
        self.scroll_rows(direction * max(self.size.height - 2, 1))

    def action_jump(self, fraction: float) -> None:
        index, block_fraction = divmod(fraction * len(self.blocks), 1)
        self.viewport.scroll_to(
            ScrollPosition(
                int(index), int(block_fraction * len(self.viewport.get_block_rows(int(index)))) if block_fraction else 0
            )
        )
        self.refresh_rows()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-_ROWS_PER_WHEEL_STEP)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(_ROWS_PER_WHEEL_STEP)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._mouse_down_point, self._selection = self._get_point_at(event), None
        self.capture_mouse()
        self.refresh_rows()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._mouse_down_point is None:
            return
        self.scroll_rows(min(event.y, 0) + max(event.y - self.size.height + 1, 0))  # dragging past an edge scrolls
        if (point := self._get_point_at(event)) and (self._selection or point != self._mouse_down_point):
            self._selection = TextSelection(self._mouse_down_point, point)
            self.refresh_rows()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        start_point, self._mouse_down_point = self._mouse_down_point, None
        if start_point and self._selection:
            copy_text(self.app, self._selection.extract_text(self.viewport))
        elif (
            start_point
            and event.y < len(self.visible_positions)
            and start_point.position.block_index < len(self.blocks)
        ):
            self.post_message(self.Clicked(self, start_point.position.block_index, start_point.column))

    def _get_point_at(self, event: events.MouseEvent) -> TextPoint | None:
        return (
            TextPoint(self.visible_positions[max(0, min(event.y, len(self.visible_positions) - 1))], max(event.x, 0))
            if self.visible_positions
            else None
        )


class BlockScrollBar(RowCanvas):
    def __init__(self, view: BlockView) -> None:
        super().__init__()
        self._view = view

    def render_rows(self) -> list[ScreenRow]:
        viewport, positions, height = self._view.viewport, self._view.visible_positions, self.size.height
        if not positions or positions[-1].block_index >= len(viewport.blocks):
            return []
        top, bottom = (
            viewport.get_scroll_fraction(positions[0]),
            viewport.get_scroll_fraction(positions[-1]._replace(row_index=positions[-1].row_index + 1)),
        )
        if len(positions) < height or (top == 0 and bottom >= 1):
            return []
        thumb = range(min(int(top * height), height - 1), max(round(bottom * height), int(top * height) + 1))
        return [_THUMB_ROW if y in thumb else _TRACK_ROW for y in range(height)]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.capture_mouse()
        self._scroll_to_pointer(event.y)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._scroll_to_pointer(event.y)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _scroll_to_pointer(self, y: int) -> None:
        self._view.action_jump(max(0, min(y / max(self.size.height - 1, 1), 1)))
