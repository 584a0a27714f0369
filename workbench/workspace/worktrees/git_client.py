"""Runs the git commands that read or write a checkout's files."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from workbench.core.errors import ConfigError, WorkbenchError
from workbench.system.git import run_git
from workbench.system.process_environment import build_command_environment, find_executable

_TIMEOUT_S = 600
_USER_SCOPES = ("system", "global")
_FILTER_KEY_PATTERN = r"^filter\..*\.(clean|smudge|process|required)$"
_DEFAULT_SETTINGS = {"checkout.workers": "0", "submodule.recurse": "false", "core.safecrlf": "false"}
# Any other GIT_ variable could select another repository or index.
_KEPT_GIT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class WorktreeError(WorkbenchError):
    """A worktree cannot be created, merged or removed."""


class GitClient:
    """Git in the checkout `root`. It runs no hook, and no filter that only the repository's own config defines."""

    def __init__(self, root: Path) -> None:
        self.root = root
        if not (executable := find_executable("git", root)):
            raise ConfigError("Worktrees need git, which is not installed.")
        self._executable = executable
        self._environment = {
            name: value
            for name, value in build_command_environment(()).items()
            if not name.startswith("GIT_") or name in _KEPT_GIT_VARIABLES
        }

    def run_command(
        self, *arguments: str, paths: Iterable[str] = (), variables: Mapping[str, str] = {}, check: bool = True
    ) -> str:
        """Return git's output. `paths` go to its standard input, NUL-terminated. Raise `WorktreeError` if it fails."""
        stdin_data = b"".join(os.fsencode(path) + b"\0" for path in paths)
        return self._run_git(arguments, {**self._config_variables, **variables}, stdin_data, check).removesuffix("\n")

    def list_fields(self, *arguments: str, paths: Iterable[str] = (), variables: Mapping[str, str] = {}) -> list[str]:
        """Return the NUL-terminated fields that git prints."""
        return self.run_command(*arguments, paths=paths, variables=variables).split("\0")[:-1]

    def resolve_commit(self, revision: str) -> str:
        """Return the id of the commit `revision`, or "" if there is none."""
        return self.run_command("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}", check=False)

    def list_submodules(self, variables: Mapping[str, str] = {}) -> dict[str, str]:
        """Return the commit of each submodule in the index, by path."""
        entries = (entry.split("\t", 1) for entry in self.list_fields("ls-files", "--stage", "-z", variables=variables))
        return {path: metadata.split()[1] for metadata, path in entries if metadata.startswith("160000")}

    @cached_property
    def _config_variables(self) -> dict[str, str]:
        """The variables that override each of the repository's filter settings with the user's own, or disable it."""
        arguments = ("config", "--show-scope", "-z", "--get-regexp", _FILTER_KEY_PATTERN)
        fields = self._run_git(arguments, {}, b"", check=False).split("\0")
        settings = dict(_DEFAULT_SETTINGS)
        for scope, entry in zip(fields[::2], fields[1::2], strict=False):
            key, _, value = entry.partition("\n")
            settings[key] = value if scope in _USER_SCOPES else settings.get(key, "")
        variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables

    def _run_git(self, arguments: tuple[str, ...], variables: dict[str, str], stdin_data: bytes, check: bool) -> str:
        try:
            return run_git(
                self._executable,
                self.root,
                *arguments,
                environment=self._environment | variables,
                timeout_s=_TIMEOUT_S,
                stdin_data=stdin_data,
                check=check,
            )
        except subprocess.CalledProcessError as error:
            cause = " ".join(error.stderr.decode(errors="replace").split())
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = str(error)
        raise WorktreeError(f"`git {arguments[0]}` failed in {self.root}: {cause}")
