"""Detect writes by other processes.

inotify reports every write but not its author. The supervisor knows which events the recorded calls will cause, so
any further event on the same directory entry has another author.
"""

import os
import struct
from dataclasses import dataclass, field
from enum import IntEnum

from workbench.workspace.recording.libc import LIBC


class FileEvent(IntEnum):
    MODIFY = 0x002
    CLOSE_WRITE = 0x008
    MOVED_FROM = 0x040
    MOVED_TO = 0x080
    CREATE = 0x100
    DELETE = 0x200


_EVENT_MASK = sum(FileEvent)
_IN_Q_OVERFLOW, _IN_EXCL_UNLINK = 0x4000, 0x04000000
_IN_DONT_FOLLOW, _IN_ONESHOT = 0x02000000, 0x80000000
_EVENT_HEADER = struct.Struct("iI4xI")  # wd, mask and len of struct inotify_event
_READ_SIZE = 1 << 16


@dataclass(slots=True)
class Watch:
    """The state of one directory entry. It follows the directory if that is renamed."""

    expected_events: list[int] = field(default_factory=list)
    has_unexpected_event: bool = False
    is_active: bool = True  # False if inotify refused the watch

    def consume_event(self, event: int) -> None:
        if event in self.expected_events:
            self.expected_events.remove(event)
        elif not (event == FileEvent.MODIFY and FileEvent.CLOSE_WRITE in self.expected_events):
            self.has_unexpected_event = True


class Watcher:
    def __init__(self) -> None:
        self._descriptor = -1  # opened on first use: each user has few inotify instances
        self._watches: dict[tuple[int, bytes], Watch] = {}

    def watch_path(self, path: str) -> Watch:
        if self._descriptor < 0:
            self._descriptor = LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        directory, _, name = os.fsencode(path).rpartition(b"/")
        watch_id = LIBC.inotify_add_watch(self._descriptor, directory, _EVENT_MASK | _IN_EXCL_UNLINK)
        if watch_id < 0:
            return Watch(is_active=False)
        return self._watches.setdefault((watch_id, name), Watch())

    def separate_close_events(self, path: str) -> None:
        """Keep the next close event of the file `path` distinct from the one after it.

        inotify merges identical consecutive events, which would hide another process's close directly before the
        recorded process's own. A watch on the file itself queues a different event between them.
        """
        mask = FileEvent.CLOSE_WRITE | _IN_DONT_FOLLOW | _IN_ONESHOT
        LIBC.inotify_add_watch(self._descriptor, os.fsencode(path), mask)

    def process_events(self) -> None:
        """Apply all queued events to their watches."""
        while self._descriptor >= 0:
            try:
                data = os.read(self._descriptor, _READ_SIZE)
            except BlockingIOError:
                return
            self._dispatch_events(data)
            if len(data) < _READ_SIZE // 2:
                return

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def _dispatch_events(self, data: bytes) -> None:
        offset = 0
        while offset < len(data):
            watch_id, mask, name_size = _EVENT_HEADER.unpack_from(data, offset)
            offset += _EVENT_HEADER.size + name_size
            if mask & _IN_Q_OVERFLOW:
                for affected_watch in self._watches.values():
                    affected_watch.has_unexpected_event = True
            elif watch := self._watches.get((watch_id, data[offset - name_size : offset].rstrip(b"\0"))):
                watch.consume_event(mask & _EVENT_MASK)
