"""A copy's changes go through the same merge, applier and diff notes as undo."""

import pytest

from tests.support.undo_harness import UndoHarness, read_tree, run_shell
from workbench.workspace.changes.file_change import FileChange, FileContent
from workbench.workspace.changes.patch import EXECUTABLE_MODE, SYMLINK_MODE
from workbench.workspace.merge_plan import MergePlan

PLAIN, EDITED = FileContent(b"a\n"), FileContent(b"b\n")
EXECUTABLE, LINK = FileContent(b"a\n", EXECUTABLE_MODE), FileContent(b"target", SYMLINK_MODE)


def plan_merge(root, *changes):
    return MergePlan(root, changes, lambda path: path.name == ".env")


@pytest.mark.parametrize(
    ("old_mode", "before", "after", "expected_mode"),
    [(0o640, PLAIN, EDITED, 0o640), (0o640, PLAIN, EXECUTABLE, 0o750), (0o700, EXECUTABLE, EDITED, 0o600)],
)
def test_only_the_execute_bits_of_a_file_change(project, old_mode, before, after, expected_mode):
    (path := project / "f").write_bytes(before.data)
    path.chmod(old_mode)
    plan_merge(project, FileChange("f", before, after)).apply({}, UndoHarness(project).create_recorder())
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (after.data, expected_mode)


def test_changes_to_ignored_files_links_and_directories_are_undone_and_redone(project):
    run_shell(project, "echo '*.log' > .gitignore; mkdir -p d/e; echo a | tee x.log d/e/f f; ln -s target link")
    harness, before = UndoHarness(project), read_tree(project)
    changes = [
        FileChange("x.log", PLAIN, None),
        FileChange("d/e/f", PLAIN, None),
        FileChange("d", None, EXECUTABLE),
        FileChange("f", PLAIN, LINK),
        FileChange("link", LINK, PLAIN),
    ]
    assert not plan_merge(project, *changes).apply({}, harness.create_recorder()).failures
    after = read_tree(project)
    assert sorted(after) == [".gitignore", "d", "f", "link"]
    assert (harness.undo_turn().conflicts, read_tree(project)) == ((), before)
    harness.journal.plan_redo().apply()
    assert read_tree(project) == after


def test_a_file_that_changed_during_the_review_is_neither_written_nor_recorded(project):
    plan = plan_merge(project, FileChange("mine", None, PLAIN), FileChange("new", None, PLAIN))
    (project / "mine").write_text("saved")
    harness = UndoHarness(project)
    assert list(plan.apply({}, harness.create_recorder()).failures) == ["mine"]
    assert [diff.path for diff in harness.journal.get_net_diffs("c")] == ["new"]
    assert (project / "mine").read_text() == "saved"


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        (PLAIN, EDITED, ""),
        (None, EXECUTABLE, "executable"),
        (EXECUTABLE, PLAIN, "no longer executable"),
        (PLAIN, FileContent(b"a\n", 0o100600), "-rw-r--r-- → -rw-------"),
        (None, LINK, "link"),
        (PLAIN, LINK, "file → link"),
    ],
)
def test_a_diff_notes_changes_of_mode_and_type(before, after, note):
    assert FileChange("f", before, after).to_diff().note == note
