"""Trusts the sandbox only after a command inside has tried each forbidden operation and failed."""

import os
import platform
import socket
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from workbench.system.child_interpreter import get_loader_variables
from workbench.workspace.sandbox.linux.client import Launcher
from workbench.workspace.sandbox.linux.config import SandboxConfig
from workbench.workspace.sandbox.linux.launcher.removal import remove_tree
from workbench.workspace.sandbox.linux.process import CommandSpec
from workbench.workspace.sandbox.linux.sandbox import LinuxSandbox
from workbench.workspace.sandbox.linux.seccomp import SYSCALLS_BY_MACHINE
from workbench.workspace.sandbox.spec import SandboxError

_TIMEOUT_S = 20
_SCRIPT = """
import _socket, os, sys
open("written", "w")
operations = {
    "a write outside the workspace": lambda: open("../readable/written", "w"),
    "a read of a secret file": lambda: os.pread(os.open(".env", os.O_RDONLY), 1, 0)[0],
    "a network connection": lambda: _socket.socket().connect(("127.0.0.1", int(sys.argv[1]))),
    "a connection to a Unix socket": lambda: _socket.socket(_socket.AF_UNIX).connect("../readable/socket"),
    "a signal to another process": lambda: os.kill(int(sys.argv[2]), 0),
}
for name, operation in operations.items():
    try:
        operation()
    except (OSError, IndexError):
        continue
    sys.exit(f"It allowed {name}.")
"""
# Each kernel setting, the value with which it forbids the sandbox, and a value that allows it.
_BLOCKING_SETTINGS = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)


def find_sandbox_problem(launcher: Launcher) -> str | None:
    """Return why there is no sandbox and what to do about it, or None if the sandbox works."""
    if platform.machine() not in SYSCALLS_BY_MACHINE:
        return f"The sandbox needs an x86-64 or ARM64 processor, and this one is {platform.machine()}."
    directory = Path(tempfile.mkdtemp(dir=launcher.state_directory))
    try:
        _run_forbidden_operations(launcher, directory)
    except (OSError, SandboxError) as error:
        return f"The sandbox failed its self-test: {str(error).rstrip('.')}. {_describe_remedy()}"
    finally:
        remove_tree(directory)
    return None


def _run_forbidden_operations(launcher: Launcher, directory: Path) -> None:
    root, home, readable = directory / "workspace", directory / "home", directory / "readable"
    for path in (root, home, readable):
        path.mkdir()
    (root / ".env").write_text("secret")
    config = SandboxConfig(
        root=root,
        home=home,
        is_hidden=lambda path: path.endswith("/.env"),
        is_protected=lambda _: False,
        list_readable_paths=lambda: [readable],
    )
    output = bytearray()
    with (
        closing(LinuxSandbox(launcher, config)) as sandbox,
        socket.create_server(("127.0.0.1", 0)) as tcp_server,
        socket.create_server(str(readable / "socket"), family=socket.AF_UNIX),
    ):
        other_pid = max(os.getpid(), 3)  # in a container ours may be 1 or 2, which a new namespace also uses
        script_arguments = [str(tcp_server.getsockname()[1]), str(other_pid)]
        arguments = [os.path.realpath(sys.executable), "-I", "-S", "-c", _SCRIPT, *script_arguments]
        environment = get_loader_variables()
        command, overlay = sandbox.start_trial(CommandSpec(arguments, root, environment, output.extend), network=None)
        result = command.wait_for_exit(_TIMEOUT_S)
        if not result or result.exit_status != 0:
            raise SandboxError(output.decode(errors="replace").strip() or "The test command did not finish.")
        if [change.path.name for change in overlay.read_write_set().changes if not change.before] != ["written"]:
            raise SandboxError("The overlay did not capture a write.")
        if not _supports_user_attributes(root):
            raise SandboxError(f"{launcher.state_directory.parent} does not support extended attributes.")


def _supports_user_attributes(path: Path) -> bool:
    """Overlayfs mounts without them, but then cannot replace a directory."""
    try:
        os.setxattr(path, "user.test", b"")
    except OSError:
        return False
    return True


def _describe_remedy() -> str:
    for name, blocking_value, allowing_value in _BLOCKING_SETTINGS:
        setting = Path("/proc/sys", *name.split("."))
        if os.access(setting, os.R_OK) and setting.read_text().strip() == blocking_value:
            return f"This system forbids user namespaces. Allow them with `sudo sysctl {name}={allowing_value}`."
    return "It needs Linux 5.12 or newer with user namespaces and overlayfs. Most containers forbid these."
