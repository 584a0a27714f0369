"""Evaluates .gitignore rules, whether or not git is installed."""

import os
import re
import subprocess
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from workbench.system.file_io import read_file_or_empty
from workbench.system.git import find_git_directory, read_common_directory, run_git
from workbench.system.globs import GlobPattern
from workbench.system.process_environment import find_executable

VCS_DIRECTORY_NAMES = frozenset({".git", ".hg", ".svn", ".jj"})
_GIT_CONFIG_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "USERPROFILE", "SYSTEMROOT")


class _IgnoreRule(NamedTuple):
    glob: GlobPattern
    is_exclusion: bool
    directories_only: bool


class IgnoreRules:
    """The ignore rules that apply in one directory."""

    def __init__(
        self, directory: str = "", files: tuple[tuple[str, bytes], ...] = (), is_in_repository: bool = False
    ) -> None:
        self.is_in_repository = is_in_repository
        self.directory = directory  # absolute, ending in a slash
        self.files = files  # the directory and content of each ignore file, lowest precedence first
        self._matchers: dict[bool, list[re.Pattern[str]]] = {}  # highest precedence first

    def enter_directory(self, directory: str, is_repository: bool, has_rules: bool) -> IgnoreRules:
        """Return the rules for the subdirectory `directory`. A nested repository inherits none."""
        if not (is_repository or has_rules):
            return IgnoreRules(directory, self.files, self.is_in_repository)
        sources = _list_exclude_files(Path(directory)) if is_repository else []
        own_files = tuple(
            (directory, read_file_or_empty(Path(source)))
            for source in sources + ([directory + ".gitignore"] if has_rules else [])
        )
        files = own_files if is_repository else self.files + own_files
        return IgnoreRules(directory, files, is_repository or self.is_in_repository)

    @property
    def checksum(self) -> int:
        return _compute_checksum(self.files)

    def is_ignored(self, name: str, is_directory: bool) -> bool:
        if name in VCS_DIRECTORY_NAMES:
            return True
        if is_directory not in self._matchers:
            self._matchers[is_directory] = [
                _compile_matcher(content, _get_applicable_globs(content, self.directory[len(base) :]), is_directory)
                for base, content in reversed(self.files)
                if content
            ]
        for matcher in self._matchers[is_directory]:
            if match := matcher.match(name):
                return match.lastindex is None
        return False


def load_inherited_rules(directory: Path, root: Path) -> IgnoreRules | None:
    """Return the rules that `directory` inherits from its parents, or None if they ignore `directory` itself."""
    repository_root = next(
        (parent for parent in (directory, *directory.parents) if os.path.lexists(parent / ".git")), None
    )
    rules, current = IgnoreRules(), repository_root or (root if directory.is_relative_to(root) else directory)
    for name in directory.relative_to(current).parts:
        rules = rules.enter_directory(
            to_directory_prefix(current), is_repository=current == repository_root, has_rules=True
        )
        current /= name
        if rules.is_ignored(name, is_directory=True):
            if not root.is_relative_to(current):
                return None
            # The whole workspace is in an ignored directory of another repository.
            rules = IgnoreRules(is_in_repository=rules.is_in_repository)
    return rules


def to_directory_prefix(directory: Path) -> str:
    """Return `directory` as a POSIX path with one trailing slash."""
    return directory.as_posix().removesuffix("/") + "/"


def _list_exclude_files(repository: Path) -> list[str]:
    """Return the user's and the repository's exclude files. A linked worktree shares that of its main checkout."""
    common_directory = read_common_directory(find_git_directory(repository) or repository / ".git")
    return [_find_global_excludes(repository), str(common_directory / "info/exclude")]


def _find_global_excludes(repository: Path) -> str:
    variables = {name: os.environ[name] for name in _GIT_CONFIG_VARIABLES if name in os.environ}
    default_path = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    git = find_executable("git", repository)
    return (git and _query_excludes_file(git, **variables)) or str(default_path)


@lru_cache(maxsize=8)
def _query_excludes_file(git: str, **variables: str) -> str:
    arguments = ("config", "--global", "--includes", "--path", "core.excludesFile")
    with suppress(OSError, subprocess.SubprocessError):
        return run_git(git, Path(os.sep), *arguments, environment=variables, timeout_s=5).strip()
    return ""


@lru_cache(maxsize=512)
def _compute_checksum(files: tuple[tuple[str, bytes], ...]) -> int:
    return zlib.crc32(repr(files).encode())


@lru_cache(maxsize=512)
def _parse_rules(content: bytes) -> list[_IgnoreRule]:
    rules = []
    for line in os.fsdecode(content).removeprefix("\ufeff").split("\n"):
        line = line.removesuffix("\r")
        line = line.rstrip(" ") + (" " if line.endswith(" ") and line.rstrip(" ").endswith("\\") else "")
        if (pattern := line.removeprefix("!").removesuffix("/")) and not line.startswith("#"):
            rules.append(_IgnoreRule(GlobPattern(pattern), not line.startswith("!"), line.endswith("/")))
    return rules


@lru_cache(maxsize=512)
def _get_anchored_globs(content: bytes, depth: int) -> list[GlobPattern]:
    return [
        rule.glob
        for rule in _parse_rules(content)
        if not rule.glob.matches_any_depth and rule.glob.depth in (None, depth)
    ]


def _get_applicable_globs(content: bytes, directory: str) -> frozenset[GlobPattern]:
    return frozenset(
        glob for glob in _get_anchored_globs(content, directory.count("/")) if glob.can_match_in(directory)
    )


@lru_cache(maxsize=512)
def _compile_matcher(
    content: bytes, applicable_globs: frozenset[GlobPattern], for_directories: bool
) -> re.Pattern[str]:
    """Compile the rules of one ignore file into a regex, highest precedence first. A negated rule captures a group.

    Files are compiled separately, so that the root's rules are not compiled again for each file below it.
    """
    alternatives = [
        rule.glob.name_regex + ("" if rule.is_exclusion else "()")
        for rule in _parse_rules(content)
        if (rule.glob.matches_any_depth or rule.glob in applicable_globs)
        and (for_directories or not rule.directories_only)
    ]
    return re.compile("|".join(reversed(alternatives)) or "(?!)")
