"""Mouse selection of text across screen rows."""

import re
from itertools import takewhile
from typing import NamedTuple

from rich.cells import cell_len

from workbench.tui.render.styled_text import TAB_CELL, ScreenRow, style_ranges
from workbench.tui.render.viewport import BlockViewport, ScrollPosition


class TextPoint(NamedTuple):
    position: ScrollPosition
    column: int


class TextSelection(NamedTuple):
    """A selection from `anchor`, where the drag began, to `head`, where the pointer is."""

    anchor: TextPoint
    head: TextPoint

    def highlight_row(self, position: ScrollPosition, row: ScreenRow) -> ScreenRow:
        start, end = self._get_selected_range(position, row)
        return (
            row._replace(spans=tuple(style_ranges(row.spans, [(start, end)], "on_selection"))) if start < end else row
        )

    def extract_text(self, viewport: BlockViewport) -> str:
        """Return the selected text of `viewport`, without gutters or soft line breaks, and with tabs restored."""
        first, last = sorted(self)
        text = ""
        for position, row in takewhile(lambda item: item[0] <= last.position, viewport.iter_rows_from(first.position)):
            start, end = self._get_selected_range(position, row)
            text += ("" if row.is_continuation or position == first.position else "\n") + row.text[start:end]
        return re.sub(f"{TAB_CELL}{{1,4}}", "\t", text)

    def _get_selected_range(self, position: ScrollPosition, row: ScreenRow) -> tuple[int, int]:
        first, last = sorted(self)
        if not first.position <= position <= last.position:
            return 0, 0
        start = max(first.column if position == first.position else 0, row.gutter_width)
        end_offset = _get_column_offset(row.text, last.column + 1) if position == last.position else len(row.text)
        return _get_column_offset(row.text, start), end_offset


def _get_column_offset(text: str, column: int) -> int:
    """Return the number of characters of `text` that precede terminal `column`."""
    if text.isascii():
        return min(column, len(text))
    return next((count - 1 for count in range(1, len(text) + 1) if cell_len(text[:count]) > column), len(text))
