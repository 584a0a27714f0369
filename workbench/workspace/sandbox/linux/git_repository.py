"""Locates a workspace's git directories, and uses its index without running any program that it configures."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
lazy import subprocess
lazy import tempfile

from msgspec import Struct

from workbench.system.file_io import read_file_or_empty
from workbench.system.git import run_git
from workbench.system.process_environment import find_executable
from workbench.workspace.sandbox.spec import SandboxError

_GIT_ENVIRONMENT = {"GIT_LITERAL_PATHSPECS": "1", "GIT_CONFIG_NOSYSTEM": "1"}
_GIT_TIMEOUT_S = 30
_MAX_PATHSPECS = 500  # with more, listing the whole index is faster


class GitRepository(Struct, frozen=True):
    work_tree: Path
    git_directory: Path
    common_directory: Path  # differs from `git_directory` in a linked worktree

    @property
    def index_file(self) -> Path:
        return self.git_directory / "index"

    def list_alternates(self) -> list[Path]:
        """Return the object directories of other repositories that this one borrows from."""
        objects = self.common_directory / "objects"
        lines = os.fsdecode(read_file_or_empty(objects / "info/alternates")).splitlines()
        paths = (Path(os.path.realpath(objects / line)) for line in lines if line)
        return [path for path in paths if path.name == "objects" and (path / "pack").is_dir()]

    def select_tracked_paths(self, paths: Iterable[Path]) -> set[Path]:
        """Return those of `paths` that git tracks or that contain a tracked file."""
        return set(self.group_files(paths))

    def group_files(self, paths: Iterable[Path], *options: str) -> dict[Path, list[Path]]:
        """Return the files that `git ls-files` lists with `options` at or under each of `paths` that has any."""
        candidates = {str(path.relative_to(self.work_tree)) for path in paths if self.work_tree in path.parents}
        if not candidates:
            return {}
        pathspecs = candidates if len(candidates) <= _MAX_PATHSPECS else ()
        groups: dict[Path, list[Path]] = {}
        for file_name in self._list_files(self.index_file, *options, "--", *pathspecs).split("\0"):
            name = file_name
            while name:
                if name in candidates:
                    groups.setdefault(self.work_tree / name, []).append(self.work_tree / file_name)
                name = name.rpartition("/")[0]
        return groups

    def has_same_entries(self, index_file: Path) -> bool:
        """Return whether `index_file` differs from the real index in nothing but cached file metadata."""
        try:
            return self._list_files(index_file, "-sv") == self._list_files(self.index_file, "-sv")
        except SandboxError:
            return False

    def refresh_index(self) -> None:
        """Rewrite the index's cached file metadata. A failure, such as a held lock, leaves it as it was."""
        # An empty git directory has no settings, so reading the files runs no filter.
        with tempfile.TemporaryDirectory(prefix="omd-") as directory, suppress(SandboxError):
            Path(directory, "HEAD").write_text("ref: refs/heads/main")
            for name in ("objects", "refs"):
                Path(directory, name).mkdir()
            options = ("-q", "--ignore-submodules", "--unmerged", "--refresh", "--force-write-index")
            self._run_git(Path(directory), self.index_file, "update-index", *options)

    def _list_files(self, index_file: Path, *arguments: str) -> str:
        return self._run_git(self.git_directory, index_file, "ls-files", "-z", *arguments)

    def _run_git(self, git_directory: Path, index_file: Path, *arguments: str) -> str:
        if not (git := find_executable("git", self.work_tree)):
            return ""
        try:
            directories = {"GIT_DIR": str(git_directory), "GIT_WORK_TREE": str(self.work_tree)}
            environment = {**_GIT_ENVIRONMENT, **directories, "GIT_INDEX_FILE": str(index_file)}
            return run_git(git, self.work_tree, *arguments, environment=environment, timeout_s=_GIT_TIMEOUT_S)
        except (OSError, subprocess.SubprocessError) as error:
            raise SandboxError(f"git {arguments[0]} failed on {index_file}.") from error


def find_repository(directory: Path) -> GitRepository | None:
    """Return the innermost repository that contains `directory`."""
    for work_tree in (directory, *directory.parents):
        git_directory = _follow_pointer(work_tree / ".git", default=work_tree / ".git")
        if os.path.isfile(git_directory / "HEAD"):
            return GitRepository(work_tree, git_directory, _follow_pointer(git_directory / "commondir", git_directory))
    return None


def find_visible_repository(directory: Path, home: Path) -> GitRepository | None:
    """Return the repository of `directory`, unless it contains `home`, which commands must not see."""
    repository = find_repository(directory)
    return None if repository and home.is_relative_to(repository.work_tree) else repository


def _follow_pointer(file: Path, default: Path) -> Path:
    """Resolve the path that `file` contains, or `default` if it is not a regular file."""
    with suppress(OSError, ValueError):
        if file.is_file():
            return (file.parent / os.fsdecode(file.read_bytes()).removeprefix("gitdir:").strip()).resolve()
    return default.resolve()
