"""Reads piped stdin into the prompt of `-p` and `compare`."""

import errno
import os
import select
import stat
import sys
import threading

from workbench.core.errors import ConfigError
from workbench.system.text_file import detect_encoding

MAX_INPUT_BYTES = 10_000_000  # larger than any model's context window
_REMINDER_DELAY_S = 3
_REMINDER_MESSAGE = "omd-tui: waiting for the end of the piped input; --no-stdin skips it."


def append_piped_input(prompt: str) -> str:
    """Return `prompt` followed by the text on stdin. Block until EOF, unless stdin is a terminal."""
    return "\n\n".join(filter(None, [prompt, _read_piped_input()]))


def is_stdin_redirected() -> bool:
    """Return whether stdin is a pipe, a socket or a regular file, rather than a terminal or the null device."""
    try:
        return not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    except OSError:  # stdin has no file descriptor
        return False


def wait_for_stdin(timeout_s: float) -> bool:
    """Return whether stdin has data or reaches EOF within `timeout_s`. Always False on Windows, which cannot poll a
    pipe.
    """
    return os.name == "posix" and bool(select.select([sys.stdin], [], [], timeout_s)[0])


def _read_piped_input() -> str:
    if sys.stdin.isatty():
        return ""
    reminder = threading.Timer(_REMINDER_DELAY_S, print, [_REMINDER_MESSAGE], {"file": sys.stderr})
    reminder.start()
    try:
        if os.name == "posix":
            os.set_blocking(sys.stdin.fileno(), True)  # a non-blocking read would stop at a pause in the input
        data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        if error.errno == errno.EBADF:  # nohup leaves stdin unreadable
            return ""
        raise ConfigError(f"Cannot read the piped input: {error.strerror}. --no-stdin skips it.") from None
    finally:
        reminder.cancel()
    if len(data) > MAX_INPUT_BYTES:
        raise ConfigError(f"The piped input is over {MAX_INPUT_BYTES // 10**6} MB. Save it and name the file instead.")
    encoding = detect_encoding(data)
    text = data.decode(encoding.codec if encoding else "utf-8", "replace").removeprefix("\ufeff")
    if not encoding and "\ufffd" in text:
        raise ConfigError("The piped input is not text. To send an image, name its file in the prompt.")
    return text.rstrip()
