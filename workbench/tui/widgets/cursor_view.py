"""A block view with a cursor."""

from collections.abc import Iterable, Sequence

from textual.message import Message

from workbench.tui.render.styled_text import ContentBlock, ScreenRow
from workbench.tui.render.viewport import ScrollPosition
from workbench.tui.widgets.block_view import BlockView


class CursorView(BlockView):
    """A `BlockView` with a cursor that moves among its selectable blocks."""

    class Moved(Message):
        def __init__(self, view: CursorView) -> None:
            super().__init__()
            self.view = view

    cursor: int | None = None

    @property
    def current_block(self) -> ContentBlock | None:
        return self.blocks[self.cursor] if self.cursor is not None and self.cursor < len(self.blocks) else None

    def set_blocks(
        self, blocks: Sequence[ContentBlock], *, auto_scroll: bool = False, keep_position: bool = False
    ) -> None:
        start = min(self.cursor or 0, len(blocks)) if keep_position else 0
        super().set_blocks(blocks, auto_scroll=auto_scroll, keep_position=keep_position)
        self.move_cursor_to(self._find_first_selectable([*range(start, len(blocks)), *reversed(range(start))]))

    def move_cursor_to(self, index: int | None, rows_after: int = 0) -> None:
        self.cursor = index
        if index is not None and self.viewport.width:
            self.viewport.reveal_block(index, rows_after)
        self.refresh_rows()
        self.post_message(self.Moved(self))

    def find_selectable_near(self, distance: int) -> int | None:
        """Return the index of the first selectable block at or beyond `distance` from the cursor.

        If there is none, return the nearest one before that position, or None.
        """
        current_index = len(self.blocks) - 1 if self.cursor is None else self.cursor
        target_index = max(0, min(current_index + distance, len(self.blocks) - 1))
        forward = range(target_index, len(self.blocks)) if distance > 0 else range(target_index, -1, -1)
        backward = range(target_index, -1, -1) if distance > 0 else range(target_index, len(self.blocks))
        index = self._find_first_selectable(forward) if self.blocks else None
        return self._find_first_selectable(backward) if index is None and self.blocks else index

    def decorate_row(self, position: ScrollPosition, row: ScreenRow) -> ScreenRow:
        row = super().decorate_row(position, row)
        return row._replace(fill_style="on_selection") if position.block_index == self.cursor and row.spans else row

    def action_step(self, direction: int) -> None:
        if (index := self.find_selectable_near(direction)) == self.cursor:
            self.scroll_rows(direction)  # reveals content beyond the last selectable block
        else:
            self.move_cursor_to(index)

    def action_page(self, direction: int) -> None:
        self.move_cursor_to(
            self.find_selectable_near(
                direction * max(len({position.block_index for position in self.visible_positions}) - 1, 1)
            )
        )

    def action_jump(self, fraction: float) -> None:
        super().action_jump(fraction)
        if fraction in (0, 1):
            self.move_cursor_to(self.find_selectable_near(len(self.blocks) * (1 if fraction else -1)))

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if message.block.is_selectable:
            self.move_cursor_to(message.index)

    def _find_first_selectable(self, indexes: Iterable[int]) -> int | None:
        return next((index for index in indexes if self.blocks[index].is_selectable), None)


class UnfocusableList(CursorView, can_focus=False):
    """A list that never takes focus. Its owner moves the cursor while another widget receives the keys."""


class MarkerCursorView(CursorView):
    """A `CursorView` that marks the cursor without relying on colour. Each row must start with a blank cell."""

    def decorate_row(self, position: ScrollPosition, row: ScreenRow) -> ScreenRow:
        row = super().decorate_row(position, row)
        if position.block_index != self.cursor or not row.spans:
            return row
        return row._replace(spans=(("▌", "accent"), *row.spans[1:]))
