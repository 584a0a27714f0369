"""Sanitizes, buffers and throttles a command's output."""

import codecs
import re
import tempfile
import threading
import time
from contextlib import suppress

from workbench.core.hints import join_text, mark_hint
from workbench.core.redaction import CONTEXT_LENGTH, redact_secrets
from workbench.core.text import apply_carriage_returns, format_count

MAX_STORED_BYTES = 16_000_000
PREVIEW_BYTES = 16_000  # of output that is displayed and not sent to a model
LIVE_BURST_CHARS = 100_000
LIVE_CHARS_PER_SECOND = 1_000
_MAX_MEMORY_BYTES = 64_000

_CSI_REGEX = r"\[[0-?]{0,64}[ -/]{0,4}"
_CONTROL_STRING_REGEX = r"[\]P_^][^\x07\x1b\n]{0,2048}"
_ESCAPE_PATTERN = re.compile(rf"\x1b(?:{_CSI_REGEX}[@-~]|{_CONTROL_STRING_REGEX}(?:\x07|\x1b\\)|[ -/]{{0,4}}[0-~])")
_PARTIAL_ESCAPE_PATTERN = re.compile(rf"\x1b(?:{_CSI_REGEX}|{_CONTROL_STRING_REGEX}\x1b?|[ -/]{{0,4}})\Z")
_REVERSED_WORD = re.compile(r"[\w+/=.-]*\w", re.ASCII)
_MAX_WORD_LENGTH = 2_000
_CURSOR_RESET_PATTERN = re.compile(r"\x1b\[[01]?G")
_CONTROL_CHARACTERS = dict.fromkeys({*range(32), *range(0x7F, 0xA0)} - set(b"\t\n\r"))
_CONTROL_PATTERN = re.compile(f"[{''.join(map(chr, _CONTROL_CHARACTERS))}]")


class OutputSanitizer:
    """Decodes bytes and removes escape sequences. An incomplete sequence is held until the next read."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._partial_escape = ""

    def sanitize_chunk(self, data: bytes, final: bool = False) -> str:
        text, self._partial_escape = self._partial_escape + self._decoder.decode(data, final), ""
        if "\x1b" in text:
            if partial_match := _PARTIAL_ESCAPE_PATTERN.search(text):
                text, self._partial_escape = text[: partial_match.start()], partial_match[0]
            text = _ESCAPE_PATTERN.sub("", _CURSOR_RESET_PATTERN.sub("\r", text))
        # `translate` is the faster of the two for ASCII, and ten times slower for other text.
        return text.translate(_CONTROL_CHARACTERS) if text.isascii() else _CONTROL_PATTERN.sub("", text)


def _remove_unfinished_word(text: str) -> str:
    """Remove the word at the end of `text`, which may be the first half of a secret that is still being written."""
    word = _REVERSED_WORD.match(text[: -_MAX_WORD_LENGTH - 1 : -1])
    return text[: len(text) - word.end()] if word else text


class OutputBuffer:
    """Stores the first MAX_STORED_BYTES of the output in an unnamed temporary file, and the tail in memory.

    Offsets count UTF-8 bytes. Secrets are redacted on read, so output that is never read is never scanned.
    """

    def __init__(self) -> None:
        self.size = 0
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115 - it lives until `close`
        self._stored_bytes = 0
        self._tail = b""
        self._partial_line = ""

    def write(self, text: str, final: bool = False) -> None:
        """Append `text`, applying carriage returns. An unterminated last line stays pending unless `final` is set."""
        with self._lock:
            complete_lines, newline, line = (self._partial_line + text).rpartition("\n")
            if "\r" in complete_lines:
                complete_lines = "\n".join(map(apply_carriage_returns, complete_lines.split("\n")))
            rendered_line = apply_carriage_returns(line)
            should_flush = final or len(rendered_line) > _MAX_MEMORY_BYTES
            carriage_return = "\r" if line.endswith("\r") else ""
            self._partial_line = "" if should_flush else rendered_line + carriage_return
            self._append_bytes((complete_lines + newline + (rendered_line if should_flush else "")).encode())

    def read_excerpt(self, start: int = 0, paging_hint: str = "", max_bytes: int = PREVIEW_BYTES) -> tuple[str, int]:
        """Return the head and tail of the output from offset `start`, up to `max_bytes`, and the end offset.

        `paging_hint` is added to the omission notice, with `{offset}` replaced by the first omitted offset.
        """
        tail_size = min(max_bytes * 3 // 4, _MAX_MEMORY_BYTES - CONTEXT_LENGTH)
        head_size = max_bytes - tail_size
        with self._lock:
            partial_line = _remove_unfinished_word(self._partial_line.rstrip("\r"))
            partial_line = redact_secrets(partial_line, max(len(partial_line) - head_size, 0))
            if self.size - start <= max_bytes:
                return self._read_redacted(start, self.size) + partial_line, self.size
            head_end = start + len(_trim_partial_line(self._read_bytes(start, head_size)))
            tail_start = self.size - tail_size + self._tail[-tail_size:].find(b"\n", 0, tail_size // 2) + 1
            hint = mark_hint(paging_hint.format(offset=head_end))
            omission_notice = f"[… {format_count(tail_start - head_end, 'byte')} left out" + hint + " …]"
            head, tail = self._read_redacted(start, head_end), self._read_redacted(tail_start, self.size)
            return join_text([head.removesuffix("\n"), omission_notice, tail + partial_line], "\n"), self.size

    def read_page(self, start: int, max_bytes: int = PREVIEW_BYTES) -> tuple[str, int]:
        """Return up to `max_bytes` of output from offset `start`, and the offset of the next page."""
        with self._lock:
            tail_start = self.size - len(self._tail)
            if self._stored_bytes <= start < tail_start:
                return f"[… {format_count(tail_start - start, 'byte')} not kept …]", tail_start
            data = self._read_bytes(start, max_bytes)
            if start + len(data) < self.size:
                data = _trim_partial_line(data)
            _, byte_count = codecs.utf_8_decode(
                data, "replace", len(data) < 4
            )  # a split character goes to the next page
            return self._read_redacted(start, start + byte_count), start + byte_count

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._stored_bytes = 0
            self._file.close()

    def _append_bytes(self, data: bytes) -> None:
        if self._stored_bytes == self.size < MAX_STORED_BYTES:
            with suppress(OSError):  # on a full disk the middle of the output is lost, but the command continues
                self._file.seek(self._stored_bytes)
                written = self._file.write(data[: MAX_STORED_BYTES - self._stored_bytes])
                self._file.flush()
                self._stored_bytes += written
        self.size += len(data)
        self._tail = (self._tail + data)[-_MAX_MEMORY_BYTES:]

    def _read_redacted(self, start: int, end: int) -> str:
        """Read bytes `start` to `end` as text. The bytes around them are scanned too, since a secret may span a cut."""
        tail_start = self.size - len(self._tail)
        context_start = max(start - CONTEXT_LENGTH, tail_start if start >= tail_start else 0)
        before = _decode_output(self._read_bytes(context_start, start - context_start))
        text = before + _decode_output(self._read_bytes(start, end - start))
        return redact_secrets(text + _decode_output(self._read_bytes(end, CONTEXT_LENGTH)), len(before), len(text))

    def _read_bytes(self, start: int, length: int) -> bytes:
        if (tail_offset := start - self.size + len(self._tail)) >= 0:
            return self._tail[tail_offset : tail_offset + length]
        if start >= self._stored_bytes:
            return b""
        self._file.seek(start)
        return self._file.read(min(length, self._stored_bytes - start))


def _trim_partial_line(data: bytes) -> bytes:
    """Truncate `data` after its last newline, unless that would remove more than half of it."""
    return data[: data.rfind(b"\n", len(data) // 2) + 1] or data


def _decode_output(data: bytes) -> str:
    return data.decode(errors="ignore")  # only a character that was cut at either end can be invalid


class OutputThrottle:
    """Rate-limits live output: after LIVE_BURST_CHARS it releases only the newest LIVE_CHARS_PER_SECOND."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending_text = ""
        self._received_chars = 0  # characters not yet drained, which are at the end of `_pending_text`
        self._char_budget = LIVE_BURST_CHARS
        self._last_drain_time = time.monotonic()

    def write(self, text: str) -> None:
        with self._lock:
            self._received_chars += len(text)
            self._pending_text = (self._pending_text + text)[-PREVIEW_BYTES - CONTEXT_LENGTH :]

    def drain_text(self, final: bool = False) -> str:
        """Return the pending text that the rate limit allows, redacted. `final` ignores the rate limit."""
        with self._lock:
            now = time.monotonic()
            char_budget = min(
                LIVE_BURST_CHARS, self._char_budget + int((now - self._last_drain_time) * LIVE_CHARS_PER_SECOND)
            )
            end = len(self._pending_text if final else _remove_unfinished_word(self._pending_text))
            held_count = len(self._pending_text) - end
            ready_count = min(self._received_chars - held_count, PREVIEW_BYTES)
            if ready_count <= 0 or (not final and char_budget < min(ready_count, LIVE_CHARS_PER_SECOND)):
                return ""
            count = ready_count if final else min(ready_count, char_budget)
            text = redact_secrets(self._pending_text, end - count, end)
            skipped_count = self._received_chars - held_count - count
            self._received_chars, self._char_budget, self._last_drain_time = held_count, char_budget - count, now
            return f"\n[… {format_count(skipped_count, 'character')} not shown …]\n{text}" if skipped_count else text
