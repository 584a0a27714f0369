"""A harness that runs a command in a private tmux server."""

import shlex
import subprocess
import tempfile

from tests.support.waiting import wait_until


class Tmux:
    def __init__(self, command, working_directory):
        self._socket_directory = tempfile.TemporaryDirectory(dir="/tmp")  # a socket's path has a length limit
        self._command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._socket_directory.name}/socket"]
        self.run("new-session", "-d", "-x", "120", "-y", "36", "-c", working_directory, f"exec {shlex.join(command)}")
        self.pane_pid = int(self.run("display-message", "-p", "#{pane_pid}"))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        subprocess.run([*self._command, "kill-server"], capture_output=True, check=False)
        self._socket_directory.cleanup()

    def run(self, *arguments, input=None):
        command = [*self._command, *arguments]
        return subprocess.run(command, input=input, capture_output=True, text=True, check=True).stdout

    def capture_screen(self):
        return self.run("capture-pane", "-p")

    def wait_for_text(self, text):
        wait_until(lambda: text in self.capture_screen(), describe_state=self.capture_screen)
