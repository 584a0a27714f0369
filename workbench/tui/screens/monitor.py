"""The base dialog for a list of running jobs or servers, with the selected entry's details below it."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.screens.dialog import ModalDialog
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import MarkerCursorView

POLL_INTERVAL_S = 0.3
_MAX_VISIBLE_ENTRIES = 8


class MonitorDialog(ModalDialog[None]):
    BINDINGS = [
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]

    def __init__(self, title: str, entries: Sequence[ContentBlock], empty_message: Sequence[str]) -> None:
        super().__init__(title, classes="monitor" if entries else "small")
        self.list = MarkerCursorView(entries)
        self.list.cursor = 0
        self.detail = BlockView([] if entries else [WrappedTextBlock(*([(line, "muted")] for line in empty_message))])

    async def poll_selected_entry(self) -> None:
        """Display the selected entry, and keep refreshing it while it can change."""
        raise NotImplementedError

    def compose_content(self) -> ComposeResult:
        if self.list.blocks:
            frame = self.list.wrap_in_frame(classes="files")
            self.list.styles.max_height = _MAX_VISIBLE_ENTRIES  # inline styles override app.tcss
            frame.styles.max_height = _MAX_VISIBLE_ENTRIES + 1
            yield frame
        yield self.detail.wrap_in_frame(classes="body" if self.list.blocks else "body fitted")

    def build_buttons(self) -> Sequence[BarChip]:
        navigation_buttons = [build_key_chip("↑/↓", "Choose", rank=1), build_key_chip("pgup/pgdn", "Scroll", rank=2)]
        return [*navigation_buttons * bool(self.list.blocks), *super().build_buttons()]

    def on_mount(self) -> None:
        self.on_cursor_view_moved()

    def on_cursor_view_moved(self) -> None:
        self.run_worker(self.poll_selected_entry, exclusive=True)  # type: ignore[arg-type]

    def action_page(self, direction: int) -> None:
        self.detail.action_page(direction)
