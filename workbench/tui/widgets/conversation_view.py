"""The transcript view, with search highlighting and collapsible blocks."""

import re

from workbench.tui.render.styled_text import ScreenRow, style_ranges
from workbench.tui.render.transcript_blocks import FoldableBlock
from workbench.tui.render.viewport import ScrollPosition
from workbench.tui.widgets.block_view import BlockView


class ConversationView(BlockView):
    BINDINGS = [("enter", "fold", "Unfold")]

    search_text = ""  # the lower-cased search query

    def decorate_row(self, position: ScrollPosition, row: ScreenRow) -> ScreenRow:
        row = super().decorate_row(position, row)
        if self.search_text and (matches := list(re.finditer(re.escape(self.search_text), row.text, re.IGNORECASE))):
            return row._replace(
                spans=tuple(style_ranges(row.spans, [match.span() for match in matches], "reverse warning"))
            )
        return row

    def go_to_match(self, index: int) -> None:
        if isinstance(block := self.blocks[index], FoldableBlock):
            block.set_expanded(True)
        rows = enumerate(self.viewport.get_block_rows(index))
        self.viewport.scroll_to(
            ScrollPosition(index, next((number for number, row in rows if self.search_text in row.text.lower()), 0))
        )
        self.scroll_rows(-self.size.height // 3 if self.viewport.top else 0)

    def focus_on_click(self) -> bool:
        return False  # selecting text or expanding a block must not take focus from the prompt

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if isinstance(message.block, FoldableBlock):
            self._toggle_folding([message.block], self.visible_positions[0] if self.visible_positions else None)

    def action_fold(self) -> None:
        """Expand all visible foldable blocks, or collapse them if all are expanded."""
        # The positions are from the last render, so they may be stale if the view is hidden.
        indexes = {position.block_index for position in self.visible_positions}
        in_view = [self.blocks[index] for index in indexes if index < len(self.blocks)]
        self._toggle_folding([block for block in in_view if isinstance(block, FoldableBlock)], None)

    def _toggle_folding(self, blocks: list[FoldableBlock], anchor_position: ScrollPosition | None) -> None:
        should_expand = not all(block.is_expanded for block in blocks)
        for block in blocks:
            block.set_expanded(should_expand)
        if anchor_position:
            self.viewport.scroll_to(anchor_position)
        self.refresh_rows()
