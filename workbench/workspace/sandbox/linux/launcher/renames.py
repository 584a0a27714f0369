"""Lets a trial rename a directory. Unprivileged overlayfs fails that with EXDEV unless it is only in the upper layer.

A seccomp listener suspends each rename while the directory is moved to the upper layer, entry by entry.
"""

import errno
import os
import select
import socket
import stat
import threading
from collections.abc import Collection
from contextlib import suppress

from workbench.workspace.recording.attach import attach_recorder
from workbench.workspace.recording.listener import Listener
from workbench.workspace.recording.syscalls import ARCHITECTURES, Operation
from workbench.workspace.recording.write_request import RequestDecoder


class RenameAssistant:
    """Assists the renames in the overlays that are mounted at `mount_points`."""

    def __init__(self, mount_points: Collection[str]) -> None:
        self._devices = {os.stat(path).st_dev for path in mount_points}
        self._supervisor_end, self._command_end = socket.socketpair()

    def attach_command(self) -> None:
        """Call this in the command's process. Without seccomp notification, its renames are not assisted."""
        with suppress(OSError):
            attach_recorder(self._command_end.detach(), [Operation.RENAME])

    def start_serving(self) -> None:
        """Call this in the parent, after the command's `exec`."""
        self._command_end.close()
        with self._supervisor_end:
            for descriptor in socket.recv_fds(self._supervisor_end, 16, 1)[1]:
                threading.Thread(target=self._serve_calls, args=[descriptor], daemon=True).start()

    def _serve_calls(self, descriptor: int) -> None:
        listener, decoder, poller = Listener(descriptor), RequestDecoder(()), select.poll()
        syscalls = ARCHITECTURES[os.uname().machine].syscalls
        poller.register(descriptor, select.POLLIN)
        while not poller.poll()[0][1] & select.POLLHUP:
            if notification := listener.receive_call():
                with suppress(OSError, RecursionError):  # the kernel then reports the call's own error
                    source = decoder.read_path(syscalls[notification.syscall_number], notification, "source_")
                    status = os.lstat(source := source.rstrip("/"))
                    if stat.S_ISDIR(status.st_mode) and status.st_dev in self._devices:
                        temporary_path = _name_sibling(source)
                        _move_entry(source, temporary_path)
                        os.rename(temporary_path, source)
                listener.send_response()


def _move_entry(source: str, target: str) -> None:
    """Rename `source` to `target`, which is new. If that fails, everything is back under `source`."""
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move_children(source, target)


def _move_children(source: str, target: str) -> None:
    status = os.lstat(source)
    os.mkdir(target)
    try:
        for name in os.listdir(source):
            _move_entry(f"{source}/{name}", f"{target}/{name}")
        os.rmdir(source)
    except BaseException:
        for name in os.listdir(target):
            os.rename(f"{target}/{name}", f"{source}/{name}")
        os.rmdir(target)
        raise
    os.chmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _name_sibling(path: str) -> str:
    return f"{os.path.dirname(path)}/.omd-{os.urandom(6).hex()}"
