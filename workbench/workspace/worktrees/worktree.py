"""A linked git worktree, and its name."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import ConfigError
from workbench.system.file_io import read_file_or_empty
from workbench.system.git import read_current_branch

BRANCH_PREFIX = "worktree-"
# The reason of git's lock on a worktree that is being created. No conversation has used a worktree that has it.
INCOMPLETE_REASON = "omd-tui is creating it"
_NAME_PATTERN = re.compile(r"\w(?!.*\.\.)[\w.-]{0,63}(?<!\.)(?<!\.lock)")


class Worktree(NamedTuple):
    """A worktree that git lists. Its name is that of its directory."""

    root: Path
    git_directory: Path

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def branch(self) -> str:
        """The branch that is checked out, or "" if HEAD is detached or the directory is missing."""
        return read_current_branch(self.root)

    @property
    def is_present(self) -> bool:
        return os.path.isfile(self.root / ".git")

    @property
    def is_incomplete(self) -> bool:
        return read_file_or_empty(self.git_directory / "locked").strip() == INCOMPLETE_REASON.encode()

    @property
    def copied_paths_file(self) -> Path:
        """The file that lists, NUL-separated, the untracked paths that were copied from the user's checkout."""
        return self.git_directory / "omd-copied-paths"


def validate_worktree_name(name: str) -> None:
    """Raise `ConfigError` unless `name` is valid both as a directory name and in a branch name."""
    if not _NAME_PATTERN.fullmatch(name):
        raise ConfigError(
            f"{name!r} cannot name a worktree. Use up to 64 letters, digits, dots, hyphens and underscores, "
            "such as fix-login."
        )
