"""Segments, and what happens when the client or the supervisor ends before the command."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.workspace.recording.harness import (
    NOT_COPIED,
    PAUSE,
    TIMEOUT_S,
    CommandRunner,
    get_exact_changes,
    list_changes,
    wait_until,
    write_files,
)
from workbench.workspace.recording.client import RecorderError
from workbench.workspace.recording.probe import find_recording_obstacle, gains_privileges
from workbench.workspace.recording.segment import Attribution, load_closed_segments

pytestmark = pytest.mark.usefixtures("shared_runner")


def test_cut_divides_the_writes_through_an_open_descriptor(start_command, root):
    write_files(root, {"log": "0", "a": "A"})
    command = start_command(f"exec 3>> log 4> idle; printf 1 >&3; printf B > a; {PAUSE}; printf 2 >&3; rm a")
    command.wait_for_pause()
    first = command.recording.cut_segment()
    assert get_exact_changes(first, root) == {"log": ("0", "01"), "idle": (None, ""), "a": ("A", "B")}
    first.delete_files()
    command.resume_script()
    assert get_exact_changes(command.finish_command(), root) == {"log": ("01", "012"), "a": ("B", None)}


def test_process_that_outlives_its_recording_can_still_write(start_command, root):
    command = start_command(f"{PAUSE}; printf new > a")
    command.wait_for_pause()
    assert command.recording.finish_recording().changes == []
    command.resume_script()
    assert command.read_output() == ""
    assert (root / "a").read_text() == "new"


def test_open_segment_is_not_recovered(start_command):
    command = start_command(PAUSE)
    command.wait_for_pause()
    assert load_closed_segments(command.output_directory) == []
    command.resume_script()
    command.finish_command()


@pytest.mark.usefixtures("no_reflinks")
def test_killed_supervisor_leaves_a_usable_segment_and_a_working_command(root, tmp_path):
    write_files(root, {"a": "A", "large": "large"})
    is_asked, is_killed = threading.Event(), threading.Event()

    def confirm_loss(path, reason):
        is_asked.set()
        return is_killed.wait(TIMEOUT_S)

    with closing(CommandRunner()) as runner:
        script = "exec 3> a; printf 1 >&3; printf new > large; printf new > b"
        command = runner.start_command(script, root, tmp_path / "out", confirm_loss=confirm_loss, max_preserved_bytes=4)
        assert is_asked.wait(TIMEOUT_S)
        os.kill(runner.recorder.supervisor_pid, signal.SIGKILL)
        segment = command.finish_command()
        is_killed.set()
        with pytest.raises(RecorderError, match="the supervisor has exited"):
            runner.start_command("true", root, tmp_path / "next")
    assert [(root / name).read_text() for name in ("large", "b")] == ["new", "new"]
    assert list_changes(segment, root) == [("a", "A", NOT_COPIED, Attribution.UNVERIFIED)]
    assert segment.gaps == ["the recording was interrupted"]


def test_recording_continues_after_the_client_is_killed(root, tmp_path):
    write_files(root, {"a": "A", "b": "B"})
    client_code = f"""
import os, signal
from tests.workspace.recording.harness import CommandRunner
runner = CommandRunner()
command = runner.start_command("rm a; {PAUSE}; rm b", {str(root)!r}, {str(tmp_path / "out")!r})
command.wait_for_pause()
os.kill(os.getpid(), signal.SIGKILL)
"""
    result = subprocess.run([sys.executable, "-c", client_code], cwd=Path(__file__).parents[3], check=False)
    assert result.returncode == -signal.SIGKILL
    wait_until(lambda: load_closed_segments(tmp_path / "out"))
    [segment] = load_closed_segments(tmp_path / "out")
    assert get_exact_changes(segment, root) == {"a": ("A", None), "b": ("B", None)}


def test_unusable_output_directory_is_an_error(shared_runner, root):
    with pytest.raises(RecorderError, match="File exists"):
        shared_runner.start_command("true", root, root)


def test_probe_reports_that_recordings_cannot_be_nested(start_command):
    code = f"from {find_recording_obstacle.__module__} import *; print(find_recording_obstacle())"
    start_command(f"{sys.executable} -Bc '{code}'").finish_command(
        "seccomp user notification (Linux 5.19 or later) is unavailable: Device or resource busy\n"
    )


@pytest.mark.parametrize(("mode", "expected"), [(0o755, False), (0o4755, True)])
def test_setuid_program_gains_privileges(tmp_path, mode, expected):
    (tmp_path / "program").touch()
    (tmp_path / "program").chmod(mode)
    assert gains_privileges(tmp_path / "program") is expected
