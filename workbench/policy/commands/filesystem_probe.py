"""File system and subprocess queries for command analysis, under a shared time and size limit."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from workbench.system.git import OFFLINE_ENVIRONMENT, build_git_command

PROBE_TIMEOUT_S = 5
MAX_ENTRIES = 200_000
MAX_MATCHES = 5_000

_WILDCARD_PATTERN = re.compile(r"\[.*\]|[*?]", re.DOTALL)


class ProbeLimitError(Exception):
    """A query exceeded a limit or could not be run."""


class ProbeFailedError(ProbeLimitError):
    """The program failed, as git does on a branch that does not exist."""


class FilesystemProbe:
    """Runs the queries for one command line, within PROBE_TIMEOUT_S and MAX_ENTRIES in total."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._deadline = time.monotonic() + PROBE_TIMEOUT_S
        self._remaining_entries = MAX_ENTRIES

    def expand_glob(self, directory: Path, pattern: str) -> list[str]:
        """Return a superset of bash's matches for `pattern`. `?` and brackets depend on the locale, so they count as
        `*`.
        """
        matches = [""]
        for part in pattern.split("/"):
            widened_part = _WILDCARD_PATTERN.sub("*", part)
            if "*" in widened_part:
                matches = [
                    f"{base}{name}/" for base in matches for name in self._match_names(directory / base, widened_part)
                ]
            else:
                matches = [f"{base}{part}/" for base in matches]
            if len(matches) > MAX_MATCHES:
                raise ProbeLimitError
        return [match[:-1] for match in matches if self.exists(directory / match[:-1])]

    def exists(self, path: Path) -> bool:
        self.check_deadline()
        return os.path.lexists(path)

    def walk_files(
        self,
        directory: Path,
        follow_links: bool,
        excluded_directories: Sequence[str] = (),
        should_include: Callable[[str], bool] = bool,
    ) -> Iterator[str]:
        """Yield the files that a recursive search of `directory` reads, including the targets of followed symlinks."""
        pending, seen = [str(directory)], set()
        while pending:
            for entry in self._list_entries(pending.pop()):
                if entry.is_dir(follow_symlinks=False):
                    pending += [] if matches_any_glob(entry.name, excluded_directories) else [entry.path]
                elif not entry.is_symlink():
                    yield from [entry.path] if should_include(entry.path) else ()
                elif follow_links:
                    target = os.path.realpath(entry.path)
                    yield from (entry.path, target) if should_include(entry.path) else ()
                    pending += [] if target in seen else [target]
                    seen.add(target)

    def is_shadowed(self, directory: Path, program: str) -> bool:
        """Return whether PATH resolves `program` to a file in the workspace, which the agent may have written."""
        executable = shutil.which(program, path=os.pathsep.join(str(directory / entry) for entry in os.get_exec_path()))
        # A home directory opened as the workspace contains the user's own ~/.local/bin and the like.
        return bool(executable and Path(executable).resolve().is_relative_to(self._root) and self._root != Path.home())

    def run_git(self, directory: Path, *arguments: str, stdin_text: str = "", check: bool = False) -> str:
        return self.run_program(directory, build_git_command("git", *arguments), stdin_text, check)

    def run_program(self, directory: Path, command: Sequence[str], stdin_text: str = "", check: bool = False) -> str:
        """Return the output of `command`, or "" if the program or `directory` is missing.

        With `check`, an exit status above 1 raises ProbeFailedError.
        """
        if self.is_shadowed(directory, command[0]):
            raise ProbeLimitError
        try:
            result = subprocess.run(
                command,
                cwd=directory,
                input=os.fsencode(stdin_text),
                capture_output=True,
                env=_build_environment() | OFFLINE_ENVIRONMENT,
                timeout=self._deadline - time.monotonic(),
            )
        except FileNotFoundError, NotADirectoryError:
            return ""
        except OSError, subprocess.TimeoutExpired:
            raise ProbeLimitError from None
        # Status 129 is a git too old for the options, and 1 is a search that found nothing.
        if result.returncode < 0 or result.returncode == 129:
            raise ProbeLimitError
        if check and result.returncode > 1:
            raise ProbeFailedError
        return os.fsdecode(result.stdout)

    def check_deadline(self) -> None:
        if time.monotonic() > self._deadline:
            raise ProbeLimitError

    def _match_names(self, directory: Path, pattern: str) -> list[str]:
        names = [entry.name for entry in self._list_entries(str(directory))]
        # Before bash 5.2, `.*` matches the parent directory too.
        names = [*names, ".."] if pattern.startswith(".") else [name for name in names if not name.startswith(".")]
        return [name for name in names if fnmatchcase(name, pattern)]

    def _list_entries(self, directory: str) -> list[os.DirEntry[str]]:
        self.check_deadline()
        try:
            with os.scandir(directory) as scan:
                entries = list(islice(scan, max(0, self._remaining_entries + 1)))
        except OSError, ValueError:
            return []
        self._remaining_entries -= len(entries)
        if self._remaining_entries < 0:
            raise ProbeLimitError
        return entries


def matches_any_glob(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def _build_environment() -> dict[str, str]:
    """Return the variables that affect the results of git and rg, which exclude API keys."""
    prefixes = ("PATH", "HOME", "XDG_", "GIT_", "RIPGREP_", "LANG", "LC_", "SYSTEMROOT", "USERPROFILE", "DEVELOPER_DIR")
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
