"""Starts a command outside the sandbox, through the launcher, so that its pre-exec hook runs."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from workbench.workspace.sandbox.linux.client import Launcher
from workbench.workspace.sandbox.linux.config import WorkspaceAlias
from workbench.workspace.sandbox.linux.launcher.protocol import BindMount, Mount
from workbench.workspace.sandbox.linux.launcher.removal import remove_tree
from workbench.workspace.sandbox.linux.mount_plan import plan_shared_mounts
from workbench.workspace.sandbox.linux.process import CommandSpec, LaunchedProcess


def start_unsandboxed(launcher: Launcher, spec: CommandSpec, alias: WorkspaceAlias | None = None) -> LaunchedProcess:
    """With `alias`, `spec.working_directory` is a copy, and the command finds it at the alias's mount point."""
    with ExitStack() as cleanup:
        mounts: list[Mount] = []
        if alias:
            layer_directory = Path(tempfile.mkdtemp(dir=launcher.state_directory))
            cleanup.callback(remove_tree, layer_directory)
            mounts.append(BindMount(str(alias.mount_point), str(spec.working_directory), is_writable=True))
            mounts += plan_shared_mounts(alias, layer_directory)
            spec = replace(spec, working_directory=alias.mount_point)
        process = LaunchedProcess(launcher, spec, mounts)
        process.start_monitoring(cleanup.pop_all())
        return process
