"""A command in the sandbox, and what the sandbox did to it."""

from collections.abc import Callable
from pathlib import Path

from workbench.workspace.sandbox.linux.launcher.protocol import Exited
from workbench.workspace.sandbox.linux.path_index import GuardedPaths
from workbench.workspace.sandbox.linux.process import LaunchedProcess
from workbench.workspace.sandbox.proxy.destination import Destination
from workbench.workspace.sandbox.proxy.server import ProxyServer


class SandboxedCommand:
    def __init__(
        self,
        process: LaunchedProcess,
        proxy: ProxyServer | None,
        guarded_paths: GuardedPaths,
        was_written: Callable[[Path], bool],
        is_live: bool,
    ) -> None:
        self.process = process
        self.proxy = proxy
        self.is_live = is_live
        self.accepts_guards = True  # whether paths that are found later are hidden from it too
        self.hidden_paths = set(guarded_paths.hidden)  # in the workspace; grows while the command runs
        self.disabled_git_paths: list[Path] = []  # where a program invocation was removed after the exit
        self._guarded_paths = {*guarded_paths.hidden, *guarded_paths.protected}
        self._was_written = was_written

    def wait_for_exit(self, timeout_s: float | None = None) -> Exited | None:
        """Return None if the command is still running after `timeout_s`."""
        return self.process.wait_for_exit(timeout_s)

    def request_stop(self) -> None:
        self.process.request_stop()

    def list_refused_destinations(self) -> list[Destination]:
        return self.proxy.list_refused_destinations() if self.proxy else []

    def adopt_paths(self, paths: GuardedPaths, is_foreign: bool) -> GuardedPaths:
        """Return those of `paths` that this command must be kept from: all but the new ones that it wrote itself."""

        def needs_guard(path: str) -> bool:
            return is_foreign or path in self._guarded_paths or not self._was_written(Path(path))

        adopted = GuardedPaths(
            frozenset(filter(needs_guard, paths.hidden)), frozenset(filter(needs_guard, paths.protected))
        )
        self._guarded_paths |= adopted.hidden | adopted.protected
        self.hidden_paths = self.hidden_paths | adopted.hidden
        return adopted
