"""One conversation's sandbox: a loopback, a /tmp and a cache layer that all its commands share."""

import itertools
import os
import platform
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from workbench.workspace.sandbox.linux.client import Launcher
from workbench.workspace.sandbox.linux.command import SandboxedCommand
from workbench.workspace.sandbox.linux.config import SandboxConfig
from workbench.workspace.sandbox.linux.git_protection import GitStateAudit
from workbench.workspace.sandbox.linux.git_repository import find_visible_repository
from workbench.workspace.sandbox.linux.guards import GuardPlanner
from workbench.workspace.sandbox.linux.home import create_package_caches
from workbench.workspace.sandbox.linux.launcher.privileges import can_restrict_socket_files
from workbench.workspace.sandbox.linux.launcher.protocol import CreateNamespaces, Isolation, Mount
from workbench.workspace.sandbox.linux.launcher.removal import remove_tree
from workbench.workspace.sandbox.linux.mount_plan import MountPlanner, add_layer_mounts, plan_shared_mounts
from workbench.workspace.sandbox.linux.path_index import GuardedPaths, PathIndex
from workbench.workspace.sandbox.linux.ports import PortForwarder
from workbench.workspace.sandbox.linux.process import CommandSpec, LaunchedProcess
from workbench.workspace.sandbox.linux.seccomp import compile_filter
from workbench.workspace.sandbox.linux.tracked_masks import TrackedMasks
from workbench.workspace.sandbox.linux.trial.cache_layer import CacheLayer
from workbench.workspace.sandbox.linux.trial.overlay import TrialOverlay
from workbench.workspace.sandbox.linux.trial.pending_build import PendingBuild
from workbench.workspace.sandbox.linux.trial.pending_writes import PendingWrites
from workbench.workspace.sandbox.linux.variables import build_environment
from workbench.workspace.sandbox.proxy.server import NetworkPolicy, ProxyServer
from workbench.workspace.sandbox.spec import SandboxError
lazy from workbench.workspace.sandbox.linux.program import SCRATCH_HOME, list_program_paths, plan_home_mounts


class LinuxSandbox:
    """Thread-safe, except `replace_config`. By default, a command waits for the scan for secret files.

    The constructor and the `start_` methods raise `SandboxError` if the guarantees cannot be given.
    """

    def __init__(self, launcher: Launcher, config: SandboxConfig) -> None:
        _validate_directories(config)
        self._launcher, self._config = launcher, config
        # Located once: a command that could redirect `.git` would get write access to another repository.
        self._repository = None if config.alias else find_visible_repository(config.root, config.home)
        self._directory_numbers = itertools.count()
        self._commands: set[SandboxedCommand] = set()
        self._overlays: set[PendingWrites] = set()
        self._use_landlock = can_restrict_socket_files()
        self._seccomp_filter = compile_filter(platform.machine(), unix_sockets=self._use_landlock)
        try:
            with ExitStack() as cleanup:
                self._create_directories(cleanup)
                self._start_index()
                cleanup.callback(lambda: self._index.close())
                self._create_namespaces(cleanup)
                self._cleanup = cleanup.pop_all()
        except OSError as error:
            raise SandboxError(f"The sandbox could not be created: {error}") from None

    def replace_config(self, config: SandboxConfig) -> None:
        """Scan again under `config`, which has the same root. Running commands, /tmp and the loopback are kept."""
        _validate_directories(config)
        previous_index, self._config = self._index, config
        self._cache_layers = [CacheLayer(root, self._name_directory()) for root in config.writable_directories]
        self._start_index()
        previous_index.close()

    def wait_for_scan(self, timeout_s: float | None) -> bool:
        """Return whether the scan for secret files completed within `timeout_s`."""
        if not self._namespaces:
            raise SandboxError("The sandbox is closed.")
        return self._index.wait_for_scan(timeout_s)

    def list_hidden_paths(self) -> frozenset[str]:
        return self._index.refresh_paths().hidden

    def start_trial(
        self, spec: CommandSpec, network: NetworkPolicy | None, waits_for_scan: bool = True
    ) -> tuple[SandboxedCommand, TrialOverlay]:
        """Start a command whose writes go to an overlay. It has a private loopback, and no proxy without `network`.

        Without `waits_for_scan`, only the secret files that have been found so far are hidden.
        """
        is_scanned = self.wait_for_scan(None if waits_for_scan else 0)
        with self._index.lock:
            paths = self._index.refresh_paths()
            overlay = TrialOverlay(
                self._config,
                self._cache_layers,
                self._name_directory(),
                lambda: self._index.flush_events(),
                self._release_overlay,
            )
            self._overlays.add(overlay)
            try:
                command = self._start_command(spec, network, overlay.mounts, paths, lambda _: False, None)
                command.accepts_guards = is_scanned  # a tracked file that is masked midway would look modified to git
                return command, overlay
            except BaseException:
                overlay.close()
                raise

    def start_live(
        self, spec: CommandSpec, network: NetworkPolicy | None, was_written: Callable[[Path], bool] = lambda _: True
    ) -> SandboxedCommand:
        """Start a command that writes to the real workspace. `was_written` says whether it has written a path."""
        self.wait_for_scan(None)
        with self._index.lock:
            paths = self._index.refresh_paths()
            audit = GitStateAudit(self._guard_planner.list_common_directories(paths))
            return self._start_command(spec, network, self._mount_planner.plan_live_mounts(), paths, was_written, audit)

    def list_private_caches(self) -> list[Path]:
        """Return the caches and build output that only trials see."""
        self._index.refresh_paths()
        return sorted(path for layer in self._cache_layers for path in layer.list_entries())

    def open_build(self, path: Path) -> PendingBuild:
        """Return the changes that would make the real `path`, one of `list_private_caches()`, what trials see."""
        with self._index.lock:
            self._index.refresh_paths()
            for layer in self._cache_layers:
                if path in layer.list_entries():
                    directory = self._name_directory()
                    build = PendingBuild(
                        layer, path, directory, lambda: self._index.flush_events(), self._release_overlay
                    )
                    self._overlays.add(build)
                    return build
        raise SandboxError(f"{path} has no private build, or it has changed since. Run the build again.")

    def list_listening_ports(self) -> list[int]:
        with self._index.lock:  # a command that is starting has a proxy port, but is not in `_commands` yet
            proxy_ports = {command.proxy.port for command in self._commands.copy() if command.proxy and command.is_live}
            return sorted(self.ports.list_listening_ports() - proxy_ports)

    def close(self) -> None:
        """Stop every command and delete everything private."""
        commands = self._commands.copy()
        for command in commands:
            command.request_stop()
        for command in commands:
            command.wait_for_exit()
        self._cleanup.close()

    def _create_directories(self, cleanup: ExitStack) -> None:
        self._state_directory = Path(tempfile.mkdtemp(dir=self._launcher.state_directory))
        cleanup.callback(remove_tree, self._state_directory)
        self.temporary_directory = self._state_directory / "tmp"  # what commands see at /tmp
        self.temporary_directory.mkdir()
        self._cache_layers = [CacheLayer(root, self._name_directory()) for root in self._config.writable_directories]
        # Trials get their own package caches, so that an unapproved command cannot plant code for a live one.
        home, is_hermetic = self._config.home, self._config.hermetic_view is not None
        live_overlays, self._live_package_caches = create_package_caches(home, self._name_directory(), is_hermetic)
        trial_overlays, self._trial_package_caches = create_package_caches(home, self._name_directory(), is_hermetic)
        self._package_overlays = live_overlays + trial_overlays

    def _start_index(self) -> None:
        repository, state_parent = self._repository, self._launcher.state_directory.parent
        self._mount_planner = MountPlanner(self._config, repository, self.temporary_directory, state_parent)
        self._tracked_masks = TrackedMasks(repository)
        self._guard_planner = GuardPlanner(self._config, repository, self._tracked_masks)
        self._index = PathIndex(self._config, repository, self._handle_change, self._guard_running_commands)

    def _create_namespaces(self, cleanup: ExitStack) -> None:
        self._namespaces = self._launcher.request_descriptors(CreateNamespaces(self._package_overlays))
        for descriptor in self._namespaces:
            cleanup.callback(os.close, descriptor)
        cleanup.callback(self._namespaces.clear)
        self.ports = PortForwarder(self._launcher, self._namespaces)
        cleanup.callback(self.ports.close)

    def _start_command(
        self,
        spec: CommandSpec,
        network: NetworkPolicy | None,
        workspace_mounts: Sequence[Mount],
        paths: GuardedPaths,
        was_written: Callable[[Path], bool],
        audit: GitStateAudit | None,
    ) -> SandboxedCommand:
        """Only a live command has an `audit`. The index's lock is held, so no update is missed meanwhile."""
        is_live = audit is not None
        trial_mount_points = [] if is_live else [mount.target for mount in workspace_mounts]
        git_settings = self._tracked_masks.prepare_git(paths.hidden)
        with ExitStack() as cleanup:
            layer_directory = self._name_directory()
            if alias := self._config.alias:
                cleanup.callback(remove_tree, layer_directory)
                workspace_mounts = [*workspace_mounts, *plan_shared_mounts(alias, layer_directory)]
            package_caches = self._live_package_caches if is_live else self._trial_package_caches
            program_paths = list_program_paths(spec, spec.program) if spec.program else ()
            mounts = self._mount_planner.plan_mounts(
                workspace_mounts, package_caches, spec.environment, is_live, program_paths
            )
            home = self._config.home
            if program := spec.program:
                toolchain_mounts = [mount for mount in mounts if mount not in workspace_mounts]
                mounts += plan_home_mounts(program, self._state_directory / "home", home, toolchain_mounts)
                home = SCRATCH_HOME
                for host, port in program.loopback_servers:
                    self.ports.expose_server(host, port)
            if view := self._config.hermetic_view:
                mounts = add_layer_mounts(mounts, view.layers, layer_directory)
            guards = self._guard_planner.plan_initial_guards(paths, is_live)
            isolation = Isolation(
                guards, self._seccomp_filter, self._use_landlock, not is_live, network is not None, trial_mount_points
            )
            spec = replace(
                spec,
                working_directory=Path(self._config.to_mounted_path(spec.working_directory)),
                environment=build_environment(spec.environment, home, git_settings),
            )
            process = LaunchedProcess(self._launcher, spec, mounts, isolation, self._namespaces)
            proxy = ProxyServer(process.proxy_listener, network) if network and process.proxy_listener else None
            command = SandboxedCommand(process, proxy, paths, was_written, is_live)
            self._commands.add(command)
            cleanup.callback(self._commands.discard, command)
            if audit:
                cleanup.callback(lambda: command.disabled_git_paths.extend(audit.disable_new_commands(was_written)))
            if proxy:
                cleanup.callback(proxy.close)
            process.start_monitoring(cleanup.pop_all())
            return command

    def _guard_running_commands(self, paths: GuardedPaths, is_foreign: bool) -> None:
        for command in self._commands.copy():
            if command.accepts_guards and (adopted_paths := command.adopt_paths(paths, is_foreign)) != GuardedPaths():
                command.process.add_guards(self._guard_planner.plan_guards(adopted_paths, command.is_live))

    def _handle_change(self, path: str, is_relinked: bool) -> None:
        for layer in self._cache_layers:
            layer.evict_entries(path)
        for overlay in self._overlays:
            overlay.record_real_change(path, is_relinked)

    def _release_overlay(self, overlay: PendingWrites) -> None:
        with self._index.lock:
            self._index.refresh_paths()
            self._overlays.discard(overlay)

    def _name_directory(self) -> Path:
        return self._state_directory / str(next(self._directory_numbers))


def _validate_directories(config: SandboxConfig) -> None:
    for directory in config.writable_directories:
        if config.home.is_relative_to(directory):
            raise SandboxError(f"{directory} contains the home directory, so it cannot be part of the workspace.")
