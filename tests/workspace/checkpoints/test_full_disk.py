"""Tests on a full disk. Each case runs in its own mount namespace, with a small tmpfs."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.undo_harness import TEXT, UndoHarness
from workbench.core.actions import ReplaceText
from workbench.core.errors import ToolError


def fill_disk(directory, free_bytes):
    with suppress(OSError), (directory / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    os.truncate(directory / "filler", (directory / "filler").stat().st_size - free_bytes)


def check_an_edit_fails_halfway_and_leaves_the_original(disk):
    harness = UndoHarness(disk)
    for name in ("alone", "linked"):
        (disk / name).write_text(TEXT)
    (disk / "twin").hardlink_to(disk / "linked")
    fill_disk(disk, free_bytes=100_000)
    for name in ("alone", "linked"):
        with pytest.raises(ToolError, match="No space left"):
            harness.edit_file(name, ReplaceText("<5>", "x" * 300_000))
        assert (disk / name).read_text() == TEXT
    assert sorted(path.name for path in disk.iterdir()) == ["alone", "filler", "linked", "twin"]


def check_a_full_store_is_reported_and_keeps_earlier_turns(disk):
    (root := disk.with_name("project")).mkdir()
    (root / "a").write_text(TEXT)
    harness = UndoHarness(root)
    harness.edit_file("a", ReplaceText("<5>", "agent"))
    fill_disk(disk, free_bytes=0)
    assert "full" in harness.edit_file("a", ReplaceText("<9>", noise := os.urandom(100_000).hex())).warning
    harness.run_command("echo ran > b")
    assert (root / "b").exists()
    (disk / "filler").unlink()
    assert harness.undo_turn().restored
    assert (root / "a").read_text() == TEXT.replace("<9>", noise)


def check_an_undo_with_no_space_leaves_the_file_and_can_be_repeated(disk):
    (disk / "a").write_text(large_text := "x" * 300_000)
    harness = UndoHarness(disk)
    harness.run_command("echo short > a")
    fill_disk(disk, free_bytes=100_000)
    assert [skipped.reason for skipped in harness.undo_turn().skipped] == ["No space left on device"]
    assert (disk / "a").read_text() == "short\n"
    (disk / "filler").unlink()
    harness.undo_turn()
    assert [file.read_text() for file in disk.iterdir()] == [large_text]


@pytest.mark.parametrize(
    ("case", "directory"),
    [
        (check_an_edit_fails_halfway_and_leaves_the_original, "project"),
        (check_a_full_store_is_reported_and_keeps_earlier_turns, "journal"),
        (check_an_undo_with_no_space_leaves_the_file_and_can_be_repeated, "project"),
    ],
)
def test_a_full_disk_loses_no_data(tmp_path, case, directory):
    (disk := tmp_path.resolve() / directory).mkdir()
    mount_command = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"', disk]
    if not shutil.which("unshare") or subprocess.run([*mount_command, "true"], check=False).returncode:
        pytest.skip("a file system cannot be mounted here")
    command = [*mount_command, sys.executable, "-m", "tests.workspace.checkpoints.test_full_disk", case.__name__, disk]
    subprocess.run(command, cwd=Path(__file__).parents[3], check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
