"""Charts drawn with block characters. Each has numeric labels, so none depends on colour."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, zip_longest
from math import ceil
from typing import NamedTuple

from workbench.tui.render.styled_text import BLANK_ROW, ScreenRow, StyledSpan, clip_spans, justify_spans, measure_width

RowRenderer = Callable[[int], list[ScreenRow]]
_BAR_GLYPHS = " ▁▂▃▄▅▆▇█"
_COLUMN_GAP = 4


class DataPoint(NamedTuple):
    label: str
    value: float
    value_text: str


def render_clipped_row(spans: Sequence[StyledSpan], width: int) -> ScreenRow:
    return ScreenRow(tuple(clip_spans(spans, width)))


def render_heading(title: str, width: int, right_text: str = "") -> ScreenRow:
    spans = [(f"{title} ", "bold"), (f" {right_text} " if right_text else "", "muted")]
    return render_clipped_row([*spans, ("─" * (width - measure_width(spans)), "faint")], width)


def render_side_by_side(renderers: Sequence[RowRenderer], width: int) -> list[ScreenRow]:
    column_width = (width + _COLUMN_GAP) // len(renderers)
    rows = zip_longest(*(render(column_width - _COLUMN_GAP) for render in renderers), fillvalue=BLANK_ROW)
    return [ScreenRow(tuple(span for part in row for span in clip_spans(part.spans, column_width))) for row in rows]


def render_bar_chart(data: Sequence[DataPoint], width: int, style: str) -> list[ScreenRow]:
    label_width = min(max(measure_width([(point.label, "")]) for point in data), width * 9 // 20)
    available_width = width - label_width - max(len(point.value_text) for point in data) - 3
    largest = max(point.value for point in data) or 1
    rows = []
    for label, value, value_text in data:
        half_cells = max(round(value / largest * available_width * 2), int(value > 0))
        bar = "━" * (half_cells // 2) + "╸" * (half_cells % 2)
        left = [*clip_spans([(label, "")], label_width), (" ", ""), (bar, style)]
        rows.append(ScreenRow(tuple(justify_spans(left, [(value_text, "" if value else "muted")], width))))
    return rows


def render_column_chart(data: Sequence[DataPoint], width: int, height: int) -> list[ScreenRow]:
    """Render `data` as vertical bars, `height` rows tall. `data` must have at most `width` points."""
    widths = [end - start for start, end in pairwise(width * index // len(data) for index in range(len(data) + 1))]
    # Use gaps only if every bar can have one: an isolated gap would look like a zero value.
    bar_widths = [min(widths) - 1] * len(data) if min(widths) > 1 else widths
    largest = max(point.value for point in data) or 1
    eighths = [max(round(point.value / largest * height * 8), int(point.value > 0)) for point in data]
    rows = []
    for level in reversed(range(height)):
        glyphs = (
            _BAR_GLYPHS[max(0, min(bar_eighths - level * 8, 8))] * bar_width
            for bar_eighths, bar_width in zip(eighths, bar_widths, strict=True)
        )
        rows.append(render_clipped_row([("".join(map(str.ljust, glyphs, widths, strict=False)), "accent")], width))
    return [*rows, ScreenRow(tuple(justify_spans([(data[0].label, "muted")], [(data[-1].label, "muted")], width)))]


def render_stacked_bar(parts: Sequence[tuple[float, str]], total: float, width: int) -> ScreenRow:
    """Render `parts`, which are (size, style) pairs, as one bar in which `total` spans `width` cells."""
    edges = [0, *(ceil(edge / total * width) for edge in accumulate(size for size, _ in parts))]
    spans = [("▆" * (end - start), style) for (start, end), (_, style) in zip(pairwise(edges), parts, strict=True)]
    return render_clipped_row([*spans, ("▁" * (width - edges[-1]), "faint")], width)
