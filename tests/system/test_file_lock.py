"""Every edit that is reported is stored, however many processes edit the file."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.undo_harness import UndoHarness
from workbench import ToolError, tools
from workbench.core.actions import ReplaceText
from workbench.workspace.changes.file_change import FileChange, FileContent
from workbench.workspace.merge_plan import MergePlan

WRITER = """
import sys
from workbench import ToolError
from workbench.tools import insert_lines

path, name, platform = sys.argv[1:]
import sqlite3, tempfile, rapidfuzz.distance  # these must load for the real platform
sys.platform = platform
print("ready", flush=True)
sys.stdin.read()
for number in range(60):
    try:
        insert_lines(path, 1, f"{name}-{number}")
    except ToolError as error:
        assert "changed while" in str(error), error
    else:
        print(f"{name}-{number}")
"""


@pytest.mark.parametrize(
    ("platform", "hard_linked"), [(sys.platform, False), (sys.platform, True), ("win32", False)], ids=str
)
def test_every_edit_that_a_process_reports_is_stored(project, tmp_path, platform, hard_linked):
    (project / "f").touch()
    with ExitStack() as stack:
        writers = []
        for name in "abc":
            (home := tmp_path / name).mkdir()
            if hard_linked:
                os.link(project / "f", home / "f")
            temp_directory = tmp_path if platform == "win32" else home
            environment = os.environ | {"HOME": str(home), "OMD_HOME": str(home), "TMPDIR": str(temp_directory)}
            command = [sys.executable, "-c", WRITER, (home if hard_linked else project) / "f", name, platform]
            writer = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            writers.append(stack.enter_context(writer))
        assert [writer.stdout.readline() for writer in writers] == [b"ready\n"] * 3
        for writer in writers:
            writer.stdin.close()
        reported = [line for writer in writers for line in writer.stdout.read().split()]
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert reported
    assert sorted((project / "f").read_bytes().split()) == sorted(reported)
    assert [path.name for path in project.iterdir()] == ["f"]


def prepare_undo(project):
    harness = UndoHarness(project)
    harness.edit_file("f", ReplaceText("a", "b"))
    return harness.journal.plan_undo().apply


def prepare_comparison(project):
    merge_plan = MergePlan(project, [FileChange("f", FileContent(b"a\n"), FileContent(b"b\n"))], lambda _: False)
    return lambda: merge_plan.apply({}, UndoHarness(project).create_recorder())


@pytest.mark.parametrize("prepare_write", [prepare_undo, prepare_comparison])
def test_undo_and_comparisons_compare_the_file_under_the_lock(project, monkeypatch, prepare_write):
    import fcntl

    (project / "f").write_text("a\n")
    write, real_flock = prepare_write(project), fcntl.flock

    def save_then_lock(descriptor, operation):
        """Modify the file just before the lock is granted, as its previous holder could."""
        if isinstance(descriptor, int) and os.path.samestat(os.fstat(descriptor), project.stat()):
            (project / "f").write_text("saved\n")
        real_flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", save_then_lock)
    write()
    assert (project / "f").read_text() == "saved\n"


def test_a_lock_that_is_never_released_fails_the_edit(project, monkeypatch):
    from workbench.system import locks

    (project / "f").write_text("a\n")
    monkeypatch.setattr(locks, "LOCK_TIMEOUT_S", 0)
    with locks.lock_file(project / "f"), ThreadPoolExecutor() as pool, pytest.raises(ToolError, match="lock"):
        pool.submit(tools.insert_lines, project / "f", 1, "b").result()
    assert (project / "f").read_text() == "a\n"
