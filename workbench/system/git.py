"""Launches git without the programs that a repository's config can name, and locates a repository's directories."""

import os
from collections.abc import Mapping
from pathlib import Path
lazy import subprocess

from workbench.system.file_io import read_file_or_empty

# Disables every transport, since a partial clone's config can name a program that fetches missing objects.
OFFLINE_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


def build_git_command(executable: str, *arguments: str) -> list[str]:
    """Return the argv that runs git with `arguments` and no pager, hook, file monitor or optional index write.

    A subcommand that reports a setting gets no override for it, so that it reports the repository's own value. Neither
    `config` nor `rev-parse` (which reports the hooks directory) runs a hook, and `config` never reads the index.
    """
    options = []
    if arguments[0] != "config":
        options += ["-c", "core.fsmonitor=", "-c", "diff.autoRefreshIndex=false"]
    if arguments[0] not in ("config", "rev-parse"):
        options += ["-c", f"core.hooksPath={os.devnull}"]
    return [executable, "--no-pager", "--no-optional-locks", *options, *arguments]


def run_git(
    executable: str,
    directory: Path,
    *arguments: str,
    environment: Mapping[str, str],
    timeout_s: float,
    stdin_data: bytes = b"",
    check: bool = True,
    allow_remotes: bool = False,
) -> str:
    """Run git in `directory` with only the variables in `environment`, and return its standard output.

    Raises OSError, TimeoutExpired, or CalledProcessError if `check` is set and git fails.
    """
    result = subprocess.run(
        build_git_command(executable, *arguments),
        cwd=directory,
        env={**environment, **({} if allow_remotes else OFFLINE_ENVIRONMENT)},
        input=stdin_data,
        capture_output=True,
        timeout=timeout_s,
        check=check,
    )
    return os.fsdecode(result.stdout)


def start_git(
    executable: str, directory: Path, *arguments: str, environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """Start git offline in `directory`, with pipes for its standard input and output."""
    return subprocess.Popen(
        build_git_command(executable, *arguments),
        cwd=directory,
        env={**environment, **OFFLINE_ENVIRONMENT},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def find_git_directory(root: Path) -> Path | None:
    """Return the git directory of the repository whose top level is `root`, or None if there is none.

    In a linked worktree or a submodule, `.git` is a file that names it. A bare repository is its own git directory.
    """
    if os.path.isfile(root / ".git"):
        return root / _read_line(root / ".git").removeprefix("gitdir:").strip()
    if os.path.isdir(root / ".git"):
        return root / ".git"
    return root if all(os.path.lexists(root / name) for name in ("HEAD", "objects", "refs")) else None


def read_common_directory(git_directory: Path) -> Path:
    """Return the directory with the config, hooks and objects that `git_directory` shares with other worktrees."""
    return git_directory / _read_line(git_directory / "commondir")


def read_worktree_root(git_directory: Path) -> Path:
    """Return the root of the linked worktree that `git_directory` belongs to, as the repository records it."""
    return Path(os.path.realpath((git_directory / _read_line(git_directory / "gitdir")).parent))


def read_current_branch(root: Path) -> str:
    """Return the branch that is checked out at `root`, or "" if HEAD is detached or `root` is not a repository."""
    git_directory = find_git_directory(root)
    head = read_file_or_empty(git_directory / "HEAD") if git_directory else b""
    return head.decode(errors="replace").partition("ref: refs/heads/")[2].strip()


def _read_line(path: Path) -> str:
    return os.fsdecode(read_file_or_empty(path)).strip().replace("\0", "")
