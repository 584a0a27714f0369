"""Lets live commands write to git directories, but not to anything there that makes git run a program."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from workbench.system.git import read_worktree_root
from workbench.workspace.sandbox.linux.launcher.protocol import Pin
from workbench.workspace.sandbox.linux.launcher.removal import remove_tree

_CONTROL_NAMES = ("config", "config.worktree", "hooks", "commondir", "gitdir")
_REF_DIRECTORIES = frozenset({"refs", "logs"})  # a branch may be named `config`
_EXEC_LINE = re.compile(rb"^[ \t]*(?:exec|x)[ \t].*", re.MULTILINE)
_CUSTOM_STRATEGY = re.compile(rb"\A(?!(?:ort|recursive|resolve|octopus|ours|subtree)\s*\Z).+", re.DOTALL)
# A rebase has to write these files, so they cannot be read-only. Each has a pattern for what runs a program.
_REBASE_FILES = {
    "rebase-merge/git-rebase-todo": _EXEC_LINE,
    "rebase-merge/strategy": _CUSTOM_STRATEGY,
    "rebase-apply/strategy": _CUSTOM_STRATEGY,
}


def is_git_control_path(relative_path: str) -> bool:
    """Return whether `relative_path`, inside a git directory, selects settings or programs."""
    first_part, *other_parts = relative_path.casefold().split("/")
    if first_part not in ("modules", "worktrees"):
        return first_part in _CONTROL_NAMES
    for part in other_parts[1:]:
        if part in _REF_DIRECTORIES or part in _CONTROL_NAMES:
            return part in _CONTROL_NAMES
    return False


def list_git_pins(common_directory: Path, writable_directories: Sequence[Path]) -> Iterator[Pin]:
    """Yield pins that make the control files read-only and keep their directories from being renamed.

    The git directory of a worktree outside `writable_directories` is read-only as a whole. A command may not see that
    worktree, so `git worktree prune` would delete its index and HEAD.
    """
    _create_missing_control_paths(common_directory)
    for directory in _list_git_directories(common_directory):
        parents = [parent for parent in directory.parents if common_directory in parent.parents]
        yield from (Pin(str(path), is_read_only=False) for path in reversed(parents))
        yield Pin(str(directory), is_read_only=_is_other_worktree(directory, writable_directories))
        for path in (directory / name for name in _CONTROL_NAMES):
            yield from pin_with_target(path)
        with suppress(OSError), os.scandir(directory / "hooks") as hooks:
            yield from (Pin(os.path.realpath(hook)) for hook in hooks if hook.is_symlink())


def pin_with_target(path: Path) -> list[Pin]:
    """Return read-only pins for `path` and, if it is a symlink, for its target."""
    return [Pin(str(path)), Pin(os.path.realpath(path))] if os.path.islink(path) else [Pin(str(path))]


class GitStateAudit:
    """Covers what a mount cannot: rebase state, and a `commondir` file where git itself never puts one."""

    def __init__(self, common_directories: Iterable[Path]) -> None:
        self._common_directories = list(common_directories)
        self._initial_commands = {path: set(pattern.findall(content)) for path, pattern, content in self._read_files()}

    def disable_new_commands(self, was_written: Callable[[Path], bool]) -> list[Path]:
        """Remove the program invocations added since construction, and return the affected paths."""
        affected_paths = []
        for path in (directory / "commondir" for directory in self._common_directories):
            if os.path.lexists(path):
                remove_tree(path)
                affected_paths.append(path)
        for path, pattern, content in self._read_files():
            new_commands = set(pattern.findall(content)) - self._initial_commands.get(path, set())
            if new_commands and was_written(path):
                _remove_commands(path, content, pattern, new_commands)
                affected_paths.append(path)
        return affected_paths

    def _read_files(self) -> Iterator[tuple[Path, re.Pattern[bytes], bytes]]:
        for common_directory in self._common_directories:
            for directory in _list_git_directories(common_directory):
                for name, pattern in _REBASE_FILES.items():
                    with suppress(OSError):
                        if (directory / name).is_file():
                            yield directory / name, pattern, (directory / name).read_bytes()


def _is_other_worktree(git_directory: Path, writable_directories: Sequence[Path]) -> bool:
    if not os.path.isfile(git_directory / "gitdir"):
        return False
    root = read_worktree_root(git_directory)
    is_writable = any(root.is_relative_to(path) or path.is_relative_to(root) for path in writable_directories)
    return os.path.isdir(root) and not is_writable


def _create_missing_control_paths(common_directory: Path) -> None:
    """Create, empty, the optional paths that git would obey, because only an existing path can be pinned."""
    with suppress(OSError):
        config = (common_directory / "config").read_bytes()
        if not os.path.lexists(common_directory / "hooks"):
            (common_directory / "hooks").mkdir()
        if b"worktreeconfig" in config.lower():
            for directory in _list_git_directories(common_directory):
                if not os.path.lexists(directory / "config.worktree"):
                    (directory / "config.worktree").touch()


def _remove_commands(path: Path, content: bytes, pattern: re.Pattern[bytes], commands: set[bytes]) -> None:
    if path.parent.is_symlink():  # never write through it: it may lead out of the workspace
        path.parent.unlink()
        return
    path.parent.chmod(path.parent.stat().st_mode | 0o700)
    path.unlink()
    if remainder := pattern.sub(lambda match: b"" if match[0] in commands else match[0], content):
        with path.open("xb") as file:
            file.write(remainder)


def _list_git_directories(directory: Path) -> Iterator[Path]:
    """Yield `directory` and the git directories of its worktrees and submodules, outermost first."""
    yield directory
    pending = [directory / "worktrees", directory / "modules"]
    while pending:
        path = pending.pop()
        if os.path.islink(path):
            continue
        if path.parent != directory and os.path.lexists(path / "HEAD"):
            yield from _list_git_directories(path)
        else:
            with suppress(OSError):
                pending += path.iterdir()
