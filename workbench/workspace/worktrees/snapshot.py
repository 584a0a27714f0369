"""A worktree's committed, uncommitted and untracked work, compared with its merge base with another checkout."""

import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from workbench.system.file_io import read_file_or_empty
from workbench.workspace.generated_paths import TOOL_CACHE_NAMES
from workbench.workspace.worktrees.git_client import GitClient, WorktreeError
from workbench.workspace.worktrees.worktree import Worktree

_UNTRACKED_EXCLUSIONS = tuple(f"--exclude={name}/" for name in (*TOOL_CACHE_NAMES, "node_modules", ".venv"))
_IDENTITY = {f"GIT_{role}_{field}": "omd-tui" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
_SUBMODULE_MODE = "160000"


class WorktreeSnapshot:
    """The work in `worktree` since its merge base with the checkout `target_root`. No index or branch is modified."""

    def __init__(self, worktree: Worktree, target_root: Path) -> None:
        self._git, self._target_git = GitClient(worktree.root), GitClient(target_root)
        self.changed_paths: list[str] = []
        self.renames: dict[str, str] = {}  # the old path of each new one
        self.changed_repositories: list[str] = []  # submodules and nested repositories with work of their own
        target_commit = self._target_git.resolve_commit("HEAD")
        self.base_commit = self._git.run_command("merge-base", "HEAD", target_commit, check=False)
        if not self.base_commit:
            raise WorktreeError(f"The worktree {worktree.name} has no commit in common with {target_root}.")
        with tempfile.TemporaryDirectory() as directory:
            variables = {"GIT_INDEX_FILE": str(shutil.copy2(worktree.git_directory / "index", directory))}
            self._stage_files(worktree, variables)
            self._tree = self._git.run_command("write-tree", variables=variables)
            submodules = self._git.list_submodules(variables)
        moved_submodules = self._compare_with_base()
        self.changed_repositories += [
            path for path, commit in submodules.items() if self._has_submodule_work(path, commit, moved_submodules)
        ]

    def extract_base_files(self, paths: Collection[str], directory: Path) -> Path:
        """Write those of `paths` that the base commit has under `directory`, as a checkout would. Return their root."""
        variables, root = {"GIT_INDEX_FILE": str(directory / "index")}, directory / "files"
        self._git.run_command("read-tree", self.base_commit, variables=variables)
        base_paths = set(self._git.list_fields("ls-files", "-z", variables=variables)).intersection(paths)
        arguments = ("checkout-index", f"--prefix={root}/", "--stdin", "-z")
        self._git.run_command(*arguments, paths=base_paths, variables=variables)
        return root

    def list_target_renames(self) -> dict[str, str]:
        """Return the new path of each file whose rename the target checkout has committed or staged since the base."""
        arguments = ("diff-index", "--cached", "--find-renames", "--diff-filter=R", "--name-status", "-z")
        fields = self._target_git.list_fields(*arguments, self.base_commit)
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def create_commit(self, message: str) -> str:
        """Return the id of a new commit of all the work, which no branch refers to."""
        arguments = ("commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", message, self._tree)
        return self._git.run_command(*arguments, variables=_IDENTITY)

    def _stage_files(self, worktree: Worktree, variables: dict[str, str]) -> None:
        git = self._git
        git.run_command("add", "--update", variables=variables)
        copied_paths = os.fsdecode(read_file_or_empty(worktree.copied_paths_file)).split("\0")
        copied_prefixes = tuple(f"{path}/" for path in copied_paths)
        arguments = ("ls-files", "--others", "--exclude-standard", *_UNTRACKED_EXCLUSIONS, "-z")
        paths = [
            path
            for path in git.list_fields(*arguments, variables=variables)
            if not f"{path}/".startswith(copied_prefixes)
        ]
        self.changed_repositories += [path.rstrip("/") for path in paths if path.endswith("/")]
        files = [path for path in paths if not path.endswith("/")]
        git.run_command("update-index", "--add", "--remove", "-z", "--stdin", paths=files, variables=variables)

    def _compare_with_base(self) -> set[str]:
        """Fill `changed_paths` and `renames`, and return the submodules whose commit differs from the base."""
        fields = iter(self._git.list_fields("diff-tree", "-r", "--find-renames", "-z", self.base_commit, self._tree))
        submodules = set()
        for header in fields:
            old_mode, new_mode, _, _, status = header.removeprefix(":").split()
            paths = [next(fields) for _ in range(2 if status.startswith("R") else 1)]
            if _SUBMODULE_MODE in (old_mode, new_mode):
                submodules.update(paths)
                continue
            self.changed_paths += paths
            if paths[1:]:
                self.renames[paths[1]] = paths[0]
        return submodules

    def _has_submodule_work(self, path: str, commit: str, moved_submodules: set[str]) -> bool:
        if path in moved_submodules and self._target_git.list_submodules().get(path) != commit:
            return True
        root = self._git.root / path
        return (root / ".git").exists() and bool(GitClient(root).run_command("status", "--porcelain"))
