"""Shell tools for a git worktree that omd-tui created."""

import os
from functools import cached_property

from msgspec.structs import replace

from workbench.core.actions import CallContext
from workbench.system.process import ProcessSpec
from workbench.system.repository import find_checkout
from workbench.tools.shell import ShellTools
from workbench.workspace.relocation import Relocation

_SEARCH_PATH_VARIABLES = ("PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")


class WorktreeShell(ShellTools):
    """Runs commands with the worktree's programs and code, even if the user activated the main checkout's `.venv`."""

    @cached_property
    def _relocation(self) -> Relocation | None:
        checkout = find_checkout(self._workspace.root)
        return checkout and Relocation(checkout.main_root, checkout.root)

    def _build_process_spec(self, command: str, background: bool, context: CallContext) -> ProcessSpec:
        spec = super()._build_process_spec(command, background, context)
        if not (relocation := self._relocation):
            return spec
        environment = dict(spec.environment)
        for name in environment.keys() & _SEARCH_PATH_VARIABLES:
            entries = environment[name].split(os.pathsep)
            environment[name] = os.pathsep.join(_relocate_entry(relocation, entry) for entry in entries)
        return replace(spec, environment=relocation.redirect_python_imports(environment))


def _relocate_entry(relocation: Relocation, path: str) -> str:
    relocated_path = relocation.relocate_text(path)
    return relocated_path if os.path.exists(relocated_path) else path
