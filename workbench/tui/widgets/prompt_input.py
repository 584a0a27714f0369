"""The multi-line prompt input, with completion, history and collapsed pastes."""

import asyncio
import math
import re
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from textual import events
from textual.binding import Binding
from textual.containers import Container
from textual.message import Message
from textual.widgets import TextArea

from workbench.core.text import format_count
from workbench.tui.completion.query import CompletionQuery, parse_completion_query
from workbench.tui.internals.rendering import CachedThemeTextArea
lazy from workbench.session.extensions.pasted_images import store_pasted_image
lazy from workbench.tui.clipboard import describe_missing_image, read_clipboard_image
lazy from workbench.tui.completion.completer import PromptCompleter
lazy from workbench.tui.completion.menu import CompletionMenu
lazy from workbench.tui.error_handling import notify_on_error
lazy from workbench.tui.prompt_history import PromptHistory

_NEWLINE_KEYS = ("shift+enter", "ctrl+j")
_CONTROL_SEQUENCE_PATTERN = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PLACEHOLDER = "Give a task, / for a command, @ for a file"
_MAX_INLINE_PASTE_LINES, _MAX_INLINE_PASTE_CHARS = 20, 4000
_MAX_REWRITE_CHARS = 20_000


class PromptInput(CachedThemeTextArea):
    BINDINGS = [Binding("ctrl+v", "paste_image", show=False)]

    class Submitted(Message):
        def __init__(self, prompt: PromptInput, text: str) -> None:
            super().__init__()
            self.prompt = prompt
            self.text = text

    def __init__(self, draft: str, root: Path, create_completer: Callable[[], PromptCompleter]) -> None:
        super().__init__(
            _CONTROL_SEQUENCE_PATTERN.sub("", draft),
            highlight_cursor_line=False,
            compact=True,
            placeholder=_PLACEHOLDER,
        )
        self.disable_messages(TextArea.Changed)  # it has no handler, and would visit every ancestor for each key
        self.cursor_blink = False  # blinking would wake an idle process twice a second
        self.match_cursor_bracket = False
        self.last_typed_at = -math.inf
        self.selects_draft = False  # whether the draft starts selected, so that typing replaces it
        self._root = root
        self._create_completer = create_completer
        self._collapsed_pastes: dict[str, str] = {}
        self._menu: CompletionMenu | None = None

    @cached_property
    def prompt_history(self) -> PromptHistory:
        return PromptHistory(self._root)

    @property
    def expanded_text(self) -> str:
        return re.sub(r"\[paste \d+: [^]]*]", lambda match: self._collapsed_pastes.get(match[0], match[0]), self.text)

    def replace_all_text(self, text: str) -> None:
        """Replace the whole input with `text`, as an edit that Ctrl+Z can undo."""
        display_text = (
            self._collapse_paste(text) if len(text) > _MAX_REWRITE_CHARS else _CONTROL_SEQUENCE_PATTERN.sub("", text)
        )
        self.replace(display_text, (0, 0), self.document.end, maintain_selection_offset=False)

    def insert_completion(self, start: int, text: str) -> None:
        """Replace the current line from column `start` to the cursor with `text`."""
        row, column = self.cursor_location
        self.replace(text, (row, start), (row, column), maintain_selection_offset=False)
        self._update_completion_menu(None)
        if text.startswith("/") or text.endswith("/"):  # arguments or a directory's entries come next
            self._update_completion_menu(self._get_completion_query())

    def restore_text(self, text: str) -> None:
        """Insert `text` before anything that has been typed since it was submitted."""
        self.insert(self._collapse_paste(text) + ("\n" if self.text else ""), (0, 0))
        self.move_cursor(self.document.end)

    def process_key(self, key: events.Key) -> bool:
        """Handle `key` if it edits or submits the text, whichever widget received it. Return whether it was handled."""
        row, column = self.cursor_location
        if key.key == "enter" and self.document[row][:column].endswith("\\"):
            self.replace("\n", (row, column - 1), (row, column))
        elif key.key == "enter":
            self._submit_text()
        elif key.key == "backspace":
            self.action_delete_left()
        elif key.key in _NEWLINE_KEYS or key.is_printable:
            self._insert_text(key.character or "" if key.is_printable else "\n")
        else:
            return False
        self.last_typed_at = -math.inf if not self.text else time.monotonic()
        if self.screen.is_active:
            self._update_completion_menu(self._get_completion_query())
        return True

    def paste_text(self, text: str) -> None:
        self._insert_text(self._collapse_paste(text))
        self.last_typed_at = time.monotonic()

    def on_mount(self) -> None:
        self.move_cursor(self.document.end, select=self.selects_draft)

    async def on_key(self, event: events.Key) -> None:
        if (
            (self._menu and self._menu.process_key(event.key))
            or self.process_key(event)
            or await self._navigate_history(event.key)
        ):
            event.stop()
            event.prevent_default()

    def on_text_area_selection_changed(self, message: TextArea.SelectionChanged) -> None:
        """Update the completion menu if it is open. Only typing opens it."""
        message.stop()
        if self._menu and self._menu.active_query:
            self._menu.set_query(self._get_completion_query())

    def watch_has_focus(self, _has_focus: bool) -> None:
        """Repaint the cursor. The inherited watcher restyles every component class, none of which depends on focus."""
        self.refresh()

    def on_blur(self) -> None:
        self._update_completion_menu(None)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.paste_text(event.text)

    def action_paste_image(self) -> None:
        self.run_worker(self._paste_image())

    async def _paste_image(self) -> None:
        """Insert the placeholder of the clipboard's image or, if there is none, the text last copied in the app."""
        with notify_on_error(self):
            if data := await asyncio.to_thread(read_clipboard_image):
                self._insert_text(f"{await asyncio.to_thread(store_pasted_image, data)} ")
            elif self.app.clipboard:
                self.paste_text(self.app.clipboard)
            else:
                self.notify(describe_missing_image())

    def _get_completion_query(self) -> CompletionQuery | None:
        row, column = self.cursor_location
        return parse_completion_query(self.document[row][:column], is_first_line=row == 0)

    def _update_completion_menu(self, query: CompletionQuery | None) -> None:
        if query and not self._menu:
            self._menu = CompletionMenu(self._create_completer(), self, self.insert_completion)
            self.query_ancestor(Container).mount(self._menu)
        if self._menu:
            self._menu.set_query(query)

    async def _navigate_history(self, key: str) -> bool:
        """Load an adjacent history entry for Up on the first row or Down on the last. Return whether one was loaded."""
        if key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location):
            text = await self.prompt_history.move_cursor(-1, self.expanded_text)
        elif key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location):
            text = await self.prompt_history.move_cursor(1, self.expanded_text)
        else:
            return False
        if text is not None:
            self._update_completion_menu(None)
            self.replace_all_text(text)
        return text is not None

    def _insert_text(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def _collapse_paste(self, text: str) -> str:
        """Return `text` without control sequences or, if it is large, a placeholder that is expanded on submit.

        The placeholder keeps the input readable and responsive.
        """
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        line_count = text.count("\n") + 1
        if line_count <= _MAX_INLINE_PASTE_LINES and len(text) <= _MAX_INLINE_PASTE_CHARS:
            return _CONTROL_SEQUENCE_PATTERN.sub("", text)
        size = format_count(line_count, "line") if line_count > 1 else format_count(len(text), "character")
        placeholder = f"[paste {len(self._collapsed_pastes) + 1}: {size}]"
        self._collapsed_pastes[placeholder] = text
        return placeholder

    def _submit_text(self) -> None:
        text = self.expanded_text
        self.clear()
        self.post_message(self.Submitted(self, text))
