"""Change notifications for directories."""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from workbench.workspace.sandbox.linux.launcher.syscalls import call_libc

IN_MODIFY, IN_ATTRIB, IN_OPEN = 0x2, 0x4, 0x20
IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE = 0x40, 0x80, 0x100, 0x200
IN_Q_OVERFLOW, IN_IGNORED = 0x4000, 0x8000
IN_ISDIR, IN_ONESHOT = 0x40000000, 0x80000000
RELINK_EVENTS = IN_MOVED_FROM | IN_MOVED_TO | IN_DELETE
ENTRY_EVENTS = RELINK_EVENTS | IN_CREATE

_IN_ONLYDIR, _IN_DONT_FOLLOW = 0x1000000, 0x2000000
_DIRECTORY_MASK = ENTRY_EVENTS | IN_MODIFY | IN_ATTRIB | _IN_ONLYDIR
_EVENT_HEADER = struct.Struct("iIII")
_READ_BYTES = 1 << 16


class InotifyEvent(NamedTuple):
    watch: int
    mask: int
    name: str


class Inotify:
    def __init__(self, descriptor: int | None = None) -> None:
        """Wrap the inherited `descriptor`, or create an instance."""
        self._descriptor = descriptor or call_libc("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)

    def fileno(self) -> int:
        return self._descriptor

    def add_watch(self, path: str, mask: int = _DIRECTORY_MASK) -> int:
        return call_libc("inotify_add_watch", self._descriptor, path, mask | _IN_DONT_FOLLOW)

    def read_events(self) -> Iterator[InotifyEvent]:
        """Yield the queued events, without blocking."""
        while True:
            try:
                data = os.read(self._descriptor, _READ_BYTES)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                watch, mask, _, name_size = _EVENT_HEADER.unpack_from(data, offset)
                offset += _EVENT_HEADER.size + name_size
                yield InotifyEvent(watch, mask, os.fsdecode(data[offset - name_size : offset].rstrip(b"\0")))

    def close(self) -> None:
        os.close(self._descriptor)
