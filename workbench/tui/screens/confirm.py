"""A confirmation dialog that runs a callback for the chosen key."""

import asyncio
from collections.abc import Callable, Sequence

from textual.binding import Binding

from workbench.core.errors import WorkbenchError
from workbench.tui.render.styled_text import ContentBlock
from workbench.tui.screens.dialog import TextDialog
from workbench.tui.widgets.chip_bar import BarChip


class ConfirmDialog(TextDialog):
    """A dialog that stays open while `callback` runs on a thread, so that no prompt can be sent meanwhile."""

    BINDINGS = [Binding("n", "close", show=False)]

    def __init__(
        self,
        title: str,
        blocks: Sequence[ContentBlock],
        answers: Sequence[tuple[str, str]],
        callback: Callable[[str], object],
    ) -> None:
        super().__init__(title, blocks, answers)
        self._callback = callback
        self._is_busy = False
        self._confirmed_key: str | None = None
        self._failure: WorkbenchError | None = None

    async def wait_for_choice(self) -> str | None:
        """Show the dialog and return the confirmed key, or None. Re-raise the callback's error. Call from a worker."""
        key = await self.app.push_screen_wait(self)
        if self._failure:
            raise self._failure
        return key

    def close(self, result: str | None = None) -> None:
        if self._is_busy:
            return
        if self._confirmed_key or result is None:  # a dialog on top may have delayed closing after the callback
            super().close(self._confirmed_key)
        else:
            self._is_busy = True
            self.button_bar.set_chips([BarChip([("Working…", "muted")])])
            self.run_worker(self._run_callback(result))

    async def _run_callback(self, key: str) -> None:
        try:
            await asyncio.to_thread(self._callback, key)
        except WorkbenchError as error:
            self._failure = error
        self._is_busy, self._confirmed_key = False, key
        self.close()
