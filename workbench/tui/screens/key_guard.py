"""Distinguishes keys that answer a dialog from typeahead meant for the text input behind it."""

import math
import time
from collections.abc import Callable, Collection
from typing import Protocol, runtime_checkable

from textual.events import Key
from textual.message_pump import MessagePump
from textual.timer import Timer

TYPING_PAUSE_S = 1.0
REACTION_DELAY_S = 0.7  # shorter than a user's reaction to a new dialog; longer than the key repeat delay
KEY_BUFFER_DELAY_S = 0.35


@runtime_checkable
class TextInput(Protocol):
    """The text input that receives typeahead while a dialog is open."""

    last_typed_at: float

    @property
    def text(self) -> str: ...

    def process_key(self, key: Key) -> object: ...

    def paste_text(self, text: str) -> None: ...


class NullTextInput:
    """A `TextInput` that discards keys, so that they do not accumulate in a hidden input."""

    last_typed_at = -math.inf
    text = ""

    def process_key(self, key: Key) -> None:
        self.last_typed_at = time.monotonic() if key.is_printable else self.last_typed_at

    def paste_text(self, text: str) -> None:
        pass


class TypeaheadGuard:
    """Buffers a dialog's shortcut keys briefly while the user may be typing.

    If typing continues, the buffered keys are forwarded to `text_input` as text.
    """

    def __init__(
        self,
        pump: MessagePump,
        text_input: TextInput,
        keys: Collection[str],
        navigation_keys: Collection[str],
        dispatch_key: Callable[[str], None],
    ) -> None:
        self._pump = pump
        self._text_input = text_input
        self._keys = keys
        self._navigation_keys = navigation_keys  # keys that are often followed immediately by another shortcut
        self._dispatch_key = dispatch_key
        self._guard_deadline = time.monotonic() + REACTION_DELAY_S
        self._buffered_keys: list[Key] = []
        self._timer: Timer | None = None

    def process_key(self, key: Key) -> bool:
        """Dispatch, buffer or forward `key`. Return False if it is neither a shortcut nor text input."""
        now = time.monotonic()
        previous = self._buffered_keys[-1].key if self._buffered_keys else None
        if key.key not in self._keys or now - self._text_input.last_typed_at < TYPING_PAUSE_S:
            return self._forward_to_input(key)
        if previous and previous not in self._navigation_keys and previous != key.key:
            return self._forward_to_input(key)
        if self._buffered_keys or self._text_input.text or now < self._guard_deadline:
            self._buffer_key(key)
        else:
            self._dispatch_key(key.key)
        return True

    def _buffer_key(self, key: Key) -> None:
        self._buffered_keys.append(key)
        if self._timer:
            self._timer.stop()
        self._timer = self._pump.set_timer(KEY_BUFFER_DELAY_S, self._flush_buffered_keys)

    def _flush_buffered_keys(self) -> None:
        buffered_keys, self._buffered_keys = self._buffered_keys, []
        decision_keys = [key for key in buffered_keys if key.key not in self._navigation_keys]
        if len(decision_keys) <= 1:  # several mean auto-repeat of a key held since the previous dialog
            for key in buffered_keys:
                self._dispatch_key(key.key)

    def _forward_to_input(self, key: Key) -> bool:
        if not (key.is_printable or key.key in ("enter", "shift+enter", "ctrl+j", "backspace")):
            return False
        buffered_keys, self._buffered_keys = self._buffered_keys, []
        for typed in (*buffered_keys, key):
            self._text_input.process_key(typed)
        return True
