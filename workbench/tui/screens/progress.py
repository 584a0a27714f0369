"""A dialog that is shown during a short operation, and delivers what was typed meanwhile when it closes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from textual import events
from textual.app import App, ComposeResult

from workbench.tui.render.styled_text import WrappedTextBlock
from workbench.tui.screens.dialog import ModalDialog
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip


class ProgressDialog(ModalDialog[None]):
    def __init__(self, title: str, message: str) -> None:
        super().__init__(title, classes="small")
        self.buffered_events: list[events.Event] = []
        self._message = message

    def compose_content(self) -> ComposeResult:
        view = BlockView([WrappedTextBlock([(self._message, "")])])
        view.can_focus = False
        yield view.wrap_in_frame(classes="body fitted")

    def build_buttons(self) -> list[BarChip]:
        return [BarChip([("Working…", "muted")])]

    def on_key(self, event: events.Key) -> None:
        event.stop()
        self.buffered_events.append(events.Key(event.key, event.character))

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self.buffered_events.append(events.Paste(event.text))

    def action_close(self) -> None:
        """Ignore Esc, because the operation cannot be cancelled."""


@asynccontextmanager
async def show_progress(app: App[None], title: str, message: str) -> AsyncIterator[None]:
    """Show a `ProgressDialog` during the block. If the block raises, the buffered Enter keys are dropped."""
    await app.push_screen(dialog := ProgressDialog(title, message))
    try:
        yield
    except BaseException:
        dialog.buffered_events[:] = [event for event in dialog.buffered_events if getattr(event, "key", "") != "enter"]
        raise
    finally:
        while dialog in app.screen_stack:
            await app.pop_screen()
        for event in dialog.buffered_events:
            app.post_message(event)
