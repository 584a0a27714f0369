"""An input dialog that validates the value before it closes."""

import asyncio
from collections.abc import Callable, Sequence

from textual import work
from textual.app import ComposeResult

from workbench.core.errors import WorkbenchError
from workbench.core.redaction import mask_credentials
from workbench.system.threads import run_in_daemon_thread
from workbench.tui.render.styled_text import StyledSpan, WrappedTextBlock
from workbench.tui.screens.dialog import AutoHeightView, ModalDialog
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.line_input import LineInput


class ValidatedInputDialog[ResultT](ModalDialog[ResultT]):
    """An input whose value is passed to `validator` on a background thread.

    The dialog is dismissed with the validator's result. If that raises `WorkbenchError`, it shows the error instead.
    """

    def __init__(
        self,
        title: str,
        explanation: str,
        validator: Callable[[str], ResultT],
        value: str = "",
        is_secret: bool = False,
    ) -> None:
        super().__init__(title, classes="small")
        self.input = LineInput(value, is_secret=is_secret)
        self._explanation = explanation
        self._validator = validator
        self._status_note = AutoHeightView()
        self._status_note.styles.margin = (1, 0, 0, 0)

    def compose_content(self) -> ComposeResult:
        yield AutoHeightView([WrappedTextBlock(*([(line, "")] for line in self._explanation.split("\n")))])
        yield from (self.input, self._status_note)

    def build_buttons(self) -> Sequence[BarChip]:
        return [build_key_chip("enter", "Continue", "screen.accept"), build_key_chip("esc", "Back", "screen.close")]

    def on_mount(self) -> None:
        self._status_note.display = False

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_accept(self) -> None:
        self._validate_input(self.input.value.strip())

    @work(exclusive=True, description="check")  # the default description would quote a key
    async def _validate_input(self, answer: str) -> None:
        self._show_status("● ", ("Checking…", "accent"))
        try:
            self.close(await asyncio.wrap_future(run_in_daemon_thread(self._validator, answer)))
        except WorkbenchError as error:
            self._show_status("✗ ", (mask_credentials(str(error)), "error"))
            if self.input.password:
                self.input.select_all()  # the next paste replaces the masked text

    def _show_status(self, marker: str, message: StyledSpan) -> None:
        self._status_note.display = True
        self._status_note.set_blocks([WrappedTextBlock([message], bullet=(marker, message[1]))])
        self._status_note.refresh(layout=True)
