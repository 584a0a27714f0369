"""Runs a child process in its own session, and terminates it together with all its descendants."""

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError

_DRAIN_TIMEOUT_S = 0.2  # for helpers that end just after the shell, as in `make > >(tee log)`
_TERMINATION_GRACE_S = 1.0  # between TERM and KILL
_READ_BYTES = 65_536
# After the command name, /proc/PID/stat has the state, parent, process group and session. macOS has no /proc.
_WATCHDOG_SCRIPT = """
session=$1
read _
kill -s KILL -- "-$session"
for stat_file in /proc/[0-9]*/stat; do
    read -r stat < "$stat_file" || continue
    set -- ${stat##*) }
    [ "$4" = "$session" ] && kill -s KILL -- "-$3"
done
"""


class ProcessSpec(Struct, frozen=True):
    arguments: Sequence[str]
    working_directory: Path
    environment: Mapping[str, str]
    descriptors: Sequence[int] = ()  # passed on to the child


class ChildProcess:
    """A process with no stdin or terminal. A reader thread passes its stdout and stderr to `on_output`."""

    def __init__(self, spec: ProcessSpec, on_output: Callable[[bytes], None]) -> None:
        self.has_orphans = False
        self._wake_event = threading.Event()
        self._read_deadline = float("inf")
        self._child = _spawn_process(spec)
        self.pid = self._child.pid
        self._watchdog = start_watchdog(self.pid)
        self._reader = threading.Thread(target=self._read_output, args=[on_output], name="command-output", daemon=True)
        self._reader.start()
        threading.Thread(target=self._monitor_exit, name="command-exit", daemon=True).start()

    def request_stop(self) -> None:
        """Make `wait_for_exit` terminate the process now. Does not block."""
        self._wake_event.set()

    def wait_for_exit(self, timeout_s: float | None) -> int | None:
        """Wait up to `timeout_s` for the process to exit, then terminate what remains of its session.

        Returns the exit status, or None if the process was stopped or timed out.
        """
        self._wake_event.wait(timeout_s)
        status = self._child.returncode
        if status is None or not self._wait_for_session_exit(_DRAIN_TIMEOUT_S):
            self.has_orphans = status is not None
            self._terminate_session()
        self._read_deadline = time.monotonic() + _DRAIN_TIMEOUT_S  # a daemon that left the session may hold the pipe
        self._watchdog.kill()
        self._watchdog.communicate()
        self._reader.join()
        return 128 - status if status is not None and status < 0 else status

    def _monitor_exit(self) -> None:
        self._child.wait()
        self._wake_event.set()

    def _read_output(self, on_output: Callable[[bytes], None]) -> None:
        assert self._child.stdout
        with self._child.stdout as pipe:
            poller = select.poll()
            poller.register(pipe, select.POLLIN)
            is_last_read = False
            while not is_last_read:
                is_last_read = time.monotonic() > self._read_deadline
                if poller.poll(500):
                    if not (data := os.read(pipe.fileno(), _READ_BYTES)):
                        return
                    on_output(data)

    def _terminate_session(self) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            for group in _list_process_groups(self.pid):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signal_number)
            if self._wait_for_session_exit(_TERMINATION_GRACE_S):
                return

    def _wait_for_session_exit(self, timeout_s: float) -> bool:
        deadline, interval_s = time.monotonic() + timeout_s, 0.001
        while _list_process_groups(self.pid):
            if time.monotonic() > deadline:
                return False
            time.sleep(interval_s)
            interval_s = min(interval_s * 2, 0.02)
        return True


def capture_output(
    arguments: Sequence[str],
    cancel: CancelToken,
    stdin_data: bytes = b"",
    *,
    timeout_s: float | None = None,
    working_directory: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program that leaves no descendants, like `subprocess.run`, but kill it when `cancel` fires."""
    cancel.raise_if_cancelled()
    pipe = subprocess.PIPE
    with subprocess.Popen(
        arguments, cwd=working_directory, env=environment, stdin=pipe, stdout=pipe, stderr=pipe
    ) as child:
        try:
            with cancel.register_callback(child.kill):
                stdout, stderr = child.communicate(stdin_data, timeout_s)
        finally:
            child.kill()
    cancel.raise_if_cancelled()
    return subprocess.CompletedProcess(arguments, child.returncode, stdout, stderr)


def _spawn_process(spec: ProcessSpec) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            spec.arguments,
            cwd=spec.working_directory,
            env=spec.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=spec.descriptors,
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"The command could not start: {error}.") from None


def start_watchdog(process_group: int) -> subprocess.Popen[bytes]:
    """Start a shell that kills the session of `process_group` when its stdin closes.

    The kernel closes that pipe even if this process is killed.
    """
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "watchdog", str(process_group)],
            cwd="/",
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        os.killpg(process_group, signal.SIGKILL)
        raise ToolError(f"The command could not be supervised: {error}.") from None


def list_session_processes(session_id: int) -> dict[int, int]:
    """Map the pid of each live process in session `session_id` to its process group. Empty without /proc."""
    group_by_pid = {}
    with suppress(FileNotFoundError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208 - runs after every command
            try:
                if os.getsid(pid) == session_id:
                    state, _, group = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:3]
                    if state != b"Z":
                        group_by_pid[pid] = int(group)
            except OSError:
                continue
    return group_by_pid


def _list_process_groups(session_id: int) -> set[int]:
    """Return all process groups in session `session_id`. `timeout` and job-control shells create their own."""
    if Path("/proc/self/stat").exists():
        return set(list_session_processes(session_id).values())
    try:
        os.killpg(session_id, 0)
    except ProcessLookupError, PermissionError:
        return set()
    return {session_id}
