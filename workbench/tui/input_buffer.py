"""Separates pasted text from key presses in the terminal's input, with or without bracketed-paste markers.

A keyboard delivers one key at a time, so text that arrives together was pasted or sent by a script. One line and one
Enter is what a script sends to submit a prompt. Any other text with a line break or an inner tab is a paste.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from textual.events import Event, Paste
from textual.message import Message

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_REPORT = re.compile(r"\x1b\[(?:<[-\d;]+[mM]|[IO]|\?[\d;]+\$y|48;[\d;:]+t)")  # mouse, focus, mode and size
_LEADING_REPORTS = re.compile(f"(?:{_REPORT.pattern})*")
_KITTY_KEY = re.compile(r"\x1b\[\d[\d;:]*u")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.)")
_INCOMPLETE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*)?\Z")
_COLOR_SEQUENCE = re.compile(r"\x1b\[[\d;]*m")
_PRINTABLE = r"[^\x00-\x1f\x7f]"
_SINGLE_LINE = re.compile(rf"{_PRINTABLE}+[\r\t]?")
_PASTED_WHITESPACE = re.compile(rf"[\r\n\t]{_PRINTABLE}|{_PRINTABLE}(?:\n|[\r\n\t]{{2}})")
_BLANK_LINES = re.compile(r"[\r\n\t]*\r[\r\n\t]*")

_LARGE_INPUT_LENGTH = 1000  # a pseudo-terminal splits its input at about 1,024 bytes on macOS, and 4,096 on Linux
_LARGE_INPUT_TIMEOUT_S = 0.25
_PASTE_TIMEOUT_S = 0.05
_LINE_TIMEOUT_S = 0.01


class TextBurst(Message):
    """Text that either a script or a paste sent. A text box receives `events`; for other widgets it is a paste."""

    def __init__(self, text: str, events: Iterable[Message]) -> None:
        super().__init__()
        self.text = text
        self.events = [event for event in events if isinstance(event, Event)]


class InputBuffer:
    """Buffers input until it is complete. `parse_keys` converts everything that is not a paste to messages."""

    def __init__(self, parse_keys: Callable[[str], Iterable[Message]], escape_timeout_s: float) -> None:
        self._parse_keys = parse_keys
        self._escape_timeout_s = escape_timeout_s
        self._pending = ""
        self._is_bracketed = False

    def append(self, text: str) -> None:
        """Add `text`, as read from the terminal, to the pending input."""
        marker_offset = max(len(self._pending) - len(_PASTE_START), 0)
        self._pending += text
        start_index, end_index = (self._pending.rfind(marker, marker_offset) for marker in (_PASTE_START, _PASTE_END))
        if start_index != end_index:
            self._is_bracketed = start_index > end_index

    def get_timeout(self) -> float | None:
        """Return the seconds to wait for more input before `flush`, or None if there is nothing to flush yet."""
        if self._is_bracketed or not self._pending:
            return None
        tail = _REPORT.sub("", self._pending[-2 * _LARGE_INPUT_LENGTH :].rpartition(_PASTE_END)[2])
        if len(tail) >= _LARGE_INPUT_LENGTH:
            return _LARGE_INPUT_TIMEOUT_S
        if _is_paste(tail):
            return _PASTE_TIMEOUT_S
        if _INCOMPLETE_SEQUENCE.search(tail):
            return self._escape_timeout_s
        return _LINE_TIMEOUT_S if len(tail) > 1 and tail.endswith("\r") else 0

    def flush(self) -> Iterator[Message]:
        """Yield the pending input as key, paste and `TextBurst` messages, and clear it."""
        text, self._pending = self._pending, ""
        head, end_marker, tail = text.rpartition(_PASTE_END)  # the last marker, since pasted text may contain one
        if end_marker:
            prefix, start_marker, body = head.partition(_PASTE_START)
            if start_marker:
                yield from self._parse_unmarked(prefix)
            yield _create_paste(body if start_marker else head)
        yield from self._parse_unmarked(tail)

    def _parse_unmarked(self, raw_text: str) -> Iterator[Message]:
        text = _REPORT.sub("", raw_text)
        is_paste = _is_paste(text)
        if not (is_paste or (len(text) > 1 and _SINGLE_LINE.fullmatch(text))):
            yield from self._parse_keys(raw_text)
            return
        leading_reports = _LEADING_REPORTS.match(raw_text)
        assert leading_reports
        yield from self._parse_keys(leading_reports[0])
        # A paste has one kind of line ending, so a single CR after lines that end in LF is the Enter key.
        if is_paste and not ("\n" in text and text.find("\r") == len(text) - 1):
            yield _create_paste(text)
        elif is_paste or len(text) >= _LARGE_INPUT_LENGTH:
            body = text.removesuffix("\r")
            yield TextBurst(body, [_create_paste(body), *self._parse_keys(text[len(body) :])])
        else:
            yield TextBurst(text.removesuffix("\r"), self._parse_keys(text))
        yield from self._parse_keys("".join(_REPORT.findall(raw_text, leading_reports.end())))


def _is_paste(text: str) -> bool:
    if len(text) < 2 or _KITTY_KEY.search(text):  # only a keyboard sends the kitty protocol's sequences
        return False
    if _BLANK_LINES.fullmatch(text) or _COLOR_SEQUENCE.search(text):
        return True
    return bool(_PASTED_WHITESPACE.search(_ESCAPE_SEQUENCE.sub("", text)))


def _create_paste(text: str) -> Paste:
    return Paste(text.replace(_PASTE_START, "").replace(_PASTE_END, "").replace("\x00", ""))
