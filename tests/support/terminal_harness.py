"""A harness that runs omd-tui on a pseudo-terminal and renders its output with a terminal emulator."""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pyte

from tests.support.waiting import TIMEOUT_S, wait_until
from workbench.workspace.sandbox.sandbox import probe_sandbox

COMMAND = [sys.executable, "-m", "workbench"]
_MISREAD_BY_PYTE = re.compile(rb"\x1b\[[<>=?][0-9;]*\$?[mupn]")


class TerminalHarness:
    def __init__(self, *arguments, cwd, size=(120, 36), env=None, before=""):
        """Start omd-tui with `arguments`. `before` is Python source that the child process runs first."""
        command = [sys.executable, "-c", f"{before}\nimport workbench.__main__"] if before else COMMAND
        self._fd, self._follower = os.openpty()
        fcntl.ioctl(self._fd, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.output = b""
        self._screen = pyte.Screen(*size)
        self._screen_text = ""
        self._stream = pyte.ByteStream(self._screen)
        self.process = subprocess.Popen(
            [*command, *arguments],
            stdin=self._follower,
            stdout=self._follower,
            stderr=self._follower,
            cwd=cwd,
            env=os.environ | {"TERM": "xterm-256color"} | (env or {}),
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)
        os.close(self._follower)

    @property
    def screen(self):
        if self._screen.dirty:  # rendering takes milliseconds, and tests poll it
            self._screen_text = "\n".join(self._screen.display)
            self._screen.dirty.clear()
        return self._screen_text

    @property
    def cursor(self):
        return self._screen.cursor.x, self._screen.cursor.y

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._follower)[3] & termios.ECHO)

    def type(self, keys):
        data = keys.encode()
        for start in range(0, len(data), 1024):
            os.write(self._fd, data[start : start + 1024])
            self._read_output(0)

    def wait_until(self, condition, timeout_s=TIMEOUT_S):
        wait_until(condition, timeout_s, describe_state=lambda: self.screen, sleep=self._read_output)

    def wait_for_text(self, text, timeout_s=TIMEOUT_S):
        self.wait_until(lambda: text in self.screen, timeout_s)

    def wait_for_exit(self):
        """Wait until the process has exited and its output has been read. Return the exit status."""
        self.wait_until(lambda: self.process.poll() is not None and not self._read_output(0))
        return self.process.returncode

    def _read_output(self, timeout):
        data = os.read(self._fd, 1 << 20) if select.select([self._fd], [], [], timeout)[0] else b""
        self.output += data
        self._stream.feed(_MISREAD_BY_PYTE.sub(b"", data))
        return data


def list_demo_command_prompts():
    """Return a text of each dialog that the demo's two commands open on this machine."""
    if probe_sandbox(Path(__file__).parent).supports_trials:
        return ["Apply the command's changes to 1 path?"]
    return ["Run this command?", "│ echo '- A coupon"]
