"""The state of one path at one moment. None represents a path that does not exist."""

import fcntl
import os
import stat
from typing import NamedTuple


class FileState(NamedTuple):
    mode: int
    inode: int
    size: int
    mtime_ns: int
    symlink_target: str | None = None
    copy_path: str | None = None  # holds a regular file's content, if that was preserved

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)


def read_status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        return None


def read_state(path: str) -> FileState | None:
    """Return the state of `path`, without a copy of its content."""
    if (status := read_status(path)) is None:
        return None
    symlink_target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None  # noqa: PTH115
    return FileState(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, symlink_target)


def read_after_state(path: str) -> FileState | None:
    """Return `read_state(path)`, or None if a symlink has since replaced a parent directory of the real `path`."""
    state, directory = read_state(path), path.rpartition("/")[0]
    return state if state and os.path.realpath(directory) == directory else None


def has_same_metadata(first: FileState | None, second: FileState | None) -> bool:
    """Compare two states without reading content. The entries of a directory are not part of its state."""
    if first is None or second is None:
        return first is second
    if first.is_file:
        return first._replace(copy_path=None) == second._replace(copy_path=None)
    return (first.mode, first.symlink_target) == (second.mode, second.symlink_target)


def is_open_for_writing(path: str) -> bool | None:
    """Test whether any process has a writable descriptor or mapping of `path`. None means unknown.

    The kernel grants a read lease only if there is none, and by then it has queued every close event of the file.
    The calling process must ignore SIGIO, which a write during the brief lease would send.
    """
    status = read_status(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:  # another user's file, or a file system without leases
        return None
    finally:
        os.close(descriptor)
    return False
