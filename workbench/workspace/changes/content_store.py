"""How merging and applying access a version's content, so that both work in memory and on a blob store."""

import os
import stat
from pathlib import Path
from typing import Protocol

from workbench.system.file_io import MAX_FILE_BYTES, read_file
from workbench.workspace.changes.file_change import FileContent, FileVersion, has_mode_changed
from workbench.workspace.changes.patch import to_git_mode
from workbench.workspace.workspace import has_symlink_ancestor


class ContentUnavailableError(Exception):
    """A version's content cannot be provided. The message gives the reason."""


class ContentStore[V: FileVersion](Protocol):
    """Access to the content of versions of type `V`."""

    def read_data(self, version: V) -> bytes:
        """Return the content of `version`, or raise `ContentUnavailableError`."""

    def map_data(self, version: V) -> bytes | memoryview:
        """Return the content like `read_data`, but also that of a large file, which is not loaded into memory."""

    def create_version(self, data: bytes, mode: int) -> V:
        """Return a version with `data` and `mode`."""

    def matches_path(self, version: V, path: Path) -> bool:
        """Return whether the file or symlink at `path` has the content and mode of `version`."""


class MemoryContentStore:
    """The `ContentStore` for `FileContent`, which contains its own data."""

    def read_data(self, version: FileContent) -> bytes:
        return version.data

    def map_data(self, version: FileContent) -> bytes:
        return version.data

    def create_version(self, data: bytes, mode: int) -> FileContent:
        return FileContent(data, mode)

    def matches_path(self, version: FileContent, path: Path) -> bool:
        status = path.lstat()
        return not has_mode_changed(version.mode, status.st_mode) and read_content(path, status) == version.data


MEMORY_STORE = MemoryContentStore()


def read_file_content(path: Path) -> FileContent | None:
    """Return the file or symlink at `path` with its git mode, or None if there is none or a parent is a symlink."""
    if not os.path.lexists(path) or has_symlink_ancestor(path):
        return None
    status = path.lstat()
    if status.st_size > MAX_FILE_BYTES:
        raise OSError(f"{path.name} is larger than {MAX_FILE_BYTES // 10**6} MB. Name generated files in .gitignore")
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return None
    return FileContent(read_content(path, status), to_git_mode(status.st_mode))


def read_content(path: Path, status: os.stat_result) -> bytes:
    """Return the data of the file at `path`, or its target if `status` says that it is a symlink."""
    if stat.S_ISLNK(status.st_mode):
        return os.fsencode(os.readlink(path))  # noqa: PTH115 (Path.readlink would normalize the target)
    if (data := read_file(path)) is None:
        raise FileNotFoundError(path)
    return data
