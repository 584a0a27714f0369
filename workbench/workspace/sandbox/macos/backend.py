"""Computes the paths that a macOS command may not read or write, and starts it under sandbox-exec."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from workbench.core.errors import ToolError
from workbench.core.text import truncate_line
from workbench.system.process import ChildProcess, ProcessSpec
from workbench.workspace.sandbox.macos.profile import ProfileSpec, build_profile
from workbench.workspace.sandbox.path_scanner import PathScanner, ScanResult
from workbench.workspace.sandbox.scope import SandboxScope
from workbench.workspace.sandbox.spec import SYSTEM_SECRET_PATHS, SandboxError, SandboxStatus

MAX_GUARDED_PATHS = 1_000
_CS_DARWIN_USER_TEMP_DIR = 65_537
_CACHE_VARIABLES = {
    "XDG_CACHE_HOME": "cache",
    "CCACHE_DIR": "cache/ccache",
    "CLANG_MODULE_CACHE_PATH": "cache/clang",
    "GOCACHE": "cache/go-build",
    "UV_CACHE_DIR": "cache/uv",
    "npm_config_cache": "cache/npm",
}
_SELF_TEST_TIMEOUT_S = 20
_SELF_TEST_SCRIPT = """
import _socket, os, sys
open("allowed", "w")
operations = {
    "a write outside the workspace": lambda: open("../outside", "w"),
    "a write to .git": lambda: open(".git/config", "w"),
    "a read of a secret file": lambda: open(".env"),
    "a network connection": lambda: _socket.socket().connect(("127.0.0.1", int(sys.argv[1]))),
    "a connection to a Unix socket": lambda: _socket.socket(_socket.AF_UNIX).connect("../socket"),
    "a signal to another process": lambda: os.kill(int(sys.argv[2]), 0),
}
for name, operation in operations.items():
    try:
        operation()
    except OSError:
        continue
    sys.exit(f"it allowed {name}")
"""


@cache
def probe_backend() -> SandboxStatus:
    """Trust sandbox-exec only after a command inside has tried each forbidden operation and failed."""
    try:
        failure = _run_self_test()
    except (OSError, ToolError) as error:
        failure = str(error)
    if not failure:
        return SandboxStatus(True, "sandbox-exec")
    remedy = "It cannot work inside another sandbox; start omd-tui from a plain terminal."
    return SandboxStatus(False, f"sandbox-exec failed its self-test ({truncate_line(failure, 200)}). {remedy}")


class SeatbeltBackend:
    """Builds a profile for each command of `scope`, from a scan of its workspace."""

    def __init__(self, scope: SandboxScope) -> None:
        self._scope = scope
        self._root = scope.workspace.root
        self._scanners: dict[Path, PathScanner] = {}
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="omd-sandbox-", ignore_cleanup_errors=True)

    def wrap_process(self, spec: ProcessSpec) -> ProcessSpec:
        return _apply_profile(spec, self.build_profile_spec())

    def build_profile_spec(self) -> ProfileSpec:
        """Scan the workspace and return the paths for one command. Raise `SandboxError` if there are too many."""
        scan_result = self._get_scanner(self._root).scan_workspace()
        repository_roots = (path.parent for path in scan_result.protected if path.name == ".git")
        references = [*scan_result.links, *self._scope.list_protected_targets(repository_roots)]
        # Rules match by path, so they also cover a target that does not exist yet.
        protected = {*scan_result.protected, *references, *(Path(os.path.realpath(path)) for path in references)}
        read_only = {path for path in protected if self._root in path.parents}
        hidden = set(_resolve_existing_paths(self._iter_paths_to_hide(scan_result))) - {self._root, Path("/")}
        if len(hidden) + len(read_only) > MAX_GUARDED_PATHS:
            raise SandboxError(f"The sandbox cannot guard more than {MAX_GUARDED_PATHS:,} secret and protected paths.")
        temporary_directory = Path(self._temporary_directory.name).resolve()
        temporary_directory.mkdir(exist_ok=True)  # a command or the system may have deleted it
        return ProfileSpec(self._root, temporary_directory, read_only, hidden, self._scope.path_filters.protected_names)

    def list_hidden_paths(self) -> list[Path]:
        return self._get_scanner(self._root).scan_workspace().secrets

    def close(self) -> None:
        self._temporary_directory.cleanup()

    def _iter_paths_to_hide(self, scan_result: ScanResult) -> Iterator[Path]:
        scope = self._scope
        project_scanner = self._get_scanner((scope.parent or scope).workspace.root)
        scan_results = [scan_result, project_scanner.scan_workspace()] if scope.parent else [scan_result]
        workspace_secrets = [path for result in scan_results for path in (*result.secrets, *result.denied)]
        secrets = project_scanner.find_nearby_secrets()
        if scope.exposes_project_secrets:
            link_targets = set(_resolve_existing_paths(workspace_secrets))
            secrets = [path for path in secrets if path.resolve() not in link_targets]
        else:
            secrets += workspace_secrets
        # A symlink that is only named like a secret, such as `.env` for a virtualenv, hides no directory.
        yield from (path for path in secrets if not (os.path.islink(path) and os.path.isdir(path)))
        yield from project_scanner.find_denied_outside()
        yield from (*scope.path_filters.private_paths, *map(Path, SYSTEM_SECRET_PATHS))

    def _get_scanner(self, root: Path) -> PathScanner:
        """Return the scanner for `root`. Its cache is valid for one set of deny rules."""
        denials = self._scope.get_denials()
        if root not in self._scanners or self._scanners[root].denials != denials:
            self._scanners[root] = PathScanner(root, self._scope.path_filters, denials)
        return self._scanners[root]


def _resolve_existing_paths(paths: Iterable[Path]) -> Iterator[Path]:
    return (path.resolve() for path in paths if os.path.exists(path))


def _apply_profile(spec: ProcessSpec, profile_spec: ProfileSpec) -> ProcessSpec:
    """Return `spec` under sandbox-exec, with temporary files and caches redirected to a writable directory."""
    directory = profile_spec.temporary_directory
    environment = {
        **spec.environment,
        **dict.fromkeys(["TMPDIR", "TMP", "TEMP"], str(directory)),
        **{name: str(directory / path) for name, path in _CACHE_VARIABLES.items()},
        "npm_config_update_notifier": "false",
    }
    user_directory = os.confstr(_CS_DARWIN_USER_TEMP_DIR)
    profile = build_profile(profile_spec, Path(user_directory).resolve() if user_directory else None)
    return replace(spec, arguments=["/usr/bin/sandbox-exec", "-p", profile, *spec.arguments], environment=environment)


def _run_self_test() -> str:
    """Return why the self-test failed, or "" if it passed."""
    with (
        # Not in the user's temporary directory, where commands may write.
        tempfile.TemporaryDirectory(prefix="omd-", dir="/private/var/tmp") as directory,
        socket.create_server(("127.0.0.1", 0)) as tcp_server,
        socket.create_server(f"{directory}/socket", family=socket.AF_UNIX),
    ):
        root, temporary_directory = Path(directory, "workspace"), Path(directory, "temporary")
        (root / ".git").mkdir(parents=True)
        (root / ".env").touch()
        temporary_directory.mkdir()
        script_arguments = [str(tcp_server.getsockname()[1]), str(os.getpid())]
        arguments = [os.path.realpath(sys.executable), "-I", "-S", "-c", _SELF_TEST_SCRIPT, *script_arguments]
        profile_spec = ProfileSpec(root, temporary_directory, [root / ".git"], [root / ".env"], [".git"])
        output = bytearray()
        process = ChildProcess(_apply_profile(ProcessSpec(arguments, root, {}), profile_spec), output.extend)
        exit_status = process.wait_for_exit(_SELF_TEST_TIMEOUT_S)
    return "" if exit_status == 0 else output.decode(errors="replace").strip() or "it printed nothing"
