"""Waits for a command, and terminates its processes when it exits or its channel closes."""

import os
import select
import signal
import socket
import time
from contextlib import suppress

from workbench.workspace.sandbox.linux.launcher.monitor import FilesystemMonitor
from workbench.workspace.sandbox.linux.launcher.mounts import apply_guards
from workbench.workspace.sandbox.linux.launcher.protocol import AddGuards, Exited, receive_message
from workbench.workspace.sandbox.linux.launcher.syscalls import call_libc

_PR_SET_CHILD_SUBREAPER = 36
_DRAIN_TIMEOUT_S = 0.2  # for processes that exit just after the shell, as in `make > >(tee log)`
_TERMINATION_GRACE_S = 1.0  # between SIGTERM and SIGKILL
_POLL_INTERVAL_S = 0.005


class Supervisor:
    """Must be created before the command is forked, so that it misses no SIGCHLD."""

    def __init__(self, channel: socket.socket, is_init: bool, monitor: FilesystemMonitor) -> None:
        self._monitor = monitor
        self._channel = channel
        self._is_init = is_init
        self._pid = 0  # also the command's session id
        self._exit_code: int | None = None
        self._signal_pipe, signal_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(signal_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        call_libc("prctl", _PR_SET_CHILD_SUBREAPER, 1)

    def supervise_command(self, pid: int) -> Exited:
        self._pid = pid
        try:
            exit_status = self._wait_for_command()
            had_orphans = exit_status is not None and not self._wait_for_processes(_DRAIN_TIMEOUT_S)
            return Exited(
                exit_status, had_orphans, self._monitor.list_opened_masks(), self._monitor.list_discarded_paths()
            )
        finally:
            self._terminate_processes()

    def _wait_for_command(self) -> int | None:
        """Return the exit status as a shell reports it, or None if the channel closed first."""
        while True:
            readable, _, _ = select.select([self._signal_pipe, self._channel.fileno()], [], [])
            if self._signal_pipe in readable:
                os.read(self._signal_pipe, 4096)
            self._reap_children()
            if (exit_code := self._exit_code) is not None:
                return exit_code if exit_code >= 0 else 128 - exit_code
            if self._channel.fileno() in readable:
                message, _ = receive_message(self._channel)
                if not isinstance(message, AddGuards):
                    return None
                apply_guards(message.guards, self._monitor)

    def _reap_children(self) -> bool:
        """Reap the exited children, and return whether any child remains."""
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._pid:
                    self._exit_code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            return False
        return True

    def _terminate_processes(self) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            for pid in self._list_processes():
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal_number)
            if self._wait_for_processes(_TERMINATION_GRACE_S):
                return

    def _wait_for_processes(self, timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while self._list_processes():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_INTERVAL_S)
        return True

    def _list_processes(self) -> list[int]:
        """List the whole PID namespace in a sandbox. Outside, a daemon that starts its own session is left alone."""
        if not self._reap_children():  # orphans become children of this process, so there is no descendant either
            return []
        pids = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError, PermissionError):
                if pid != os.getpid() and (self._is_init or os.getsid(pid) == self._pid):
                    pids.append(pid)
        return pids
