"""A single-line text input."""

import math
import time

from textual import events
from textual.widgets import Input

from workbench.tui.internals.rendering import release_subscriptions


class LineInput(Input):
    def __init__(
        self, value: str = "", placeholder: str = "", *, is_secret: bool = False, id: str | None = None
    ) -> None:
        super().__init__(value, placeholder, password=is_secret, compact=True, select_on_focus=False, id=id)
        self.cursor_blink = False  # blinking would wake an idle process twice a second
        self.last_typed_at = -math.inf

    @property
    def text(self) -> str:
        return self.value

    def process_key(self, key: events.Key) -> None:
        """Apply `key`, which a dialog on top of this input forwarded."""
        if key.key == "backspace":
            self.action_delete_left()
        elif key.is_printable:
            self.insert_text_at_cursor(key.character or "")
        self.last_typed_at = time.monotonic()

    def paste_text(self, text: str) -> None:
        """Replace the selection with `text`, its lines joined by spaces."""
        self.replace(" ".join(filter(None, text.splitlines())), *self.selection)

    def on_unmount(self) -> None:
        release_subscriptions(self)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.paste_text(event.text)

    def on_key(self) -> None:
        self.last_typed_at = time.monotonic()
