"""Run real commands under a real supervisor, and summarise what it recorded."""

import socket
import sys
import time
from pathlib import Path

from workbench.workspace.recording.client import Recorder
from workbench.workspace.recording.options import RecordingOptions
from workbench.workspace.recording.protocol import create_channel, send_message
from workbench.workspace.recording.segment import Attribution

TIMEOUT_S = 60
DIRECTORY = "<directory>"
NOT_COPIED = "<not copied>"
PAUSE = "echo paused; read"


class CommandRunner:
    def __init__(self):
        self._channel, launcher_end = create_channel()
        with launcher_end:
            argv = [sys.executable, str(Path(__file__).with_name("launcher.py")), str(launcher_end.fileno())]
            self.recorder = Recorder(argv, pass_fds=[launcher_end.fileno()])

    def start_command(self, script, root, output_directory, prefix=(), confirm_loss=lambda *_: False, **options):
        options = RecordingOptions([str(root)], str(output_directory), **options)
        recording = self.recorder.start_recording(options, confirm_loss)
        stdio, child_stdio = socket.socketpair()
        with child_stdio:
            request = [[*map(str, prefix), "bash", "--norc", "-c", script], str(root)]
            send_message(self._channel, request, [recording.attach_descriptor, child_stdio.fileno()])
        return RunningCommand(recording, stdio, output_directory)

    def close(self):
        self._channel.close()
        self.recorder.close()


class RunningCommand:
    def __init__(self, recording, stdio, output_directory):
        self.recording = recording
        self.output_directory = output_directory
        with stdio:
            stdio.settimeout(TIMEOUT_S)
            self._stdio = stdio.makefile("rw")

    def wait_for_pause(self):
        assert self._stdio.readline() == "paused\n"

    def wait_for_after_state(self):
        """Wait until the log holds an after state for every before state."""

        def is_complete():
            log = max(self.output_directory.glob("*/log.jsonl")).read_text()
            return log.count('["before"') == log.count('["after"')

        wait_until(is_complete)

    def resume_script(self):
        print(file=self._stdio, flush=True)

    def read_output(self):
        with self._stdio:
            return self._stdio.read()

    def finish_command(self, expected_output=""):
        assert self.read_output() == expected_output
        return self.recording.finish_recording()


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_S
    while not predicate():
        assert time.monotonic() < deadline, f"{predicate} was still false after {TIMEOUT_S} s"
        time.sleep(0.01)


def write_files(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def describe_state(state):
    if state is None:
        return None
    if state.is_directory:
        return DIRECTORY
    if state.symlink_target:
        return f"-> {state.symlink_target}"
    return Path(state.copy_path).read_text() if state.copy_path else NOT_COPIED


def list_changes(segment, root):
    """Return (relative path, before, after, attribution) for each change, in order."""
    return [
        (str(Path(path).relative_to(root)), describe_state(before), describe_state(after), attribution)
        for path, before, after, attribution, _ in segment.changes
    ]


def get_exact_changes(segment, root):
    """Return {relative path: (before, after)}, having asserted that each path has one change, which is exact."""
    changes = list_changes(segment, root)
    assert segment.gaps == []
    assert [change for change in changes if change[3] is not Attribution.EXACT] == []
    assert len({change[0] for change in changes}) == len(changes)
    return {path: (before, after) for path, before, after, _ in changes}
