"""A real git repository, and the worktree commands run on it in this process."""

import io
import subprocess
import sys

import pytest

from tests.support.session_harness import write_files
from workbench.cli.main import run_cli
from workbench.core.cancellation import CancelToken
from workbench.workspace.worktrees.registry import WorktreeRegistry


def run_git(directory, *arguments):
    command = ["git", "-c", "user.name=n", "-c", "user.email=n@example.com", "-c", "protocol.file.allow=always"]
    return subprocess.run([*command, *arguments], cwd=directory, check=True, capture_output=True, text=True).stdout


def commit_files(directory, files):
    """Write `files` and commit every change in `directory`, which becomes a repository if it is not one."""
    write_files(directory, files)
    if not (directory / ".git").exists():
        run_git(directory, "init", "-q", "-b", "main")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-qm", "change")


def create_worktree(project, name="task"):
    return WorktreeRegistry(project).open_worktree(name, CancelToken()).root


def format_lines(**replacements):
    """Return 30 numbered lines. The argument `line5="text"` replaces the fifth."""
    return "".join(f"{replacements.get(f'line{number}', number)}\n" for number in range(1, 31))


@pytest.fixture
def cli(project, monkeypatch, capsys):
    """Provide a function that runs the command line in `project`. With `typed`, standard input is a terminal."""

    def run_command(*words, typed=None):
        capsys.readouterr()
        monkeypatch.setattr(sys, "stdin", stream := io.StringIO(typed))
        stream.isatty = lambda: typed is not None
        return run_cli(words), "".join(capsys.readouterr())

    monkeypatch.chdir(project)
    return run_command
