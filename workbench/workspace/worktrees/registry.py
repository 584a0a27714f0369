"""Lists, creates and removes the worktrees of a repository. Each step can be interrupted without losing work."""

import os
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError
from workbench.core.text import format_name_list, generate_id
from workbench.system.file_io import translate_os_errors
from workbench.system.locks import acquire_lock
from workbench.system.paths import ensure_data_directory, get_worktrees_directory, to_project_root
from workbench.system.repository import find_checkout, list_linked_roots
from workbench.workspace.worktrees.git_client import GitClient, WorktreeError
from workbench.workspace.worktrees.population import populate_worktree
from workbench.workspace.worktrees.worktree import BRANCH_PREFIX, INCOMPLETE_REASON, Worktree, validate_worktree_name
lazy from workbench.workspace.copies.worker_jobs import prepare_removal, start_removal

_LOCK_TIMEOUT_S = 600
_MAX_LISTED_NAMES = 10
_TRASH_PREFIX = ".omd-removed-"


class WorktreeRegistry:
    """The worktrees of the repository that contains `root`. The constructor raises `ConfigError` if there is none.

    `checkout` is the user's own: worktrees start from it and are merged into it. It is never one that omd-tui created.
    """

    def __init__(self, root: Path) -> None:
        project_root = to_project_root(root)
        if not (checkout := find_checkout(project_root) or find_checkout(root)):
            raise ConfigError(f"{root} is not in a git repository, which a worktree needs. Run `git init` and commit.")
        self.checkout = checkout
        self.subdirectory = root.relative_to((find_checkout(root) or checkout).root)
        self._directory = get_worktrees_directory(checkout.main_root)

    def list_worktrees(self) -> list[Worktree]:
        """Return the linked worktrees, including those that other programs created, by name."""
        return sorted((item for item in self._list_entries() if not item.is_incomplete), key=lambda item: item.name)

    def find_worktree(self, name: str) -> Worktree | None:
        """Return the worktree that has the name, branch or path `name`. Raise `ConfigError` if several have it."""
        worktrees = self.list_worktrees()
        matches = [item for item in worktrees if item.root in (self._directory / name, Path(name))]
        matches = matches or [item for item in worktrees if name and name in (item.name, item.branch)]
        if matches[1:]:
            paths = format_name_list([str(item.root) for item in matches], _MAX_LISTED_NAMES)
            raise ConfigError(f"{name!r} names {len(matches)} worktrees. Give one of their paths: {paths}.")
        return matches[0] if matches else None

    def get_worktree(self, name: str) -> Worktree:
        """Return the result of `find_worktree`, or raise `ConfigError`."""
        if worktree := self.find_worktree(name):
            return worktree
        names = format_name_list([item.name for item in self.list_worktrees()], _MAX_LISTED_NAMES)
        raise ConfigError(f"There is no worktree {name!r}. This repository has {names or 'none'}.")

    def get_merge_root(self, worktree: Worktree) -> Path:
        """Return the root of the checkout that `worktree` is merged into."""
        return self.checkout.main_root if worktree.root == self.checkout.root else self.checkout.root

    def suggest_name(self) -> str:
        """Return the first name `task-N` that no worktree and no branch uses."""
        branches = GitClient(self.checkout.root).run_command("branch", "--format=%(refname:lstrip=2)").split("\n")
        used_names = {item.name for item in self._list_entries()} | {b.removeprefix(BRANCH_PREFIX) for b in branches}
        return next(name for number in count(1) if (name := f"task-{number}") not in used_names)

    def open_worktree(self, name: str, cancel: CancelToken) -> Worktree:
        """Return the worktree `name`. If there is none, create it from its branch, or else from the checkout's HEAD."""
        validate_worktree_name(name)
        with self.lock_worktree(name):
            worktree = self.find_worktree(name)
            if worktree and worktree.is_present:
                return worktree
            for entry in self._list_entries():
                if entry == worktree or (entry.root == self._directory / name and entry.is_incomplete):
                    self.delete_worktree(entry)
            return self._create_worktree(name, cancel)

    def lock_worktree(self, name: str) -> AbstractContextManager[None]:
        """Return a lock that excludes every other creation, merge or removal of the worktree `name`."""
        return acquire_lock(str(self._directory / name), _LOCK_TIMEOUT_S)

    def delete_worktree(self, worktree: Worktree) -> None:
        """Delete the files of `worktree` and git's record of it, but not its branch. The caller must hold its lock."""
        if os.path.exists(worktree.git_directory / "locked") and not worktree.is_incomplete:
            raise WorktreeError(f"The worktree {worktree.name} is locked. Run `git worktree unlock {worktree.root}`.")
        trash_directory = worktree.root.with_name(f"{_TRASH_PREFIX}{generate_id()}")
        if worktree.is_present or (worktree.is_incomplete and worktree.root.exists()):
            with translate_os_errors("remove", str(worktree.root)):
                worktree.root.rename(trash_directory)  # or an interrupted removal would look like deletions to merge
        git = GitClient(self.checkout.common_directory)
        git.run_command("worktree", "remove", "--force", "--force", str(worktree.root))
        for directory in worktree.root.parent.glob(f"{_TRASH_PREFIX}*"):
            start_removal(prepare_removal(directory))

    def _create_worktree(self, name: str, cancel: CancelToken) -> Worktree:
        git, root, branch = GitClient(self.checkout.root), self._directory / name, BRANCH_PREFIX + name
        if not git.resolve_commit(f"refs/heads/{branch}"):
            if not (commit := git.resolve_commit("HEAD")):
                raise ConfigError("This repository has no commit for a worktree to start from. Commit first.")
            git.run_command("branch", branch, commit)
        ensure_data_directory("worktrees")
        git.run_command("worktree", "add", "--no-checkout", "--lock", "--reason", INCOMPLETE_REASON, str(root), branch)
        worktree = next(entry for entry in self._list_entries() if entry.root == root)
        try:
            populate_worktree(git, worktree, cancel)
        except BaseException:
            self.delete_worktree(worktree)
            raise
        git.run_command("worktree", "unlock", str(root))
        return worktree

    def _list_entries(self) -> list[Worktree]:
        return [Worktree(*entry) for entry in list_linked_roots(self.checkout).items()]
