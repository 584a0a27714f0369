"""Renders the start of the model's explanation above an approval."""

from itertools import islice

from workbench.tui.render.markdown_stream import build_markdown_blocks
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, StyledSpan, justify_spans

_MARGIN: StyledSpan = ("▎ ", "accent")
_MORE_LABEL: list[StyledSpan] = [("  w", "bold accent"), (" More", "muted")]


class ExplanationBlock(ContentBlock):
    """The first `max_rows` non-blank rows of the Markdown `text`."""

    def __init__(self, text: str, max_rows: int) -> None:
        self._chunks = build_markdown_blocks(text)
        self._max_rows = max_rows

    def render_rows(self, width: int) -> list[ScreenRow]:
        text_width = max(width - 2, 2)
        all_rows = (row for chunk in self._chunks for row in chunk.render_rows(text_width) if row.text.strip())
        lines = [list(row.spans) for row in islice(all_rows, self._max_rows)]
        if next(all_rows, None):
            lines[-1] = justify_spans(lines[-1], _MORE_LABEL, text_width)
        return [ScreenRow((_MARGIN, *line), 2) for line in lines]
