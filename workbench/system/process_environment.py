"""Builds a command's environment: the user's variables without API keys, configured for non-interactive use."""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from workbench.core.redaction import get_credentials, register_credential

API_KEY_VARIABLE_PATTERN = re.compile(r"OMD_.+_API_KEY|MODEL_API_TOKEN")
# The permission policy analyzes commands for a bash with default options.
_BASH_STARTUP_VARIABLE_PATTERN = re.compile(r"(BASH_ENV|BASHOPTS|SHELLOPTS|GLOBIGNORE|CDPATH)$")
_MIN_EMBEDDED_KEY_CHARS = 20  # a dummy key such as "lm-studio" may well be a part of PATH
_NONINTERACTIVE_ENVIRONMENT = {
    **dict.fromkeys(["PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "AWS_PAGER", "SYSTEMD_PAGER"], "cat"),
    **dict.fromkeys(["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"], "false"),
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    "TERM": "dumb",
}


def build_command_environment(
    key_variables: Collection[str], extra_variables: Mapping[str, str] = {}
) -> dict[str, str]:
    """Return the environment for a command, without `key_variables` or any value that contains a key.

    The removed keys are registered for redaction, since a command can still read them from a file.
    """
    variables = {**os.environ, **extra_variables}
    for name in [name for name in variables if name in key_variables or API_KEY_VARIABLE_PATTERN.fullmatch(name)]:
        register_credential(variables.pop(name))
    safe_variables = {
        name: value
        for name, value in variables.items()
        if not (_contains_secret(value) or _BASH_STARTUP_VARIABLE_PATTERN.match(name))
    }
    return safe_variables | _NONINTERACTIVE_ENVIRONMENT


def is_reserved_variable(name: str) -> bool:
    """Return whether a command never gets the variable `name` as the user set it."""
    return name in _NONINTERACTIVE_ENVIRONMENT or bool(_BASH_STARTUP_VARIABLE_PATTERN.match(name))


def _contains_secret(value: str) -> bool:
    return any(key in value if len(key) >= _MIN_EMBEDDED_KEY_CHARS else key == value for key in get_credentials())


def find_executable(name: str, workspace_root: Path) -> str | None:
    """Find `name` on PATH, skipping directories in `workspace_root`, where a command may have created it."""
    search_directories = [
        directory for directory in os.get_exec_path() if not (workspace_root / directory).is_relative_to(workspace_root)
    ]
    return shutil.which(name, path=os.pathsep.join([*search_directories, os.defpath]))
