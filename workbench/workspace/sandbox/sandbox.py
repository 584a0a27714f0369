"""One workspace's sandbox, independent of the operating system. It starts nothing until a command needs it."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.core.commands import PendingChanges
from workbench.system.process import ChildProcess
from workbench.system.threads import run_in_daemon_thread
from workbench.workspace.sandbox.scope import SandboxScope
from workbench.workspace.sandbox.spec import (
    CommandRequest,
    PathFilters,
    SandboxError,
    SandboxStatus,
    StartedCommand,
)
from workbench.workspace.workspace import Workspace
lazy from workbench.workspace.sandbox.linux import backend as linux
lazy from workbench.workspace.sandbox.linux.index.workspace_index import WorkspaceIndex
lazy from workbench.workspace.sandbox.linux.shared_launcher import get_launcher
lazy from workbench.workspace.sandbox.macos import backend as macos

_TEMPORARY_ROOT = Path("/tmp")


def probe_sandbox(root: Path) -> SandboxStatus:
    """Return whether commands in the workspace `root` can be sandboxed. The first call runs a self-test."""
    if _contains_home(root):
        return SandboxStatus(False, "The workspace contains your home directory. Open a project's directory instead.")
    if sys.platform == "linux":
        return linux.probe_backend()
    if sys.platform == "darwin":
        return macos.probe_backend()
    return SandboxStatus(False, "The sandbox needs Linux or macOS. On Windows, use WSL 2.")


def _contains_home(root: Path) -> bool:
    return Path.home().resolve().is_relative_to(root) or root == root.parent


class Sandbox(SandboxScope):
    """Starts the commands of `workspace`. Thread-safe."""

    def __init__(self, workspace: Workspace, path_filters: PathFilters) -> None:
        super().__init__(workspace, path_filters)
        self._lock = threading.RLock()
        self._status_lock = threading.Lock()  # separate, so that `close` does not wait for the self-test
        self._status: SandboxStatus | None = None
        self._linux: linux.LinuxBackend | None = None
        self._macos: macos.SeatbeltBackend | None = None
        self._is_closed = False
        self._index: WorkspaceIndex | None = None
        self._index_lock = threading.Lock()  # `_lock` is held while the launcher starts

    def get_status(self) -> SandboxStatus:
        with self._status_lock:
            self._status = self._status or probe_sandbox(self.workspace.root)
            return self._status

    def warm_up(self) -> None:
        """Run the self-tests and start the processes that the first command would otherwise wait for."""
        if sys.platform == "linux":
            run_in_daemon_thread(get_launcher)  # it starts during the self-test, which has its own
        with suppress(SandboxError, OSError):  # the first command reports it
            if self.get_status().supports_trials:
                self.open_linux_backend()

    def create_copy_sandbox(
        self, copy: Workspace, shared_paths: Sequence[str], exposes_project_secrets: bool = False
    ) -> Sandbox:
        """Return a sandbox in which only `copy` is writable. On Linux, `copy` is mounted at the project's path.

        Everything that this sandbox hides stays hidden, unless `exposes_project_secrets` is true.
        """
        sandbox = Sandbox(copy, self.path_filters)
        sandbox.parent, sandbox.shared_paths, sandbox._status = self, shared_paths, self.get_status()
        sandbox.restrictions, sandbox.get_readable_directories = self.restrictions, self.get_readable_directories
        sandbox.exposes_project_secrets = exposes_project_secrets
        return sandbox

    def prepare_command(self, cancel: CancelToken, waits_for_scan: bool = True) -> None:
        """With `waits_for_scan`, wait until every secret file is known. Raise `SandboxError` if there is no sandbox."""
        if not (status := self.get_status()).available:
            raise SandboxError(status.detail)
        if status.supports_trials:
            self.open_linux_backend().prepare_command(cancel, waits_for_scan)

    def start_sandboxed(self, request: CommandRequest) -> StartedCommand:
        """Start `request` in the sandbox, after `prepare_command`. Raise `SandboxError` if that is not possible."""
        if self.get_status().supports_trials:
            return self.open_linux_backend().start_command(request)
        if request.is_trial:
            raise SandboxError("This system's sandbox cannot run a command as a trial.")
        with self._lock:
            self._macos = self._macos or macos.SeatbeltBackend(self)
        return StartedCommand(ChildProcess(self._macos.wrap_process(request.spec), request.on_output))

    def start_unsandboxed(self, request: CommandRequest) -> StartedCommand:
        """Start `request` with the user's own rights. Only a recorded command or a mounted copy needs the launcher."""
        mounts_copy = self.parent is not None and self.get_status().supports_trials
        if mounts_copy or (request.recording and request.recording.attach_descriptor is not None):
            return linux.start_outside_sandbox(request, self if mounts_copy else None)
        return StartedCommand(ChildProcess(request.spec, request.on_output))

    def find_private_temporary_path(self, path: Path) -> Path | None:
        """Return the real path of the file that sandboxed commands see at `path` in their private /tmp.

        Return None if `path` is not under /tmp, or if it refers to an entry that only the user's own /tmp has.
        """
        if not path.is_relative_to(_TEMPORARY_ROOT):
            return None
        relative_path = path.relative_to(_TEMPORARY_ROOT)
        is_on_host = any(os.path.lexists(_TEMPORARY_ROOT / name) for name in relative_path.parts[:1])
        if (is_on_host and not self._linux) or not self.get_status().supports_trials:
            return None
        directory = self.open_linux_backend().temporary_directory
        private_path = directory / relative_path
        if is_on_host and not os.path.isfile(private_path):
            return None
        if not Path(os.path.realpath(private_path)).is_relative_to(directory):
            raise SandboxError(f"{path} is a symlink that leads out of the sandbox's /tmp.")
        return private_path

    def to_visible_path(self, path: Path) -> Path:
        """Return the path at which sandboxed commands see the real `path`."""
        if self._linux and path.is_relative_to(directory := self._linux.temporary_directory):
            return _TEMPORARY_ROOT / path.relative_to(directory)
        return path

    def open_index(self) -> WorkspaceIndex | None:
        """Return the index of the workspace, starting its walk on the first call. Return None if it cannot have one."""
        with self._index_lock, suppress(OSError):
            if not (self._index or self._is_closed or _contains_home(self.workspace.root)) and sys.platform == "linux":
                self._index = WorkspaceIndex(self)
        return self._index

    def list_hidden_paths(self) -> list[Path]:
        """Return the workspace's secret and denied paths that the sandbox has found so far."""
        backend = self._linux or self._macos
        return backend.list_hidden_paths() if backend else []

    def forward_listening_ports(self) -> dict[int, int]:
        """Make the sandbox's servers reachable at the user's 127.0.0.1. Return the new ones, by port in the sandbox."""
        return self._linux.forward_listening_ports() if self._linux else {}

    def get_forwarded_ports(self) -> dict[int, int]:
        """Return the user's port for each forwarded port in the sandbox."""
        return self._linux.forwarded_ports if self._linux else {}

    def list_private_builds(self) -> list[Path]:
        """Return the build output that only trials see."""
        return self._linux.list_private_builds() if self._linux else []

    def open_build(self, path: Path) -> PendingChanges:
        """Return the changes that would apply `path`, one of `list_private_builds()`, or raise `SandboxError`."""
        return self.open_linux_backend().open_build(path)

    def open_linux_backend(self) -> linux.LinuxBackend:
        """Return the Linux backend, creating it on the first call."""
        with self._lock:
            if self._is_closed:
                raise SandboxError("omd-tui is closing.")
            if not self._linux:
                self._linux = linux.LinuxBackend(self, self.parent.open_linux_backend() if self.parent else None)
            return self._linux

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._linux:
                self._linux.close()
            if self._macos:
                self._macos.close()
            self._linux = self._macos = None
        with self._index_lock:
            if self._index:
                self._index.close()
            self._index = None
