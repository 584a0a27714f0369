"""Renders and restyles only what has changed."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rich.console import Console
from textual._compositor import Compositor, CompositorUpdate
from textual._styles_cache import StylesCache
from textual.content import Content
from textual.events import ScreenResume
from textual.geometry import Region
from textual.reactive import Reactive
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import TextArea


def release_removed_widgets() -> None:
    """Clear a Textual cache that keeps the rendered lines of the last 1,024 widgets alive, about 100 MB."""
    StylesCache.get_inner_outer.cache_clear()


def release_subscriptions(widget: Widget) -> None:
    """Undo what Textual's text inputs subscribe to on mount, which would keep `widget` and its view alive."""
    for watchers in getattr(widget.app, "__watchers", {}).values():
        watchers[:] = [watcher for watcher in watchers if watcher[0] is not widget]
    for screen in widget.app.screen_stack:
        screen.text_selection_started_signal.unsubscribe(widget)


def repaint_rows(widget: Widget, rows: Iterable[int]) -> None:
    """Repaint `rows` of `widget` in the next frame. `Widget.refresh` takes three messages to request that frame."""
    width, screen = widget.outer_size.width, widget.screen
    widget._repaint_regions.update(Region(0, y, width, 1) for y in rows)
    screen._dirty_widgets.add(widget)
    screen._update_timer.resume()


def set_border_title(widget: Widget, title: str) -> None:
    """Show the single line `title` in the top border of `widget`. Textual would repaint the whole widget."""
    if (content := Content(title)) != widget._border_title:
        widget._border_title = content
        widget._styles_cache.set_dirty(Region(0, 0, widget.outer_size.width, 1))
        repaint_rows(widget, [0])


class CachedThemeTextArea(TextArea):
    """A text area that resolves the styles of its theme when they change. Textual does so for every key."""

    _resolved_theme: object = None

    def on_unmount(self) -> None:
        release_subscriptions(self)

    def notify_style_update(self) -> None:
        self._resolved_theme = None
        super().notify_style_update()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._resolved_theme is not self._theme:
            self._resolved_theme = self._theme
            self._theme.apply_css(self)
        return super(TextArea, self).render_lines(crop)


class _Run(NamedTuple):
    """The cells from `start` to `end` of a screen row, in which `widget`, placed at `region`, is on top."""

    start: int
    end: int
    widget: Widget
    region: Region


class _RunUpdate(CompositorUpdate):
    """A partial frame: strips, each with the screen column and row at which it starts."""

    def __init__(self, strips: list[tuple[int, int, Strip]]) -> None:
        self.strips = strips

    def render_segments(self, console: Console) -> str:
        return "".join([f"\x1b[{y + 1};{x + 1}H{strip.render(console)}" for x, y, strip in self.strips])


class _RunCompositor(Compositor):
    """Renders a changed cell only from the widget on top. Textual renders every widget that overlaps any change."""

    _runs_by_row: dict[int, list[_Run]] = {}
    _indexed_widgets: object = None  # the value of `visible_widgets`, which each layout replaces, for `_runs_by_row`

    def render_partial_update(self) -> _RunUpdate | None:  # type: ignore[override]
        rows_by_run: defaultdict[_Run, set[int]] = defaultdict(set)
        dirty_regions, self._dirty_regions = self._dirty_regions, set()
        for x, top, width, height in dirty_regions:
            for y in range(max(top, 0), min(top + height, self.size.height)):
                for run in self._get_runs(y):
                    if run.start < x + width and x < run.end:
                        rows_by_run[run].add(y)
        strips = []
        for (start, end, widget, region), rows in rows_by_run.items():
            top, bottom = min(rows), max(rows)
            lines = widget.render_lines(Region(start - region.x, top - region.y, end - start, bottom - top + 1))
            strips += [(start, y, line) for y, line in enumerate(lines, top) if y in rows]
        return _RunUpdate(strips) if strips else None

    def _get_runs(self, y: int) -> list[_Run]:
        if self._indexed_widgets is not self.visible_widgets:
            self._indexed_widgets, self._runs_by_row = self.visible_widgets, {}
        if y not in self._runs_by_row:
            self._runs_by_row[y] = list(self._find_runs(y))
        return self._runs_by_row[y]

    def _find_runs(self, y: int) -> Iterator[_Run]:
        for start, end in pairwise(self.cuts[y]):
            for widget, (region, clip) in self.visible_widgets.items():  # from front to back
                if region.contains(start, y) and clip.contains(start, y):
                    yield _Run(start, end, widget, region)
                    break


class _FrameScheduler:
    """Replaces the frame timer of `screen`, which delays a frame until its next tick and then ticks once more."""

    def __init__(self, screen: Screen[None]) -> None:
        self._screen = screen
        self._handle: asyncio.Handle | None = None

    def resume(self) -> None:
        self._handle = self._handle or asyncio.get_running_loop().call_soon(self._draw_frame)

    def pause(self) -> None:
        if self._handle:
            self._handle.cancel()
        self._handle = None

    def _draw_frame(self) -> None:
        self._handle = None
        if self._screen.is_running and not self._screen.app._exit:
            try:
                with self._screen._context():
                    self._screen._on_timer_update()
            except Exception as error:
                self._screen.app._handle_exception(error)


class MainScreen(Screen[None]):
    """A screen that renders and restyles only what has changed.

    On it, a `:focus-within` rule can style the widget that it matches, but not that widget's descendants.
    """

    focused: Reactive[Widget | None] = Reactive(None, repaint=False)  # the widgets concerned repaint themselves

    def __init__(self) -> None:
        super().__init__(id="_default")
        self._compositor = _RunCompositor()

    @cached_property
    def _update_timer(self) -> _FrameScheduler:  # type: ignore[override]
        return _FrameScheduler(self)

    def on_screen_resume(self, event: ScreenResume) -> None:
        if not self.stack_updates:  # the screen is new, and mounting has just styled every widget
            event.refresh_styles = False

    def _update_focus_styles(self, focused: Widget | None = None, blurred: Widget | None = None) -> None:
        """Restyle the ancestors of `focused` and `blurred`. Textual also restyles each of their descendants."""
        ancestors = {node for widget in (focused, blurred) if widget for node in widget.ancestors_with_self}
        self.app.stylesheet.update_nodes([node for node in ancestors if node._has_focus_within])
