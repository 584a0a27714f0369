"""Decode an intercepted system call into an operation on resolved paths."""

import ctypes
import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

from workbench.workspace.recording.listener import Notification
from workbench.workspace.recording.path_resolver import AT_FDCWD, Location, PathResolver, make_path_absolute
from workbench.workspace.recording.process_memory import MemoryReader
from workbench.workspace.recording.seccomp_filter import OPEN_WRITE_FLAGS
from workbench.workspace.recording.syscalls import Operation, Syscall

_AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = 0x100, 0x400
_RESOLVE_IN_ROOT = 0x10
_OPEN_HOW = struct.Struct("Q8xQ")  # flags and resolve of struct open_how


class WriteRequest(NamedTuple):
    operation: Operation
    flags: int
    target: Location
    source: Location | None  # for LINK and RENAME


class RequestDecoder:
    def __init__(self, roots: Iterable[str]) -> None:
        self._memory = MemoryReader()
        self._resolver = PathResolver(roots)

    def read_path(self, syscall: Syscall, notification: Notification, prefix: str = "") -> str:
        """Return the absolute, unresolved path of the target, or of the source if `prefix` is "source_"."""
        thread_id, arguments, indexes = notification.thread_id, notification.arguments, syscall.parameter_indexes
        path_index, dirfd_index = indexes.get(f"{prefix}path"), indexes.get(f"{prefix}dirfd")
        path = "" if path_index is None else self._memory.read_path(thread_id, arguments[path_index])
        if "how" in indexes and self._read_open_how(syscall, notification)[1] & _RESOLVE_IN_ROOT:
            path = path.lstrip("/")
        dirfd = AT_FDCWD if dirfd_index is None else ctypes.c_int(arguments[dirfd_index]).value
        return make_path_absolute(thread_id, dirfd, path)

    def decode_request(self, syscall: Syscall, notification: Notification, target_path: str) -> WriteRequest | None:
        """Return the request, or None for a read-only open. Raises `OSError` if a path cannot be read or resolved."""
        flags = self._read_flags(syscall, notification)
        if syscall.operation is Operation.OPEN and not flags & OPEN_WRITE_FLAGS:
            return None
        thread_id = notification.thread_id
        target = self._resolver.resolve_path(thread_id, target_path, _follows_target_symlink(syscall.operation, flags))
        source = None
        if "source_path" in syscall.parameter_indexes:
            source_path = self.read_path(syscall, notification, prefix="source_")
            source = self._resolver.resolve_path(thread_id, source_path, bool(flags & _AT_SYMLINK_FOLLOW))
        return WriteRequest(syscall.operation, flags, target, source)

    def _read_flags(self, syscall: Syscall, notification: Notification) -> int:
        if syscall.name == "creat":
            return os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        if syscall.name == "openat2":
            return self._read_open_how(syscall, notification)[0]
        index = syscall.parameter_indexes.get("flags")
        return 0 if index is None else notification.arguments[index]

    def _read_open_how(self, syscall: Syscall, notification: Notification) -> tuple[int, int]:
        address = notification.arguments[syscall.parameter_indexes["how"]]
        data = self._memory.read_bytes(notification.thread_id, address, _OPEN_HOW.size)
        return _OPEN_HOW.unpack(data.ljust(_OPEN_HOW.size, b"\0"))


def _follows_target_symlink(operation: Operation, flags: int) -> bool:
    if operation is Operation.OPEN:
        return not flags & (os.O_NOFOLLOW | os.O_EXCL)
    if operation is Operation.CHMOD:
        return not flags & _AT_SYMLINK_NOFOLLOW
    return operation is Operation.TRUNCATE
