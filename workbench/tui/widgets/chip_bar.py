"""A one-line bar of clickable labels, used for the tabs, the status bar and dialog buttons."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip

from workbench.tui.render.styled_text import ScreenRow, StyledSpan, clip_spans, measure_width
from workbench.tui.widgets.canvas import RowCanvas


class BarChip(NamedTuple):
    spans: Sequence[StyledSpan]
    action: str = ""  # the Textual action that a click runs
    drop_priority: int = 0  # if the bar is too narrow, the highest value is dropped first; 0 is never dropped


def build_key_chip(key: str, label: str, action: str = "", rank: int = 0, style: str = "accent") -> BarChip:
    """Return a chip that shows `key` and `label`, and runs `action` on click. `rank` is its `drop_priority`."""
    return BarChip([(key, f"bold {style}"), (f" {label}", "")], action, rank)


class ChipBar(RowCanvas):
    def __init__(self, left: Sequence[BarChip] = (), right: Sequence[BarChip] = (), id: str | None = None) -> None:
        super().__init__(id=id)
        self._left, self._right = left, right
        self._click_targets: list[tuple[range, str]] = []

    def set_chips(self, left: Sequence[BarChip], right: Sequence[BarChip] = ()) -> None:
        if (left, right) != (self._left, self._right):
            self._left, self._right = left, right
            self.refresh_rows()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return 1

    def render_lines(self, crop: Region) -> list[Strip]:
        if not self.rendered_rows:  # a bar whose chips never change may be drawn without an earlier `Resize` event
            self._update_rows()
        return super().render_lines(crop)

    def render_rows(self) -> list[ScreenRow]:
        left, right = list(self._left), list(self._right)
        while (
            _measure_chips(left + right) > self.size.width
            and (last := max(left + right, key=lambda chip: chip.drop_priority)).drop_priority
        ):
            (left if last in left else right).remove(last)
        spans: list[StyledSpan] = []
        self._click_targets = []
        for chip in (*left, BarChip([(" " * (self.size.width - _measure_chips(left + right) - 2), "")]), *right):
            self._click_targets.append(
                (range(measure_width(spans), measure_width(spans) + _measure_chips([chip])), chip.action)
            )
            spans += [(" ", ""), *chip.spans, (" ", "")] if chip.spans[0][0] else []
        return [ScreenRow(tuple(clip_spans(spans, max(self.size.width, measure_width(spans)))))]

    async def on_click(self, event: events.Click) -> None:
        for columns, action in self._click_targets:
            if action and event.x in columns:
                await self.app.run_action(action, self.parent)


def _measure_chips(chips: Sequence[BarChip]) -> int:
    return sum(measure_width(chip.spans) + 2 for chip in chips)
