"""The workbench's end of the launcher."""

import select
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from workbench.system.child_interpreter import build_interpreter_arguments, get_loader_variables
from workbench.workspace.sandbox.linux.launcher import protocol
from workbench.workspace.sandbox.spec import SandboxError

_SERVER_MODULE = f"{__package__}.launcher.server"

type LauncherSpawner = Callable[[Sequence[str], int], None]


def spawn_launcher(arguments: Sequence[str], control_descriptor: int) -> None:
    """Run `arguments` in a new session, with `control_descriptor` inherited under the same number."""
    process = subprocess.Popen(
        arguments,
        cwd="/",
        env=get_loader_variables(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[control_descriptor],
        start_new_session=True,
    )
    threading.Thread(target=process.wait, name="launcher-reaper", daemon=True).start()


class Launcher:
    """Starts the launcher process, which removes `state_directory` when it exits. Thread-safe.

    `preloaded_modules` names the modules that define pre-exec hooks, so that no command has to import them.
    """

    def __init__(
        self,
        state_parent: Path = Path("/var/tmp"),
        preloaded_modules: Sequence[str] = (),
        spawn: LauncherSpawner = spawn_launcher,
    ) -> None:
        self.state_directory = Path(tempfile.mkdtemp(prefix="omd-sandbox-", dir=state_parent)).resolve()
        self._lock = threading.Lock()
        self._control_socket, remote_socket = socket.socketpair()
        with remote_socket:
            arguments = [str(remote_socket.fileno()), str(self.state_directory), *preloaded_modules]
            spawn(build_interpreter_arguments(_SERVER_MODULE, "serve_requests", *arguments), remote_socket.fileno())

    def open_channel(self, request: object, descriptors: Sequence[int] = ()) -> tuple[socket.socket, list[int]]:
        """Send `request`, and return its channel and the reply's descriptors. Raise `SandboxError` if it fails."""
        channel, remote_channel = socket.socketpair()
        try:
            with remote_channel, self._lock:
                socket.send_fds(self._control_socket, [b"\0"], [remote_channel.fileno()])
            protocol.send_message(channel, request, descriptors)
            reply, reply_descriptors = protocol.receive_message(channel)
        except OSError:
            reply = None
        if isinstance(reply, protocol.Succeeded):
            return channel, reply_descriptors
        channel.close()
        raise SandboxError(reply.reason if isinstance(reply, protocol.Failed) else "The launcher process has exited.")

    def request_descriptors(self, request: object, descriptors: Sequence[int] = ()) -> list[int]:
        channel, reply_descriptors = self.open_channel(request, descriptors)
        channel.close()
        return reply_descriptors

    def has_exited(self) -> bool:
        poller = select.poll()
        poller.register(self._control_socket, select.POLLIN)
        return bool(poller.poll(0))

    def close(self) -> None:
        """Wait for the launcher to exit, which it does after its last command."""
        with self._lock, self._control_socket, suppress(OSError):
            self._control_socket.shutdown(socket.SHUT_WR)
            self._control_socket.recv(1)
