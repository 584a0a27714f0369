"""A canvas for a few fixed rows, such as a list's header."""

from collections.abc import Callable, Sequence

from workbench.tui.render.styled_text import ScreenRow
from workbench.tui.widgets.canvas import RowCanvas


class CallbackCanvas(RowCanvas):
    """A canvas whose rows come from calling `renderer` with the width."""

    def __init__(self, renderer: Callable[[int], Sequence[ScreenRow]]) -> None:
        super().__init__()
        self._renderer = renderer

    def render_rows(self) -> Sequence[ScreenRow]:
        return self._renderer(self.size.width)
