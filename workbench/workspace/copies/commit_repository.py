"""Reads a project's files as they were at a commit, from git's objects."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from workbench.core.errors import ConfigError, ToolError
from workbench.core.text import truncate_line
from workbench.system.git import OFFLINE_ENVIRONMENT, build_git_command
from workbench.system.process_environment import find_executable
from workbench.system.repository import find_checkout
from workbench.workspace.changes.file_change import FileContent

SUBMODULE_MODE = 0o160000
_INHERITED_VARIABLES = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")


class CommitRepository:
    """The git repository of the project `root`, which may be a subdirectory. Paths are relative to `root`.

    The constructor raises `ConfigError` if there is no repository, and the methods raise `ToolError` if git fails.
    """

    def __init__(self, root: Path) -> None:
        git, checkout = find_executable("git", root), find_checkout(root)
        if not (git and checkout):
            raise ConfigError(f"Tasks with a base commit need git and a repository, and {root} has none.")
        self.root, self.checkout, self._git = root, checkout, git
        self._prefix = "/".join(root.relative_to(checkout.root).parts)

    def find_missing_commits(self, commits: Iterable[str]) -> list[str]:
        """Return those of `commits` that the repository lacks, or that do not contain the project's directory."""
        commits = list(dict.fromkeys(commits))
        request = "".join(f"{self.format_tree_name(commit)}\n" for commit in commits)
        types = self.run_git("cat-file", "--batch-check=%(objecttype)", stdin_data=os.fsencode(request)).splitlines()
        return [commit for commit, object_type in zip(commits, types, strict=True) if object_type != b"tree"]

    def format_tree_name(self, commit: str) -> str:
        """Return git's name for the project's directory at `commit`."""
        return f"{commit}:{self._prefix}"

    def read_changes(self, base: str, commit: str) -> dict[str, FileContent | None]:
        """Return the files that differ between `base` and `commit`, as of `commit`. None marks a deleted file."""
        return self._read_differences(self.format_tree_name(base), self.format_tree_name(commit))

    def read_files(self, commit: str) -> dict[str, FileContent | None]:
        """Return every file of `commit`. None marks a submodule."""
        empty_tree = self.run_git("hash-object", "-t", "tree", "--stdin").decode().strip()
        return self._read_differences(empty_tree, self.format_tree_name(commit))

    def _read_differences(self, *trees: str) -> dict[str, FileContent | None]:
        fields = self.run_git("diff-tree", "-r", "-z", "--no-renames", *trees, directory=self.checkout.root).split(
            b"\0"
        )
        changes: dict[str, FileContent | None] = {}
        blobs = {}
        for header, name in zip(fields[::2], fields[1::2], strict=False):
            _, mode, _, object_id, _ = header.split()
            if int(mode, 8) in (0, SUBMODULE_MODE):
                changes[os.fsdecode(name)] = None
            else:
                blobs[os.fsdecode(name)] = int(mode, 8), object_id
        contents = self._read_blobs([object_id for _, object_id in blobs.values()])
        for (path, (file_mode, _)), data in zip(blobs.items(), contents, strict=True):
            changes[path] = FileContent(data, file_mode)
        return changes

    def run_git(
        self,
        *arguments: str,
        stdin_data: bytes = b"",
        directory: Path | None = None,
        variables: Mapping[str, str] = {},
        stdout: BinaryIO | None = None,
    ) -> bytes:
        """Run git offline in `directory`, by default `root`. Return its output, unless that goes to `stdout`."""
        environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        result = subprocess.run(
            build_git_command(self._git, *arguments),
            cwd=directory or self.root,
            env={**environment, **OFFLINE_ENVIRONMENT, **variables},
            input=stdin_data,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            check=False,
            process_group=0,  # Ctrl+C cancels the run, and must not be reported as a failure of git
        )
        if result.returncode:
            raise ToolError(f"git {arguments[0]} failed: {truncate_line(result.stderr.decode(errors='replace'), 300)}")
        return result.stdout or b""

    def _read_blobs(self, object_ids: list[bytes]) -> Iterator[bytes]:
        output, offset = self.run_git("cat-file", "--batch=%(objectsize)", stdin_data=b"\n".join(object_ids)), 0
        for object_id in object_ids:
            start = output.index(b"\n", offset) + 1
            if not (size := output[offset : start - 1]).isdigit():
                raise ToolError(f"The repository lacks the file {object_id.decode()}. Use a clone without --filter.")
            offset = start + int(size) + 1
            yield output[start : offset - 1]
