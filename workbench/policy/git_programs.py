"""Finds the paths at which a write can make git run a program: hooks, config files and the scripts they name."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from workbench.core.errors import ToolError
from workbench.policy.commands.scripts import find_scripts
from workbench.system.file_io import read_file_or_empty
from workbench.system.git import find_git_directory, read_common_directory, run_git
from workbench.system.process_environment import find_executable

_TIMEOUT_S = 10
_MAX_INCLUDE_DEPTH = 10  # git's own limit
_INCLUDE_KEY = re.compile(r"include(if\..*)?\.path", re.DOTALL)
_SUBMODULE_PATH_KEY = re.compile(r"submodule\..*\.path", re.DOTALL)
_COMMAND_KEY = re.compile(
    r"core\.(fsmonitor|pager|editor|sshcommand|gitproxy|askpass|alternaterefscommand)|pager\..*|sequence\.editor"
    r"|diff\.(external|.*\.(command|textconv))|filter\..*\.(clean|smudge|process)|merge\..*\.driver|hook\..*\.command"
    r"|(difftool|mergetool|browser|man|guitool)\..*\.(cmd|path)|gpg\.(.*\.)?(program|defaultkeycommand)"
    r"|credential\.(.*\.)?helper|remote\..*\.(uploadpack|receivepack)|trailer\..*\.(cmd|command)"
    r"|interactive\.difffilter|uploadpack\.packobjectshook|sendemail\.(.*\.)?(\w+cmd|smtpserver)|tar\..*\.command",
    re.DOTALL,
)
_SHELL_ESCAPE_KEY = re.compile(r"alias\..*|submodule\..*\.update", re.DOTALL)  # a command if the value starts with `!`
_HOOK_NAMES = (
    *("applypatch-msg", "commit-msg", "fsmonitor-watchman", "prepare-commit-msg", "proc-receive", "push-to-checkout"),
    *("reference-transaction", "sendemail-validate", "update", "p4-changelist", "p4-pre-submit"),
    *("p4-prepare-changelist", "p4-post-changelist"),
    *(f"pre-{name}" for name in ("applypatch", "auto-gc", "commit", "merge-commit", "push", "rebase", "receive")),
    *(f"post-{name}" for name in ("applypatch", "checkout", "commit", "index-change", "merge", "receive", "rewrite")),
    "post-update",
)
ConfigEntry = tuple[str, str]


class GitPrograms:
    """Finds the files that git may execute or load. Results are memoized, so use one instance per decision or command.

    Every value of a key counts, in every config file, whether or not it is overridden or its `includeIf` condition
    holds: a checkout can make it apply.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._git = find_executable("git", root)
        self._paths_by_directory: dict[Path, set[Path]] = {}

    def find_paths(self, directories: Iterable[Path] = ()) -> set[Path]:
        """Return the paths for the repositories at or above the workspace and `directories`, and for their submodules.

        Each path is included both unresolved and with its symlinks resolved. Raises ToolError if git fails to run.
        """
        candidates = {parent for start in (self._root, *directories) for parent in (start, *start.parents)}
        return set().union(*map(self._get_paths, candidates))

    def _get_paths(self, directory: Path) -> set[Path]:
        if directory not in self._paths_by_directory:
            paths = self._paths_by_directory[directory] = set()  # first, since submodule paths can form a cycle
            for path in self._scan_repository(directory):
                with suppress(ValueError):  # a NUL character
                    real_path = Path(os.path.realpath(path))
                    # A worktree can be inside its bare repository, whose hooks and config are listed separately.
                    if not (directory.is_relative_to(real_path) or self._root.is_relative_to(real_path)):
                        paths.update((path, real_path))
        return self._paths_by_directory[directory]

    def _scan_repository(self, worktree_root: Path) -> Iterator[Path]:
        git_directory = find_git_directory(worktree_root)
        if not git_directory and worktree_root != self._root:
            return
        files, environment_entries = _get_user_config(self._git, _get_git_environment())
        config_files = list(files)
        if git_directory:
            common_directory = read_common_directory(git_directory)
            config_files += [common_directory / "config", common_directory / "config.worktree"]
            config_files += common_directory.glob("worktrees/*/config.worktree")
            yield from self._list_hooks(common_directory / "hooks")
            yield from (git_directory, common_directory)
            for key, value in self._read_config(worktree_root / ".gitmodules"):
                if _SUBMODULE_PATH_KEY.fullmatch(key) and ".." not in Path(value).parts:
                    yield from self._get_paths(worktree_root / value).copy()
        yield from self._scan_config(environment_entries, worktree_root, worktree_root, 0)
        for file in config_files:
            yield file
            yield from self._scan_config(self._read_config(file), file.parent, worktree_root, 0)

    def _scan_config(
        self, entries: Iterable[ConfigEntry], directory: Path, worktree_root: Path, depth: int
    ) -> Iterator[Path]:
        """Yield the paths that `entries` refer to. Includes are relative to `directory`, and programs to
        `worktree_root`.
        """
        for key, value in entries:
            if not value:
                continue
            if _INCLUDE_KEY.fullmatch(key) and depth < _MAX_INCLUDE_DEPTH:
                yield (file := directory / os.path.expanduser(value))
                yield from self._scan_config(self._read_config(file), file.parent, worktree_root, depth + 1)
            elif key == "core.hookspath":
                yield from self._list_hooks(worktree_root / os.path.expanduser(value))
            elif key == "init.templatedir":
                yield (template := worktree_root / os.path.expanduser(value)) / "config"
                yield from self._list_hooks(template / "hooks")
            elif _COMMAND_KEY.fullmatch(key) or (_SHELL_ESCAPE_KEY.fullmatch(key) and value[0] == "!"):
                yield from find_scripts(value.removeprefix("!"), worktree_root)

    def _list_hooks(self, directory: Path) -> Iterator[Path]:
        if self._root.is_relative_to(os.path.realpath(directory)):  # or the whole workspace would be protected
            yield from (directory / name for name in _HOOK_NAMES)
            return
        yield directory
        # Dispatcher hooks run the scripts in directories such as `pre-commit.d`.
        with suppress(OSError):
            yield from filter(os.path.islink, [*directory.iterdir(), *directory.glob("*.d/*")])

    def _read_config(self, file: Path) -> tuple[ConfigEntry, ...]:
        content = read_file_or_empty(file)
        return _parse_config(self._git, content) if self._git and content else ()


def _get_git_environment() -> tuple[tuple[str, str], ...]:
    prefixes = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_", "USERPROFILE", "SYSTEMROOT", "DEVELOPER_DIR")
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(prefixes))


@lru_cache(maxsize=8)
def _get_user_config(
    git: str | None, environment: tuple[tuple[str, str], ...]
) -> tuple[tuple[Path, ...], tuple[ConfigEntry, ...]]:
    """Return the system and global config files, and the entries that `environment` sets."""
    variables = dict(environment)
    files = [
        variables.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
        variables.get("GIT_CONFIG_GLOBAL") or Path.home() / ".gitconfig",
        Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/config"),
    ]
    entries = []
    fields = _list_config(git, ["--show-origin"], variables) if git else []
    for origin, entry in zip(fields[::2], fields[1::2], strict=False):
        if origin.startswith("file:"):  # the system file's location depends on how git was built
            files.append(Path(os.sep, origin.removeprefix("file:")))
        else:
            entries.append(entry.partition("\n")[::2])
    return tuple(dict.fromkeys(Path(file).absolute() for file in files)), tuple(entries)


@lru_cache(maxsize=1024)
def _parse_config(git: str, content: bytes) -> tuple[ConfigEntry, ...]:
    """Parse the config file `content` with git. The cache key is the content, so git reruns only after a change."""
    variables = {name: value for name, value in _get_git_environment() if name in ("SYSTEMROOT", "DEVELOPER_DIR")}
    return tuple(entry.partition("\n")[::2] for entry in _list_config(git, ["--file", "-"], variables, content))


def _list_config(git: str, options: list[str], variables: dict[str, str], content: bytes = b"") -> list[str]:
    arguments = ("config", *options, "--no-includes", "--list", "-z")
    try:
        output = run_git(
            git, Path(os.sep), *arguments, environment=variables, timeout_s=_TIMEOUT_S, stdin_data=content, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolError(f"Cannot read git's config to find its hooks: {error}.") from None
    return output.split("\0")[:-1]
