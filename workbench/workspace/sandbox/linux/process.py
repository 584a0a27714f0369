"""A command that the launcher has started."""

import fcntl
import os
import select
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from workbench.workspace.sandbox.linux.client import Launcher
from workbench.workspace.sandbox.linux.launcher import protocol
from workbench.workspace.sandbox.spec import ProgramSetup

_READ_BYTES = 65_536


class CommandSpec(Struct, frozen=True):
    """`pre_exec_hook` runs in the forked child just before `exec`, with copies of `hook_descriptors` as arguments.

    The hook is pickled, so it must be a module-level function or a `functools.partial` of one.
    """

    arguments: Sequence[str]  # the first is an absolute path
    working_directory: Path
    environment: Mapping[str, str]
    on_output: Callable[[bytes], None]  # receives stdout and stderr, on another thread
    pre_exec_hook: protocol.PreExecHook | None = None
    hook_descriptors: Sequence[int] = ()
    program: ProgramSetup | None = None


class LaunchedProcess:
    """A command and its descendants. It has no stdin and no terminal. Thread-safe."""

    def __init__(
        self,
        launcher: Launcher,
        spec: CommandSpec,
        mounts: Sequence[protocol.Mount],
        isolation: protocol.Isolation | None = None,
        namespace_descriptors: Sequence[int] = (),
    ) -> None:
        request = protocol.RunCommand(
            list(spec.arguments),
            str(spec.working_directory),
            dict(spec.environment),
            mounts,
            isolation,
            spec.pre_exec_hook,
            len(spec.hook_descriptors),
        )
        self._on_output = spec.on_output
        self._result = protocol.Exited(None, had_orphans=False)
        self._finished = threading.Event()
        self._send_lock = threading.Lock()
        self._output_reader, output_writer = os.pipe()
        try:
            descriptors = [output_writer, *spec.hook_descriptors, *namespace_descriptors]
            self._channel, listeners = launcher.open_channel(request, descriptors)
        except BaseException:
            os.close(self._output_reader)
            raise
        finally:
            os.close(output_writer)
        self.proxy_listener = socket.socket(fileno=listeners[0]) if listeners else None

    def start_monitoring(self, cleanup: ExitStack) -> None:
        """Deliver the output from now on, and close `cleanup` once every process has exited."""
        threading.Thread(target=self._monitor_command, args=[cleanup], name="command", daemon=True).start()

    def wait_for_exit(self, timeout_s: float | None = None) -> protocol.Exited | None:
        """Return the result after the last output, or None if the command is still running after `timeout_s`."""
        return self._result if self._finished.wait(timeout_s) else None

    def request_stop(self) -> None:
        """Send SIGTERM to every process, and SIGKILL a second later. Does not wait."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def add_guards(self, guards: Sequence[protocol.Guard]) -> None:
        with self._send_lock, suppress(OSError):
            protocol.send_message(self._channel, protocol.AddGuards(guards))

    def _monitor_command(self, cleanup: ExitStack) -> None:
        try:
            with cleanup, self._channel:
                self._forward_output()
                message, _ = protocol.receive_message(self._channel)
                if isinstance(message, protocol.Exited):
                    self._result = message
                elif isinstance(message, protocol.Failed):
                    self._on_output(os.fsencode(f"\nThe sandbox stopped the command: {message.reason}\n"))
        finally:
            os.close(self._output_reader)
            self._finished.set()

    def _forward_output(self) -> None:
        """Read until the supervisor reports, rather than until end of file: a daemon may keep the pipe open."""
        poller = select.poll()
        poller.register(self._output_reader, select.POLLIN)
        poller.register(self._channel, select.POLLIN)
        while self._channel.fileno() not in dict(poller.poll()):
            if not (data := os.read(self._output_reader, _READ_BYTES)):
                return
            self._on_output(data)
        os.set_blocking(self._output_reader, False)
        with suppress(BlockingIOError):
            if data := os.read(self._output_reader, fcntl.fcntl(self._output_reader, fcntl.F_GETPIPE_SZ)):
                self._on_output(data)
