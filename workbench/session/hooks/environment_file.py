"""Evaluates the shell code that `SessionStart` hooks write to `CLAUDE_ENV_FILE`."""

import shlex
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.system.process_environment import is_reserved_variable
from workbench.system.user_script import UserScript

_TIMEOUT_S = 30
_MAX_OUTPUT_BYTES = 2_000_000
_SHELL_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL")
# Each variable is NAME=VALUE and a NUL character. The last item shows that the output is complete.
_PRINT_VARIABLES = r"""for _name in $(compgen -e); do printf '%s=%s\0' "$_name" "${!_name}"; done; printf end"""


def evaluate_environment_file(file: Path, script: UserScript, cancel: CancelToken) -> dict[str, str]:
    """Return the variables that `file` exports or changes in the directory and environment of `script`."""
    command = f". {shlex.quote(str(file))} >&2; set +aeu; unset IFS; {_PRINT_VARIABLES}"
    result = script._replace(command=command).run(b"", _TIMEOUT_S, cancel, max_output_bytes=_MAX_OUTPUT_BYTES)
    *assignments, last_item = result.stdout.split("\0")
    if last_item != "end":
        raise ToolError(f"Its CLAUDE_ENV_FILE exited or timed out. {result.stderr}")
    variables = {name: value for name, _, value in (assignment.partition("=") for assignment in assignments)}
    return {
        name: value
        for name, value in variables.items()
        if value != script.environment.get(name) and not (name in _SHELL_VARIABLES or is_reserved_variable(name))
    }
