"""The terminal driver. It cannot be imported on Windows."""

import os
import select
import threading
from codecs import getincrementaldecoder
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from textual import constants
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.events import Key
from textual.message import Message

from workbench.tui.input_buffer import InputBuffer
from workbench.tui.shutdown import ShutdownHandler

# After this long without input, the parser abandons an incomplete escape sequence.
_PARSER_TIMEOUT_S = max(0.1, constants.ESCAPE_DELAY)


class _TerminalOutput:
    """A stream wrapper that calls `on_error` instead of raising `OSError`.

    An exception would end Textual's writer thread, after which every write would block on its full queue.
    """

    def __init__(self, stream: TextIO, on_error: Callable[[], None]) -> None:
        self._stream = stream
        self._on_error = on_error

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
        except OSError:
            self._on_error()

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError:
            self._on_error()


class _SelectableEvent(threading.Event):
    """An event that `select` reports as readable while it is set, so that a thread can wait for it without polling."""

    def __init__(self) -> None:
        super().__init__()
        self._read_fd, self._write_fd = os.pipe()

    def fileno(self) -> int:
        return self._read_fd

    def set(self) -> None:
        if not self.is_set():
            super().set()
            os.write(self._write_fd, b"\0")

    def clear(self) -> None:
        if self.is_set():
            super().clear()
            os.read(self._read_fd, 1)


class FastEscapeDriver(LinuxDriver):
    """A driver that detects pastes, exits when the terminal closes and reports Esc promptly."""

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._shutdown = ShutdownHandler(lambda exit_status: app.exit(return_code=exit_status))
        self._shutdown.install_signal_handlers()
        self._file = _TerminalOutput(self._file, self._shutdown.handle_disconnect)  # type: ignore[arg-type,assignment]
        self.exit_event = self._exit_event = _SelectableEvent()

    def run_input_thread(self) -> None:
        parser, decoder = XTermParser(), getincrementaldecoder("utf-8")("replace")

        def parse_keys(text: str) -> Iterable[Message]:
            if text == "\x1b":  # the buffer has already waited for the rest of a sequence
                return [Key("escape", text)]
            return parser.feed(text) if text else ()  # the parser takes an empty string for the end of input

        buffer = InputBuffer(parse_keys, constants.ESCAPE_DELAY)
        idle_timeout: float | None = None
        while True:
            timeout = buffer.get_timeout()
            readable, _, _ = select.select(
                [self.fileno, self._exit_event], [], [], idle_timeout if timeout is None else timeout
            )
            if self._exit_event.is_set():
                return
            if not readable:
                idle_timeout = None if timeout is None else _PARSER_TIMEOUT_S
                for message in parser.tick() if timeout is None else buffer.flush():
                    self.process_message(message)
            elif data := self._read_input():
                buffer.append(decoder.decode(data))
            else:
                self._shutdown.handle_disconnect()
                return

    def _read_input(self) -> bytes:
        """Return the available bytes, or none once the terminal has closed (end of file or EIO)."""
        try:
            return os.read(self.fileno, 65536)
        except OSError:
            return b""
