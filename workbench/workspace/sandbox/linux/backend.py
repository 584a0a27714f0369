"""Connects a `SandboxScope` to the Linux mechanisms."""

import threading
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
lazy from urllib.request import getproxies_environment

from workbench.core.cancellation import CancelToken
from workbench.core.commands import PendingChanges
from workbench.system.threads import run_in_daemon_thread
from workbench.workspace.generated_paths import is_cache_name
from workbench.workspace.recording.attach import attach_recorder
from workbench.workspace.recording.probe import find_recording_obstacle
from workbench.workspace.sandbox.linux.client import Launcher
from workbench.workspace.sandbox.linux.config import SandboxConfig, WorkspaceAlias
from workbench.workspace.sandbox.linux.git_repository import find_visible_repository
from workbench.workspace.sandbox.linux.process import CommandSpec, LaunchedProcess
from workbench.workspace.sandbox.linux.sandbox import LinuxSandbox
from workbench.workspace.sandbox.linux.self_test import find_sandbox_problem
from workbench.workspace.sandbox.linux.shared_launcher import get_launcher
from workbench.workspace.sandbox.linux.unsandboxed import start_unsandboxed
from workbench.workspace.sandbox.path_scanner import PathScanner
from workbench.workspace.sandbox.proxy.server import NetworkPolicy
from workbench.workspace.sandbox.scope import SandboxScope
from workbench.workspace.sandbox.spec import CommandRequest, Denials, SandboxStatus, StartedCommand
lazy from workbench.workspace.sandbox.linux.launcher.streams import attach_streams

_CANCEL_POLL_INTERVAL_S = 0.05


@cache
def probe_backend() -> SandboxStatus:
    """Run the self-test on a launcher of its own, so that no process remains if no command follows."""
    run_in_daemon_thread(find_recording_obstacle)  # the first command needs both results
    try:
        with closing(Launcher()) as launcher:
            problem = find_sandbox_problem(launcher)
    except OSError as error:
        problem = f"The sandbox needs a writable /var/tmp: {error}."
    return SandboxStatus(False, problem) if problem else SandboxStatus(True, "Linux namespaces", supports_trials=True)


def start_outside_sandbox(request: CommandRequest, copy_scope: SandboxScope | None) -> StartedCommand:
    """Start `request` through the launcher. With `copy_scope`, its workspace is mounted at the project's path."""
    alias = _create_alias(copy_scope) if copy_scope else None
    return StartedCommand(_LauncherJobProcess(start_unsandboxed(get_launcher(), _build_command_spec(request), alias)))


class LinuxBackend:
    """The `LinuxSandbox` of `scope`, kept up to date with its deny rules and directories. Thread-safe.

    `parent` is the project's backend, if the workspace is a copy of the project.
    """

    def __init__(self, scope: SandboxScope, parent: LinuxBackend | None) -> None:
        self.forwarded_ports: dict[int, int] = {}  # replaced, never mutated, so that the screen can read it
        self._scope, self._parent = scope, parent
        self._home = Path.home().resolve()
        self._lock = threading.RLock()
        self._launcher = get_launcher()
        self._settings = self._read_settings()
        self._sandbox = LinuxSandbox(self._launcher, self._build_config())

    @property
    def temporary_directory(self) -> Path:
        return self._sandbox.temporary_directory

    def prepare_command(self, cancel: CancelToken, waits_for_scan: bool) -> None:
        """Apply changed settings. With `waits_for_scan`, then wait for the scan for secret files or for `cancel`."""
        if self._parent:
            self._parent.prepare_command(cancel, waits_for_scan)
        with self._lock:
            previous_settings, self._settings = self._settings, self._read_settings()
            if (launcher := get_launcher()) is not self._launcher:
                self._sandbox.close()
                self._sandbox = LinuxSandbox(launcher, self._build_config())
                self._launcher, self.forwarded_ports = launcher, {}
            elif self._settings != previous_settings:
                self._sandbox.replace_config(self._build_config())
        while waits_for_scan and not self._sandbox.wait_for_scan(_CANCEL_POLL_INTERVAL_S):
            cancel.raise_if_cancelled()

    def start_command(self, request: CommandRequest) -> StartedCommand:
        spec, network, overlay = _build_command_spec(request), None, None
        if is_host_allowed := request.is_host_allowed:
            network = NetworkPolicy(lambda target: is_host_allowed(target.host, target.port), getproxies_environment())
        with self._lock:
            if request.is_trial:
                command, overlay = self._sandbox.start_trial(spec, network, request.waits_for_scan)
            elif request.recording:
                command = self._sandbox.start_live(spec, network, request.recording.was_written)
            else:
                command = self._sandbox.start_live(spec, network)
        return StartedCommand(
            _LauncherJobProcess(command.process),
            overlay,
            lambda: list(map(str, command.list_refused_destinations())),
            lambda: command.hidden_paths,
            lambda: result.opened_masks if (result := command.wait_for_exit(0)) else (),
            lambda: result.discarded_paths if (result := command.wait_for_exit(0)) else (),
            lambda: command.disabled_git_paths,
        )

    def forward_listening_ports(self) -> dict[int, int]:
        """Forward exactly the ports that have a listener, and return those that were added."""
        with self._lock:
            forwarder, previous_ports = self._sandbox.ports, self.forwarded_ports
            self.forwarded_ports = {port: forwarder.forward_port(port) for port in self._sandbox.list_listening_ports()}
            for port in previous_ports.keys() - self.forwarded_ports.keys():
                forwarder.stop_forwarding(port)
            return {port: host_port for port, host_port in self.forwarded_ports.items() if port not in previous_ports}

    def list_hidden_paths(self) -> list[Path]:
        with self._lock:
            return list(map(Path, self._sandbox.list_hidden_paths()))

    def list_private_builds(self) -> list[Path]:
        with self._lock:
            return [path for path in self._sandbox.list_private_caches() if not is_cache_name(path.name)]

    def open_build(self, path: Path) -> PendingChanges:
        with self._lock:
            return self._sandbox.open_build(path)

    def close(self) -> None:
        with self._lock:
            self._sandbox.close()

    def _read_settings(self) -> tuple[Denials | None, tuple[Path, ...]]:
        return self._scope.get_denials(), tuple(self._scope.workspace.extra_directories)

    def _build_config(self) -> SandboxConfig:
        scope, filters = self._scope, self._scope.path_filters
        denials, extra_directories = self._settings
        project_root, prefix = (scope.parent or scope).workspace.root, f"{scope.workspace.root}/"
        scanner = PathScanner(project_root, filters, denials)
        view = scope.hermetic_view
        repository = find_visible_repository(project_root, self._home) if scope.parent and not view else None
        repository_paths = [repository.work_tree, repository.common_directory] if repository else []

        def is_hidden(path: str) -> bool:
            if scope.exposes_project_secrets:
                return False
            if filters.is_secret(path):
                return True
            return bool(denials and denials.denies_read(path.removesuffix("/-").removeprefix(prefix)))

        return SandboxConfig(
            root=scope.workspace.root,
            home=self._home,
            is_hidden=is_hidden,
            is_protected=lambda path: filters.is_protected(path) or bool(denials and denials.denies_edit(path)),
            name_pattern=filters.name_pattern,
            path_keywords=scope.list_path_keywords(),
            extra_directories=() if scope.parent else extra_directories,
            hidden_paths=[*filters.private_paths, *(view.hidden_paths if view else ())],
            list_readable_paths=lambda: [*scope.get_readable_directories(), *repository_paths],
            list_external_secrets=lambda: self._list_external_secrets(scanner),
            # Nothing in a hermetic copy is applied, or run outside the sandbox.
            list_protected_targets=(lambda _: ()) if view else scope.list_protected_targets,
            is_indexed=not (view and scope.exposes_project_secrets),
            alias=_create_alias(scope),
        )

    def _list_external_secrets(self, scanner: PathScanner) -> Iterator[Path]:
        """Yield the secret and denied paths that the workspace's own index does not cover."""
        yield from scanner.find_denied_outside()
        yield from scanner.find_nearby_secrets(invisible_directories=(self._home, Path("/tmp"), Path("/var/tmp")))
        if parent := self._parent:
            root = parent._scope.workspace.root
            shared_paths = [] if self._scope.exposes_project_secrets else self._scope.shared_paths
            for path in parent.list_hidden_paths():
                if not path.is_relative_to(root) or any(path.is_relative_to(root / name) for name in shared_paths):
                    yield path


class _LauncherJobProcess:
    """Adapts a `LaunchedProcess` to the `JobProcess` protocol."""

    def __init__(self, process: LaunchedProcess) -> None:
        self.has_orphans = False
        self._process = process

    def request_stop(self) -> None:
        self._process.request_stop()

    def wait_for_exit(self, timeout_s: None) -> int | None:
        result = self._process.wait_for_exit(timeout_s)
        assert result
        self.has_orphans = result.had_orphans
        return result.exit_status


def _create_alias(scope: SandboxScope) -> WorkspaceAlias | None:
    if not scope.parent:
        return None
    return WorkspaceAlias(scope.parent.workspace.root, scope.shared_paths, scope.hermetic_view)


def _build_command_spec(request: CommandRequest) -> CommandSpec:
    spec = request.spec
    if program := request.program:
        return CommandSpec(
            spec.arguments,
            spec.working_directory,
            spec.environment,
            request.on_output,
            attach_streams,
            program.stream_descriptors,
            program,
        )
    descriptor = request.recording.attach_descriptor if request.recording else None
    hook, descriptors = (None, []) if descriptor is None else (attach_recorder, [descriptor])
    return CommandSpec(spec.arguments, spec.working_directory, spec.environment, request.on_output, hook, descriptors)
