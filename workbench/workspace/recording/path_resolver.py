"""Translate a path argument from the caller's mount namespace to a path under one of the recorded roots."""

# This runs for every intercepted call, and Path objects are several times slower than strings.
# ruff: noqa: PTH115, PTH116

import errno
import os
from collections.abc import Iterable
from typing import NamedTuple

AT_FDCWD = -100
_MAX_SYMLINK_COUNT = 40
_PROC_SELF = "/proc/self"


class Location(NamedTuple):
    access_path: str  # reaches the file through the caller's mounts, from the supervisor
    host_path: str | None  # None outside the roots

    @property
    def caller_path(self) -> str:
        return self.access_path.partition("/root")[2]

    def join_path(self, relative_path: str) -> Location:
        return Location(f"{self.access_path}/{relative_path}", self.host_path and f"{self.host_path}/{relative_path}")


class PathResolver:
    """Recognises a root by device and inode, so it may be mounted anywhere, and an overlay on it is not the root."""

    def __init__(self, roots: Iterable[str]) -> None:
        self._roots = {_get_identity(os.stat(root)): root for root in roots}
        self._host_directories: dict[tuple[str, tuple[int, int]], str | None] = {}

    def resolve_path(self, thread_id: int, path: str, follow_symlink: bool) -> Location:
        """Resolve the absolute `path` as the kernel will for `thread_id`."""
        process = f"/proc/{thread_id}"
        directory, _, name = path.rstrip("/").rpartition("/")
        identity = _identify_canonical_directory(process, directory)
        if not identity or name in {".", ".."} or (follow_symlink and os.path.islink(f"{process}/root{path}")):
            directory, _, name = _canonicalize_path(process, path, follow_symlink).rpartition("/")
            identity = _get_identity(os.stat(f"{process}/root{directory}"))
        key = (directory, identity)
        if key not in self._host_directories:
            self._host_directories[key] = self._find_host_directory(process, directory)
        return Location(f"{process}/root{directory}", self._host_directories[key]).join_path(name)

    def _find_host_directory(self, process: str, directory: str) -> str | None:
        """Return the host path of `directory`, unless it is outside the roots or another mount hides that path."""
        identity = _get_identity(os.stat(f"{process}/root{directory}"))
        ancestor = directory
        while (root := self._roots.get(_get_identity(os.stat(f"{process}/root{ancestor}")))) is None:
            if not ancestor:
                return None
            ancestor = ancestor.rpartition("/")[0]
        host_directory = root + directory.removeprefix(ancestor)
        is_same = os.path.exists(host_directory) and _get_identity(os.stat(host_directory)) == identity
        return host_directory if is_same else None


def make_path_absolute(thread_id: int, dirfd: int, path: str) -> str:
    """Join `path` to the descriptor `dirfd` of `thread_id`. An empty `path` denotes `dirfd` itself."""
    if path.startswith("/"):
        return path
    base = os.readlink(f"/proc/{thread_id}/cwd" if dirfd == AT_FDCWD else f"/proc/{thread_id}/fd/{dirfd}")
    return f"{base.rstrip('/')}/{path}" if path else base


def _get_identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _identify_canonical_directory(process: str, directory: str) -> tuple[int, int] | None:
    """Return the identity of `directory` if its path has no symlink or dot component, which is the common case."""
    try:
        descriptor = os.open(f"{process}/root{directory}", os.O_PATH | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        return _get_identity(os.fstat(descriptor)) if os.readlink(f"/proc/self/fd/{descriptor}") == directory else None
    finally:
        os.close(descriptor)


def _canonicalize_path(process: str, path: str, follow_symlink: bool) -> str:
    """Expand symlinks one by one: the kernel would resolve absolute ones and /proc/self for the supervisor."""
    resolved = ""
    remaining = path.rstrip("/").split("/")[::-1]
    symlink_count = 0
    while remaining:
        name = remaining.pop()
        if name in {"", "."}:
            continue
        candidate = resolved.rpartition("/")[0] if name == ".." else f"{resolved}/{name}"
        if candidate in {_PROC_SELF, "/proc/thread-self"}:
            resolved = _PROC_SELF
            continue
        is_own_entry = candidate.startswith(f"{_PROC_SELF}/")
        access_path = process + candidate.removeprefix(_PROC_SELF) if is_own_entry else f"{process}/root{candidate}"
        if not (candidate and (remaining or follow_symlink) and os.path.islink(access_path)):
            resolved = candidate
            continue
        if (symlink_count := symlink_count + 1) > _MAX_SYMLINK_COUNT:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        target = os.readlink(access_path)
        remaining += reversed(target.split("/"))
        if target.startswith("/"):
            resolved = ""
    return resolved
