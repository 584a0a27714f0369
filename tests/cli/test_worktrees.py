"""`omd-tui worktrees`, on real repositories."""

import json

import pytest

from tests.support.session_harness import write_files
from tests.support.worktree_harness import cli, commit_files, create_worktree, format_lines, run_git

__all__ = ["cli"]
MERGE = ("worktrees", "merge", "task", "--yes")
REMOVE = ("worktrees", "remove", "task")


@pytest.fixture
def worktree(project):
    files = {"a.txt": format_lines(), "old.txt": format_lines(line1="old"), "gone.txt": "x", "run.sh": "true\n"}
    commit_files(project, files | {"logo.bin": b"\0\1", "mine.txt": "".join(f"mine {n}\n" for n in range(9))})
    return create_worktree(project)


def list_unmerged_paths(cli):
    return json.loads(cli("worktrees", "list", "--json")[1])["worktrees"][0]["unmerged"]


def test_a_merge_takes_every_kind_of_work_and_keeps_the_users_changes(project, worktree, cli):
    (worktree / "old.txt").rename(worktree / "new.txt")
    commit_files(worktree, {"a.txt": format_lines(line2="committed")})
    write_files(worktree, {"a.txt": format_lines(line2="committed", line9="uncommitted"), "logo.bin": b"\0\2"})
    write_files(worktree, {"sub/né w.py": "new\n", "sub/__pycache__/w.pyc": "", "mine.txt": "rewritten\n"})
    (worktree / "gone.txt").unlink()
    (worktree / "run.sh").chmod(0o755)
    (worktree / "link").symlink_to("a.txt")
    run_git(project, "mv", "mine.txt", "renamed.txt")
    commit_files(project, {"a.txt": format_lines(line20="mine")})
    write_files(project, {"a.txt": format_lines(line20="mine", line28="too"), "old.txt": format_lines(line1="edited")})
    statuses = [run_git(root, "status", "--porcelain") for root in (project, worktree)]
    assert cli(*MERGE[:-1])[0] == 2
    assert cli(*REMOVE)[0] == 1

    assert cli(*MERGE)[0] == 0

    assert (project / "a.txt").read_text() == format_lines(
        line2="committed", line9="uncommitted", line20="mine", line28="too"
    )
    assert (project / "new.txt").read_text() == format_lines(line1="edited")
    assert (project / "renamed.txt").read_text() == "rewritten\n"
    assert (project / "logo.bin").read_bytes() == b"\0\2"
    assert (project / "run.sh").stat().st_mode & 0o100
    assert str((project / "link").readlink()) == "a.txt"
    assert [path.name for path in (project / "sub").iterdir()] == ["né w.py"]
    assert not any((project / name).exists() for name in ("old.txt", "gone.txt", "mine.txt"))
    assert list_unmerged_paths(cli) == []
    assert cli("undo", "--yes")[0] == 0
    assert [run_git(root, "status", "--porcelain") for root in (project, worktree)] == statuses
    assert len(list_unmerged_paths(cli)) == 9


def test_later_merges_take_newer_work_and_the_hunks_that_were_declined(project, worktree, cli):
    write_files(worktree, {"a.txt": format_lines(line2="one", line20="declined")})
    assert cli(*MERGE[:-1], typed="y\nq\n")[0] == 1
    status, output = cli(*MERGE[:-1], typed="y\nn\n")
    assert (status, "stay unmerged" in output) == (0, True)
    assert (project / "a.txt").read_text() == format_lines(line2="one")
    assert cli(*REMOVE, typed="n\n")[0] == 1
    write_files(worktree, {"a.txt": format_lines(line2="two", line20="declined")})
    assert cli(*MERGE)[0] == 0
    assert (project / "a.txt").read_text() == format_lines(line2="two", line20="declined")
    run_git(project, "restore", ".")
    assert list_unmerged_paths(cli) == ["a.txt"]
    assert cli(*MERGE)[0] == 0
    commit_files(project, {"a.txt": format_lines(line2="polished", line20="declined")})
    assert cli(*REMOVE)[0] == 0
    assert not worktree.exists()
    assert run_git(project, "branch") == "* main\n"


def test_a_conflict_keeps_both_sides_until_the_user_resolves_it(project, worktree, cli):
    write_files(worktree, {"a.txt": format_lines(line2="theirs", line20="clean"), "logo.bin": b"\0\2"})
    assert cli(*MERGE)[0] == cli("undo", "--yes")[0] == 0
    write_files(project, {"a.txt": format_lines(line2="ours"), "logo.bin": b"\0\3"})
    conflict = "<<<<<<< yours\nours\n=======\ntheirs\n>>>>>>> worktree task"
    for _ in range(2):
        status, output = cli(*MERGE)
        assert (status, "Conflict in logo.bin" in output) == (1, True)
        assert (project / "a.txt").read_text() == format_lines(line2=conflict, line20="clean")
        assert (project / "logo.bin").read_bytes() == b"\0\3"
    write_files(project, {"a.txt": format_lines(line2="both", line20="clean")})
    assert list_unmerged_paths(cli) == ["logo.bin"]
    assert cli(*MERGE, "--overwrite")[0] == 0
    assert (project / "a.txt").read_text() == format_lines(line2="both", line20="clean")
    assert (project / "logo.bin").read_bytes() == b"\0\2"


def test_a_conflict_resolved_to_the_users_version_is_merged_unless_that_drops_a_clean_hunk(project, worktree, cli):
    own_files = {"a.txt": format_lines(line2="ours"), "new.txt": "ours\n"}
    write_files(worktree, {"a.txt": format_lines(line2="theirs", line20="clean"), "new.txt": "theirs\n"})
    write_files(project, own_files)
    assert cli(*MERGE)[0] == 1
    write_files(project, own_files)
    assert list_unmerged_paths(cli) == ["a.txt"]


def test_a_file_that_a_killed_merge_wrote_causes_no_later_conflict(project, worktree, cli):
    for root in (project, worktree):
        write_files(root, {"a.txt": format_lines(line2="first")})
    assert cli(*MERGE)[0] == 0
    write_files(worktree, {"a.txt": format_lines(line2="second")})
    assert cli(*MERGE)[0] == 0
    assert (project / "a.txt").read_text() == format_lines(line2="second")


def test_git_line_ending_conversion_is_not_a_change(project, cli):
    commit_files(project, {".gitattributes": "* text eol=crlf\n", "a.txt": format_lines().replace("\n", "\r\n")})
    (create_worktree(project) / "a.txt").unlink()
    assert cli(*MERGE)[0] == 0
    assert not (project / "a.txt").exists()


def test_work_in_a_submodule_is_reported_and_removed_only_by_force(project, tmp_path, cli):
    commit_files(tmp_path / "library", {"lib.py": "1"})
    commit_files(project, {"a": ""})
    run_git(project, "submodule", "add", "-q", str(tmp_path / "library"))
    commit_files(project, {})
    worktree = create_worktree(project)
    assert (worktree / "library/lib.py").read_text() == "1"
    assert list_unmerged_paths(cli) == []
    write_files(worktree, {"library/lib.py": "2"})
    status, output = cli(*MERGE)
    assert (status, "library cannot be merged" in output) == (1, True)
    write_files(worktree, {"notes.txt": "kept"})
    assert cli(*REMOVE)[0] == 1
    status, output = cli(*REMOVE, "--force")
    commit = output.partition("commit ")[2][:12]
    assert (status, run_git(project, "show", f"{commit}:notes.txt")) == (0, "kept")
    assert cli(*REMOVE)[0] == 2
