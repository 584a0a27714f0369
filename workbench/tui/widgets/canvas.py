"""The base widget of all views. It draws screen rows and repaints only those that changed."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.segment import Segment
from textual.events import Resize
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from workbench.tui.internals.rendering import release_removed_widgets, repaint_rows
from workbench.tui.render.styled_text import BLANK_ROW, TAB_CELL, ScreenRow, measure_width
from workbench.tui.themes import resolve_style


class RowCanvas(Widget):
    """A widget that draws `render_rows` over its whole region. Put any border or padding on its parent."""

    def __init__(self, id: str | None = None, classes: str = "") -> None:
        super().__init__(id=id, classes=classes)
        self.rendered_rows: Sequence[ScreenRow] = ()
        self._strips: dict[ScreenRow, Strip] = {}
        self._rendered_size = Size()
        self._is_stale = False  # whether `refresh_rows` was called while the widget was hidden

    def render_rows(self) -> Sequence[ScreenRow]:
        raise NotImplementedError

    def refresh_rows(self) -> None:
        width, height = self.size
        if not (width and height):
            self._is_stale = True
            return
        previous_rows = self.rendered_rows
        self._update_rows()
        row_pairs = zip_longest(previous_rows[:height], self.rendered_rows[:height])
        if changed := [y for y, (previous_row, row) in enumerate(row_pairs) if previous_row != row]:
            repaint_rows(self, changed)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._reset_strip_cache())

    def on_unmount(self) -> None:
        self.app.theme_changed_signal.unsubscribe(self)  # the subscription would keep closed dialogs in memory
        release_removed_widgets()

    def on_resize(self, event: Resize) -> None:
        if event.size != self._rendered_size:  # Textual also posts this event when a hidden widget is displayed again
            self._rendered_size = event.size
            self._reset_strip_cache()

    def on_show(self) -> None:
        self.refresh_rows()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._is_stale and self.size == self._rendered_size:
            self._update_rows()  # the frame that displays the widget again is drawn before its `Show` event
        # Bypass Textual's style cache, so that each row's strip and its memoized data survive scrolling.
        strips = [self.render_line(y) for y in crop.line_range]
        for line_filter in self.get_line_filters() if self.app.no_color else ():  # the others only map ANSI colours
            background = self.background_colors[1]
            strips = [strip.apply_filter(line_filter, background) for strip in strips]
        start, end = crop.column_span
        return [strip.crop(start, end) for strip in strips]

    def render_line(self, y: int) -> Strip:
        row = self.rendered_rows[y] if y < len(self.rendered_rows) else BLANK_ROW
        if (strip := self._strips.get(row)) is None:
            strip = self._strips[row] = self._render_strip(row)
        return strip

    def _update_rows(self) -> None:
        self._is_stale = False
        self.rendered_rows = self.render_rows()
        self._strips = {row: strip for row in self.rendered_rows if (strip := self._strips.get(row)) is not None}

    def _reset_strip_cache(self) -> None:
        self._strips.clear()
        self.refresh_rows()
        self.refresh()

    def _render_strip(self, row: ScreenRow) -> Strip:
        theme, is_monochrome, width = self.app.theme, self.app.no_color, self.outer_size.width
        free_width = width - measure_width(row.spans)
        segments = [
            Segment(text.replace(TAB_CELL, " "), resolve_style(f"{row.fill_style} {style}", theme, is_monochrome))
            for text, style in (*row.spans, (" " * free_width, ""))
            if text
        ]
        return Strip(segments, width) if free_width >= 0 else Strip(segments).crop(0, width)
