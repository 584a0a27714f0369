"""Renders a `TableReport`, or key-value details, as content blocks."""

import re
from collections.abc import Callable, Mapping, Sequence

from workbench.session.reports.report import TableReport
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, StyledSpan, WrappedTextBlock, wrap_spans
from workbench.tui.render.table import render_table

_STATE_STYLES = {"ok": "success", "in use": "success", "warning": "warning", "error": "error", "failing": "error"}
_MAX_VALUE_CHARS = 1500
_NUMERIC_CELL_PATTERN = re.compile(r"-?<?\$?[\d,.]+[%skMB]?( \+ unknown)?|-|unknown|free")


class CallbackBlock(ContentBlock):
    """A block whose rows come from calling `renderer` with the width."""

    def __init__(self, renderer: Callable[[int], Sequence[ScreenRow]]) -> None:
        self._renderer = renderer

    def render_rows(self, width: int) -> Sequence[ScreenRow]:
        return self._renderer(width)


class KeyValueBlock(ContentBlock):
    """Titles and their values. With `splits_lines`, a newline in a value starts a row instead of being escaped."""

    def __init__(self, details: Mapping[str, str], splits_lines: bool = False) -> None:
        self._details, self._splits_lines = details, splits_lines

    def render_rows(self, width: int) -> list[ScreenRow]:
        key_width = max(map(len, self._details), default=0) + 2
        rows = []
        for title, value in self._details.items():
            style = "warning" if title in ("Missing", "Problems") else ""
            for index, line in enumerate(value.split("\n") if self._splits_lines else [value]):
                text = line if len(line) <= _MAX_VALUE_CHARS else f"{line[:_MAX_VALUE_CHARS]}…"
                rows += wrap_spans([(text, style)], width, [(("" if index else title).ljust(key_width), "muted")])
        return rows


def build_report_blocks(report: TableReport) -> list[ContentBlock]:
    table = [CallbackBlock(lambda width: render_text_table(report.columns, report.rows, width))] if report.rows else []
    notes = [WrappedTextBlock(*([(note, "muted")] for note in report.notes), gap=bool(table))] if report.notes else []
    return [*table, *notes]


def render_text_table(columns: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> list[ScreenRow]:
    """Render `rows` under the `columns` header, with numeric columns right-aligned."""
    right_aligned = [all(map(_NUMERIC_CELL_PATTERN.fullmatch, column)) for column in zip(*rows, strict=True)]
    header = [[(name, "muted")] for name in columns]
    return render_table(header, [[[_style_cell(text)] for text in row] for row in rows], width, right_aligned)


def _style_cell(text: str) -> StyledSpan:
    return text, "muted" if text in ("-", "default", "unknown") else _STATE_STYLES.get(text, "")
