"""Lists the uncommitted changes of a checkout without running any program that its settings name."""

import os
import subprocess
from pathlib import Path

from workbench.system.git import run_git
from workbench.system.process_environment import find_executable

_TIMEOUT_S = 20
_STATUS_ARGUMENTS = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "--", ".")
_INHERITED_VARIABLES = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "USERPROFILE", "SYSTEMROOT")


def read_git_status(directory: Path, checkout_root: Path) -> dict[Path, str] | None:
    """Return git's two-letter status for each changed path under `directory`, or None if git fails."""
    if not (git := find_executable("git", checkout_root)):
        return None
    environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    try:
        environment |= _build_filter_overrides(git, directory, environment)
        output = run_git(git, directory, *_STATUS_ARGUMENTS, environment=environment, timeout_s=_TIMEOUT_S)
    except OSError, subprocess.SubprocessError:
        return None
    return {checkout_root / entry[3:]: entry[:2] for entry in output.split("\0") if entry}


def _build_filter_overrides(git: str, directory: Path, environment: dict[str, str]) -> dict[str, str]:
    """Return the variables that turn off the content filters in the repository's own settings."""
    arguments = ("config", "-z", "--show-scope", "--name-only", "--get-regexp", r"^filter\.")
    fields = run_git(git, directory, *arguments, environment=environment, timeout_s=_TIMEOUT_S, check=False).split("\0")
    keys = [key for scope, key in zip(fields[::2], fields[1::2], strict=False) if scope not in ("global", "system")]
    variables = {"GIT_CONFIG_COUNT": str(len(keys))}
    for index, key in enumerate(keys):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": ""}
    return variables
