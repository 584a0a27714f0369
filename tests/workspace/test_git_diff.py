import os
import subprocess

import pytest

from tests.support.session_harness import write_files
from workbench.tui.render.diff import format_total_line_counts
from workbench.workspace.git_diff import loader
from workbench.workspace.git_diff.repository import GitDiffError, GitRepository
from workbench.workspace.git_diff.targets import resolve_target

LONG_TEXT = "".join(f"line {number}\n" for number in range(30))


def run_git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def commit_files(root, files, message="commit"):
    if not (root / ".git").exists():
        run_git(root, "init", "-b", "main")
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    run_git(root, "add", "-A")
    run_git(root, "commit", "-m", message)


def load_diffs(root, spec):
    repository = GitRepository(root)
    diff_loader = loader.GitDiffLoader(repository, lambda path: path.name == ".env")
    return {diff.path: diff for diff in diff_loader.load_diffs(resolve_target(repository, spec))[0]}


def test_uncommitted_changes_include_staged_unstaged_and_untracked_files(project):
    names = ["staged", "unstaged", "deleted", "touched", "uncached"]
    files = {name: f"{name}\n" for name in names} | {"old": LONG_TEXT, ".gitignore": "*.log\n", ".env": "A=1\n" * 9}
    commit_files(project, files)
    odd_name = '-é "x"\n[a]*.txt'
    for name in ("staged", "unstaged", odd_name, "ignored.log"):
        (project / name).write_text("new\n")
    (project / "deleted").unlink()
    (project / "binary").write_bytes(b"\0\1")
    (project / "large").write_bytes(b"x" * (loader.MAX_DIFFED_FILE_BYTES + 1))
    (project / "link").symlink_to(".env")
    run_git(project, "add", "staged")
    run_git(project, "mv", "old", "new")
    run_git(project, "mv", ".env", "moved")
    run_git(project, "rm", "--cached", "uncached")
    os.utime(project / "touched", (1, 1))
    with (project / "moved").open("a") as file:
        file.write("B=2\n")
    diffs = load_diffs(project, "uncommitted")
    assert set(diffs) == {"staged", "unstaged", "deleted", "new", "moved", "binary", "large", "link", odd_name}
    assert diffs["unstaged"].hunks[0].lines == ("-unstaged\n", "+new\n")
    assert (diffs["deleted"].status, diffs[odd_name].status, diffs["new"].old_path) == ("deleted", "added", "old")
    assert (diffs["binary"].note, diffs["large"].note) == ("binary file, 2 bytes", "not compared: it is over 2 MB")
    assert diffs["link"].hunks[0].lines == ("+.env",)
    assert not diffs["moved"].hunks
    assert set(load_diffs(project, "staged")) == {"staged", "new", "moved", "uncached"}


def test_branches_and_commits_are_compared_with_their_base(project):
    commit_files(project, {"first": "1\n"})
    run_git(project, "checkout", "-b", "feature")
    commit_files(project, {"sub/feature": "2\n", "top": "2\n"})
    run_git(project, "checkout", "main")
    commit_files(project, {"later": "3\n"})
    expected_paths = {"sub/feature", "top"}
    assert set(load_diffs(project, "feature")) == expected_paths
    run_git(project, "checkout", "feature")
    for spec in ("branch", "main", "main...", "HEAD", "commit"):
        assert set(load_diffs(project, spec)) == expected_paths
    assert set(load_diffs(project, "HEAD~1")) == {"first"}
    assert set(load_diffs(project, "main..feature")) == {*expected_paths, "later"}
    assert set(load_diffs(project / "sub", "branch")) == {"feature"}
    for spec in ("missing", "--output=x", "^HEAD", "HEAD:top", "main...missing"):
        with pytest.raises(GitDiffError, match="There is no branch or commit"):
            load_diffs(project, spec)


def test_a_repository_without_commits_and_a_plain_directory(project, monkeypatch):
    with pytest.raises(GitDiffError, match="not in a git repository"):
        load_diffs(project, "uncommitted")
    run_git(project, "init")
    for name in "abc":
        (project / name).write_text("text\n")
    for spec in ("commit", "branch"):
        with pytest.raises(GitDiffError, match="no commits yet"):
            load_diffs(project, spec)
    monkeypatch.setattr(loader, "MAX_COMPARED_FILES", 1)
    monkeypatch.setattr(loader, "MAX_LISTED_FILES", 2)
    assert [diff.note for diff in load_diffs(project, "uncommitted").values()] == ["", "too many files to compare"]


def test_files_beyond_the_limit_have_line_counts_or_mark_the_total_as_a_lower_bound(project, monkeypatch):
    monkeypatch.setattr(loader, "MAX_COMPARED_FILES", 1)
    commit_files(project, {"a": "1\n", "b\tb": "1\n2\n", "binary": "\0", "old": "1\n2\n3\n4\n"})
    run_git(project, "mv", "old", "renamed")
    write_files(project, {"a": "2\n", "b\tb": "3\n", "binary": "\0\0", "renamed": "1\n2\n3\n4\n5\n"})

    def format_total():
        return "".join(text for text, _ in format_total_line_counts(list(load_diffs(project, "uncommitted").values())))

    assert format_total() == "+3 −3"
    write_files(project, {"untracked": "1\n"})
    assert format_total() == "at least +3 −3"


def test_git_converts_line_endings_and_runs_no_configured_program(project):
    commit_files(project, {".gitattributes": "* diff=x filter=x\n*.txt text\n", "a.txt": "1\n2\n", "b.raw": "1\n"})
    for key in ("diff.external", "diff.x.command", "diff.x.textconv", "filter.x.clean", "filter.x.process"):
        run_git(project, "config", key, "touch executed")
    run_git(project, "config", "filter.x.required", "true")
    (project / "a.txt").write_bytes(b"1\r\n3\r\n")
    (project / "b.raw").write_bytes(b"1\r\n")
    diffs = load_diffs(project, "uncommitted")
    assert diffs["a.txt"].hunks[0].lines == (" 1\n", "-2\n", "+3\n")
    assert diffs["b.raw"].note == "line endings LF → CRLF"
    assert not (project / "executed").exists()
