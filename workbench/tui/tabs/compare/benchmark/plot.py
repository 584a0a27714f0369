"""Draws pass rate against cost. A point is identified by its number, so the plot does not depend on colour."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from workbench.compare.reports.plot import choose_tick_step, format_tick
from workbench.tui.render.styled_text import ScreenRow, StyledSpan, clip_spans, justify_spans
from workbench.tui.tabs.compare.benchmark.labels import format_candidate_badge, get_candidate_style

_AXIS_WIDTH = 6  # cells, as in "100% ┤"
_MIN_DATA_WIDTH = 40
_MARKER_WIDTH = 3
_MIN_TICK_DISTANCE = 11
_MAX_LABEL_LENGTH = 26
_CAPTION_ROWS = 3  # the rows of the plot that are outside its data area

type _Cells = dict[tuple[int, int], StyledSpan]  # one character for each (row, column)


class PlotPoint(NamedTuple):
    candidate_index: int  # the candidate's position in the suite, from 0
    label: str
    pass_rate: float
    interval: tuple[float, float]
    cost_usd: float | None  # for one run; None if unpriced


def render_plot(points: Sequence[PlotPoint], width: int, height: int) -> list[ScreenRow]:
    """Render `points` and their intervals in `width` cells and at most `height` rows, or 8 if that is fewer."""
    plot = _Plot(points, max(width - _AXIS_WIDTH, _MIN_DATA_WIDTH), max((height - _CAPTION_ROWS - 1) // 4, 1) * 4 + 1)
    title = justify_spans(
        [("Pass rate", "bold"), (" with 95% interval", "muted")], [("cost per run →", "muted")], width
    )
    return [ScreenRow(tuple(spans)) for spans in (title, *(clip_spans(row, width) for row in plot.render_rows()))]


class _Plot:
    """The data area and the axes. Unpriced points get a lane of their own, to the right of the cost axis."""

    def __init__(self, points: Sequence[PlotPoint], width: int, height: int) -> None:
        self._width, self._height = width, height
        costs = [point.cost_usd for point in points if point.cost_usd is not None]
        unpriced_count = len(points) - len(costs)
        self._priced_width = width - (unpriced_count + 3) * _MARKER_WIDTH if unpriced_count else width
        self._max_cost = max(costs, default=0) * 1.15  # the margin leaves room for a label
        self._cells: _Cells = {}
        positions = [self._add_point(point) for point in points]
        for point, position in zip(points, positions, strict=True):
            self._add_label(point, *position)

    def render_rows(self) -> list[list[StyledSpan]]:
        rows = []
        for row in range(self._height):
            has_tick = row % (self._height // 4) == 0
            axis = f"{1 - row / (self._height - 1):4.0%} " if has_tick else " " * (_AXIS_WIDTH - 1)
            cells = (
                self._cells.get((row, column)) or self._get_background(column, has_tick)
                for column in range(self._width)
            )
            spans = [("".join(text for text, _ in group), style) for style, group in groupby(cells, itemgetter(1))]
            rows.append([(axis, "muted"), ("┤" if has_tick else "│", "faint"), *spans])
        return [*rows, *self._render_cost_axis()]

    def _get_background(self, column: int, has_tick: bool) -> StyledSpan:
        if column == self._priced_width:
            return "┊", "faint"
        return "·" if has_tick and column % 2 else " ", "faint"

    def _render_cost_axis(self) -> list[list[StyledSpan]]:
        line, labels = ["─"] * self._width, ""
        for cost_usd, text in self._list_ticks():
            column = self._to_column(cost_usd)
            if (start := _AXIS_WIDTH + column - len(text) // 2) > len(labels):
                line[column], labels = "┬", labels.ljust(start) + text
        return [[("└".rjust(_AXIS_WIDTH) + "".join(line), "faint")], [(labels, "muted")]]

    def _list_ticks(self) -> list[tuple[float | None, str]]:
        ticks: list[tuple[float | None, str]] = [(0, "free")]
        if self._max_cost:
            step = choose_tick_step(self._max_cost / max(self._priced_width // _MIN_TICK_DISTANCE, 2))
            ticks += [(index * step, format_tick(index, step)) for index in range(1, int(self._max_cost / step) + 1)]
        return [*ticks, (None, "unpriced")] if self._priced_width < self._width else ticks

    def _to_column(self, cost_usd: float | None) -> int:
        if cost_usd is None:
            return (self._priced_width + self._width) // 2
        return 2 + round(cost_usd / (self._max_cost or 1) * (self._priced_width - 5))

    def _to_row(self, rate: float) -> int:
        return round((1 - rate) * (self._height - 1))

    def _add_point(self, point: PlotPoint) -> tuple[int, int]:
        """Draw `point` in the nearest column where it covers no other point, and return its row and column."""
        is_priced = point.cost_usd is not None
        lane = range(1, self._priced_width - 1) if is_priced else range(self._priced_width + 2, self._width - 1)
        exact_column = self._to_column(point.cost_usd)
        columns = sorted(lane, key=lambda column: abs(column - exact_column - 0.1))
        column = next((column for column in columns if self._is_free(self._draw_point(point, column))), exact_column)
        self._cells |= self._draw_point(point, column)
        return self._to_row(point.pass_rate), column

    def _draw_point(self, point: PlotPoint, column: int) -> _Cells:
        style = get_candidate_style(point.candidate_index)
        bottom, top = map(self._to_row, point.interval)
        whisker = dict.fromkeys(range(top, bottom), "│") | {top: "┬", bottom: "┴"}
        marker = _draw_text(*format_candidate_badge(point.candidate_index), self._to_row(point.pass_rate), column - 1)
        return {(row, column): (glyph, style) for row, glyph in whisker.items()} | marker

    def _add_label(self, point: PlotPoint, row: int, column: int) -> None:
        """Write the label of `point` on the side of its marker that is free. The table names it otherwise."""
        if len(point.label) > _MAX_LABEL_LENGTH or not (point.label.isascii() and point.label.isprintable()):
            return
        text = f" {point.label} "
        for start in (column + 2, column - 1 - len(text)):
            cells = _draw_text(text, get_candidate_style(point.candidate_index), row, start)
            if start >= 0 and start + len(text) <= self._width and self._is_free(cells):
                self._cells |= cells
                return

    def _is_free(self, cells: _Cells) -> bool:
        return self._cells.keys().isdisjoint(cells)


def _draw_text(text: str, style: str, row: int, start_column: int) -> _Cells:
    return {(row, column): (character, style) for column, character in enumerate(text, start_column)}
