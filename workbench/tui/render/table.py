"""Renders a table within a given width."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, zip_longest

from workbench.tui.render.styled_text import BLANK_ROW, ScreenRow, StyledSpan, clip_spans, measure_width, wrap_spans

TableCell = Sequence[StyledSpan]
_COLUMN_GAP = 2
_MIN_COLUMN_WIDTH = 6


def render_table(
    header: Sequence[TableCell], body: Sequence[Sequence[TableCell]], width: int, right_aligned: Sequence[bool]
) -> list[ScreenRow]:
    """Render `header` and `body` in `width` cells, or as `title: value` records if the columns do not fit.

    `right_aligned` has one flag for each column.
    """
    natural_widths = [max(2, *map(measure_width, column)) for column in zip(header, *body, strict=True)]
    widths = _allocate_widths(natural_widths, width - _COLUMN_GAP * (len(header) - 1))
    if any(
        allocated < min(natural_width, _MIN_COLUMN_WIDTH)
        for allocated, natural_width in zip(widths, natural_widths, strict=True)
    ):
        return _render_as_records(header, body, width)
    rule = ScreenRow((((" " * _COLUMN_GAP).join("─" * column for column in widths), "faint"),))
    header_rows, *body_rows = (
        _render_table_row(tuple(map(tuple, line)), tuple(widths), tuple(right_aligned)) for line in (header, *body)
    )
    return [*header_rows, rule, *chain.from_iterable(body_rows)]


def _allocate_widths(natural_widths: Sequence[int], available_width: int) -> list[int]:
    """Give narrow columns their natural width, and divide the rest of `available_width` among the others."""
    widths = list(natural_widths)
    for allocated_count, index in enumerate(sorted(range(len(natural_widths)), key=natural_widths.__getitem__)):
        widths[index] = min(natural_widths[index], available_width // (len(natural_widths) - allocated_count))
        available_width -= widths[index]
    return widths


@lru_cache(256)  # a table that is streaming is rendered again for each frame
def _render_table_row(
    line: tuple[TableCell, ...], widths: tuple[int, ...], right_aligned: tuple[bool, ...]
) -> list[ScreenRow]:
    columns = [wrap_spans(cell, width) for cell, width in zip(line, widths, strict=True)]
    rows = []
    for pieces in zip_longest(*columns, fillvalue=BLANK_ROW):
        spans: list[StyledSpan] = []
        for piece, width, is_right_aligned in zip(pieces, widths, right_aligned, strict=True):
            padding = " " * (width - measure_width(piece.spans)) if is_right_aligned else ""
            spans += clip_spans([(padding, ""), *piece.spans], width + _COLUMN_GAP)
        rows.append(ScreenRow(tuple(spans)))
    return rows


def _render_as_records(header: Sequence[TableCell], body: Sequence[Sequence[TableCell]], width: int) -> list[ScreenRow]:
    rows: list[ScreenRow] = []
    for line in body:
        for title, cell in zip(header, line, strict=True):
            rows += wrap_spans([*title, (": ", "muted"), *cell], width)
        rows.append(BLANK_ROW)
    return rows[:-1]
