"""Finds the checkouts that belong to one git repository, by reading git's own files. It starts no process."""

import os
import re
from pathlib import Path
from typing import NamedTuple

lazy from workbench.system.file_io import read_file_or_empty
lazy from workbench.system.git import find_git_directory, read_common_directory, read_worktree_root

_CORE_WORKTREE_PATTERN = re.compile(rb"^\s*worktree = (.+?)\s*$", re.MULTILINE)


class Checkout(NamedTuple):
    """A working tree of a repository: the main checkout or a linked worktree."""

    root: Path
    main_root: Path  # identifies the repository; for a bare one, its git directory
    common_directory: Path

    @property
    def is_linked(self) -> bool:
        return self.root != self.main_root


def find_checkout(directory: Path) -> Checkout | None:
    """Return the checkout that contains `directory`. One at the home directory does not contain its subdirectories.

    A directory counts as a linked worktree only if the repository lists it, because anyone can write a `.git` file.
    """
    directory = Path(os.path.realpath(directory))
    root = next((path for path in (directory, *directory.parents) if os.path.lexists(path / ".git")), None)
    if not root or (root != directory and root == Path.home().resolve()):
        return None
    if os.path.isdir(root / ".git"):
        return Checkout(root, root, root / ".git")
    git_directory = Path(os.path.realpath(find_git_directory(root) or root / ".git"))
    common_directory = Path(os.path.realpath(read_common_directory(git_directory)))
    if git_directory.parent == common_directory / "worktrees" and read_worktree_root(git_directory) == root:
        return Checkout(root, _find_main_root(common_directory), common_directory)
    return Checkout(root, root, git_directory)


def list_linked_roots(checkout: Checkout) -> dict[Path, Path]:
    """Return the root of each linked worktree of the repository, existing or not, with its git directory."""
    git_directories = sorted(path.parent for path in checkout.common_directory.glob("worktrees/*/gitdir"))
    return {read_worktree_root(git_directory): git_directory for git_directory in git_directories}


def to_main_directory(directory: Path) -> Path:
    """Return the path in the main checkout that corresponds to `directory`, or `directory` outside a worktree."""
    checkout = find_checkout(directory)
    if not (checkout and checkout.is_linked):
        return directory
    return checkout.main_root / directory.resolve().relative_to(checkout.root)


def list_corresponding_directories(directory: Path) -> list[Path]:
    """Return the path that corresponds to `directory` in each checkout of its repository, the main checkout first."""
    if not (checkout := find_checkout(directory)):
        return [directory]
    relative_path = directory.resolve().relative_to(checkout.root)
    return [root / relative_path for root in (checkout.main_root, *list_linked_roots(checkout))]


def _find_main_root(common_directory: Path) -> Path:
    if common_directory.name == ".git":
        return common_directory.parent
    match = _CORE_WORKTREE_PATTERN.search(read_file_or_empty(common_directory / "config"))  # set in a submodule
    return Path(os.path.normpath(common_directory / os.fsdecode(match[1]))) if match else common_directory
