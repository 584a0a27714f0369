"""A seccomp listener descriptor: receive intercepted system calls and respond to them."""

import ctypes
import fcntl
import mmap
import os
import select
import struct
from contextlib import suppress
from typing import NamedTuple

from workbench.workspace.recording.libc import LIBC, check_result

_IOCTL_RECEIVE = ctypes.c_ulong(0xC0502100)
_IOCTL_SEND, _IOCTL_SET_FLAGS = 0xC0182101, 0x40082104
_FLAG_SYNC_WAKE_UP = _FLAG_CONTINUE = 1
_NOTIFICATION = struct.Struct("QI4xiI8x6Q")  # struct seccomp_notif
_RESPONSE = struct.Struct("QqiI")  # struct seccomp_notif_resp
_EMPTY_NOTIFICATION = bytes(_NOTIFICATION.size)


class Notification(NamedTuple):
    thread_id: int
    syscall_number: int
    audit_id: int
    arguments: tuple[int, ...]


class Listener:
    """Handles one call at a time.

    The kernel delivers each call once, into the shared memory file `buffer_descriptor`. Another process with both
    descriptors can therefore respond to the call that this one was handling when it died.
    """

    def __init__(self, descriptor: int, buffer_descriptor: int | None = None) -> None:
        if buffer_descriptor is None:
            buffer_descriptor = check_result(LIBC.memfd_create(b"notification", 0))
        self.descriptor = descriptor
        self.buffer_descriptor = buffer_descriptor
        os.ftruncate(buffer_descriptor, _NOTIFICATION.size)
        self._buffer = mmap.mmap(buffer_descriptor, _NOTIFICATION.size, trackfd=False)
        self._buffer_address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(self._buffer)))
        with suppress(OSError):  # since Linux 6.6: switch to the supervisor on the caller's CPU
            fcntl.ioctl(descriptor, _IOCTL_SET_FLAGS, _FLAG_SYNC_WAKE_UP)

    def receive_call(self) -> Notification | None:
        """Return the next call, or None if a signal has interrupted it since the descriptor became readable."""
        self._buffer[:] = _EMPTY_NOTIFICATION
        if LIBC.ioctl(self.descriptor, _IOCTL_RECEIVE, self._buffer_address) < 0:
            return None
        fields = _NOTIFICATION.unpack_from(self._buffer)
        return Notification(fields[1], fields[2], fields[3], fields[4:])

    def send_response(self, error_number: int = 0) -> None:
        """Fail the last received call with `error_number`, or let the kernel execute it if that is 0."""
        call_id = _NOTIFICATION.unpack_from(self._buffer)[0]
        response = _RESPONSE.pack(call_id, 0, -error_number, 0 if error_number else _FLAG_CONTINUE)
        with suppress(FileNotFoundError):  # the caller was killed, or the call already has a response
            fcntl.ioctl(self.descriptor, _IOCTL_SEND, response)

    def allow_remaining_calls(self) -> None:
        """Let the current call and all later ones execute, until no process uses the filter."""
        poller = select.poll()
        poller.register(self.descriptor, select.POLLIN)
        self.send_response()
        while not poller.poll()[0][1] & select.POLLHUP:
            if self.receive_call():
                self.send_response()

    def close(self) -> None:
        self._buffer.close()
        os.close(self.buffer_descriptor)
        os.close(self.descriptor)
