"""Runs the read-only git commands that a diff needs, without any program that the repository's config names."""

import os
import subprocess
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.text import replace_lone_surrogates, truncate_line
from workbench.system.git import run_git
from workbench.system.process_environment import find_executable

_TIMEOUT_S = 60
_PASSED_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "SYSTEMROOT", "USERPROFILE", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")


class GitDiffError(WorkbenchError):
    """A diff cannot be computed: git is missing or failed, or a revision is unknown."""


class CommitSummary(NamedTuple):
    short_id: str
    age: str
    subject: str


class GitRepository:
    """The repository that contains `root`. Raises `GitDiffError` if there is none."""

    def __init__(self, root: Path) -> None:
        if not (executable := find_executable("git", root)):
            raise GitDiffError("This diff needs git, which is not installed.")
        self.root, self._executable = root, executable
        self._environment = {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}
        if self.run_command("rev-parse", "--is-inside-work-tree", check=False).strip() != "true":
            raise GitDiffError("This directory is not in a git repository. /diff agent shows the agent's changes.")
        self._disable_filters()

    @cached_property
    def empty_tree_id(self) -> str:
        return self.run_command("hash-object", "-t", "tree", "--stdin").strip()

    def run_command(self, *arguments: str, stdin_text: str = "", check: bool = True) -> str:
        """Return the output of git with `arguments`. With `check`, raise `GitDiffError` if git fails."""
        try:
            return run_git(
                self._executable,
                self.root,
                *arguments,
                environment=self._environment,
                timeout_s=_TIMEOUT_S,
                stdin_data=os.fsencode(stdin_text),
                check=check,
            )
        except subprocess.CalledProcessError as error:
            reason = truncate_line(error.stderr.decode(errors="replace"), 300)
        except subprocess.TimeoutExpired:
            reason = f"it timed out after {_TIMEOUT_S} s"
        except (OSError, ValueError) as error:
            reason = str(error)
        raise GitDiffError(f"git {arguments[0]} failed: {reason}")

    def find_commit(self, revision: str) -> str:
        """Return the full id of the commit that `revision` names, or an empty string."""
        arguments = ("--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        object_id = self.run_command("rev-parse", *arguments, check=False).strip()
        return object_id if object_id.isalnum() else ""  # `^REVISION` is echoed with its caret

    def require_commit(self, revision: str) -> str:
        if commit_id := self.find_commit(revision):
            return commit_id
        if not self.find_commit("HEAD") and revision.startswith("HEAD"):
            raise GitDiffError("This repository has no commits yet.")
        raise GitDiffError(f"There is no branch or commit {truncate_line(revision, 80)!r}.")

    def get_current_branch(self) -> str:
        """Return the name of the checked-out branch, or "HEAD" if it is detached."""
        return self.run_command("symbolic-ref", "--quiet", "--short", "HEAD", check=False).strip() or "HEAD"

    def list_branches(self) -> list[str]:
        """Return the local branches and then the remote-tracking ones, each with the latest commit first."""
        options = ("--sort=-committerdate", "--format=%(refname:lstrip=2)")
        listings = (self.run_command("for-each-ref", *options, prefix) for prefix in ("refs/heads", "refs/remotes"))
        return [name for listing in listings for name in listing.split("\n")[:-1] if not name.endswith("/HEAD")]

    def list_commits(self, revision: str, max_count: int) -> list[CommitSummary]:
        options = (f"--max-count={max_count}", "--no-commit-header", "--format=%h%x00%cr%x00%s")
        output = replace_lone_surrogates(self.run_command("rev-list", *options, revision, "--", check=False))
        return [CommitSummary(*line.split("\0", 2)) for line in output.split("\n")[:-1]]

    def _disable_filters(self) -> None:
        """Override every configured filter, which git would run when it reads a file in the working tree."""
        keys = self.run_command("config", "-z", "--name-only", "--get-regexp", r"^filter\.", check=False)
        sections = {key.rpartition(".")[0] for key in keys.split("\0")[:-1]}
        overrides = [f"{section}.{name}" for section in sections for name in ("clean", "process", "required")]
        self._environment["GIT_CONFIG_COUNT"] = str(len(overrides))
        for index, key in enumerate(overrides):
            value = "false" if key.endswith(".required") else ""
            self._environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
