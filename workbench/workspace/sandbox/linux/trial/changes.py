"""Reads the exact write set from an overlay's upper directory."""

import filecmp
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from workbench.core.commands import FileType, PathChange, PathState


class DiffNode(Struct, frozen=True):
    """One path that the command may have written. `before` and `after` can turn out to be equal."""

    path: Path
    upper_path: Path
    before: PathState | None
    after: PathState | None
    is_opaque: bool = False  # whether the real children that the upper directory lacks are deleted

    @property
    def is_directory(self) -> bool:
        return _is_directory(self.after or self.before)

    def compute_change(self) -> PathChange | None:
        """Return the change to this path itself, or None if it was only copied up."""
        return None if _have_same_content(self.before, self.after) else PathChange(self.path, self.before, self.after)

    def has_new_mtime(self) -> bool:
        if not (self.before and self.after) or self.is_directory:
            return False
        return self.path.lstat().st_mtime_ns != self.upper_path.lstat().st_mtime_ns

    def iter_children(self) -> Iterator[DiffNode]:
        if not (_is_directory(self.before) or _is_directory(self.after)):
            return
        upper_names = set(_list_names(self.after))
        deleted_names = _list_names(self.before) if self.is_opaque or not _is_directory(self.after) else []
        for name in sorted(upper_names.union(deleted_names)):
            path, upper_path = self.path / name, self.upper_path / name
            before = read_file_state(path) if _is_directory(self.before) else None
            after = _read_upper_state(upper_path) if name in upper_names else None
            is_opaque = _is_directory(after) and (self.is_opaque or is_opaque_directory(upper_path))
            yield DiffNode(path, upper_path, before, after, is_opaque)

    def iter_changes(self) -> Iterator[PathChange]:
        """Yield the changes to this path and all under it, parents first."""
        pending = [self]
        while pending:
            node = pending.pop()
            if change := node.compute_change():
                yield change
            pending += reversed(list(node.iter_children()))


def create_root_node(directory: Path, upper_directory: Path) -> DiffNode:
    return DiffNode(directory, upper_directory, read_file_state(directory), _read_upper_state(upper_directory))


def read_file_state(path: Path) -> PathState | None:
    """Return None for a missing path, a whiteout, a socket or a FIFO."""
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError, NotADirectoryError:
        return None
    file_types = {stat.S_IFREG: FileType.FILE, stat.S_IFDIR: FileType.DIRECTORY, stat.S_IFLNK: FileType.SYMLINK}
    file_type = file_types.get(stat.S_IFMT(mode))
    return PathState(file_type, mode & 0o777, path) if file_type else None


def is_opaque_directory(upper_path: Path) -> bool:
    """Return whether the directory replaces the one below it, as after `rm -r` and `mkdir`."""
    name = "user.overlay.opaque"
    return name in os.listxattr(upper_path) and os.getxattr(upper_path, name) == b"y"


def _read_upper_state(path: Path) -> PathState | None:
    """Also grants the owner access, which the command may have revoked. The state keeps the command's mode."""
    state = read_file_state(path)
    if state and state.type != FileType.SYMLINK:
        required_mode = stat.S_IRWXU if state.type == FileType.DIRECTORY else stat.S_IRUSR
        if state.mode & required_mode != required_mode:
            path.chmod(state.mode | required_mode)
    return state


def _is_directory(state: PathState | None) -> bool:
    return state is not None and state.type == FileType.DIRECTORY


def _list_names(state: PathState | None) -> list[str]:
    return os.listdir(state.content_path) if state and _is_directory(state) else []  # noqa: PTH208 (Path is slow)


def _have_same_content(before: PathState | None, after: PathState | None) -> bool:
    if before is None or after is None:
        return before is after
    if (before.type, before.mode) != (after.type, after.mode):
        return False
    if before.type == FileType.SYMLINK:
        return before.content_path.readlink() == after.content_path.readlink()
    return before.type == FileType.DIRECTORY or filecmp.cmp(before.content_path, after.content_path, shallow=False)
