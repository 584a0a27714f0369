"""Writing file changes to disk without overwriting a concurrent edit or following a symlink."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.core.errors import ToolError
from workbench.system.file_io import write_file
from workbench.system.locks import lock_file
from workbench.workspace.changes.content_store import ContentStore, ContentUnavailableError
from workbench.workspace.changes.file_change import DEFAULT_PERMISSIONS_FLAG, FileChange, FileVersion, has_mode_changed
from workbench.workspace.workspace import has_symlink_ancestor


class FileChangedError(OSError):
    """A path no longer matches the `before` side of the change that was about to be applied."""


def apply_changes[V: FileVersion](
    root: Path, changes: Iterable[FileChange[V]], store: ContentStore[V]
) -> dict[str, str]:
    """Apply `changes` under `root`, and return the failure reason for each path that was left unchanged."""
    failures: dict[str, str] = {}
    ordered = sorted(changes, key=lambda change: change.path)
    for change in ordered:
        with record_failure(failures, change.path):
            _make_directory_writable(root / change.path, change.before)
    # Entries are removed before their directory and created after it.
    removals = [change for change in reversed(ordered) if change.after is None]
    for change in removals + [change for change in ordered if change.after]:
        with record_failure(failures, change.path):
            apply_change(root / change.path, change, store)
    # A directory's mode is set last, because it may be read-only.
    for change in reversed(ordered):
        if change.after and change.after.is_directory and change.path not in failures:
            with record_failure(failures, change.path):
                _set_mode(root / change.path, change.after.mode)
    return failures


def apply_change[V: FileVersion](path: Path, change: FileChange[V], store: ContentStore[V]) -> None:
    """Replace `change.before` with `change.after` at `path`, under the file lock.

    Raises `FileChangedError` if `path` does not match `change.before`, and `OSError` if it cannot be written.
    """
    if has_symlink_ancestor(path):
        raise OSError("a parent directory is now a symbolic link")
    old, new = change.before, change.after
    with lock_file(path, create_parents=old is None):
        if not _is_unchanged(path, old, store):
            raise FileChangedError("it changed after the diff was prepared")
        data = store.map_data(new) if new and not new.is_directory else b""
        if old and not (new and _can_reuse_path(path, old, new)):
            path.rmdir() if old.is_directory else path.unlink()
        if new is None:
            return
        if new.is_directory:
            path.mkdir(mode=_get_creation_mode(new), exist_ok=True)
        elif new.is_symlink:
            path.symlink_to(os.fsdecode(bytes(data)))
        else:
            if not (old and old.content_key == new.content_key and path.exists()):
                write_file(path, data, _get_creation_mode(new))
            _set_mode(path, new.mode)


@contextmanager
def record_failure(failures: dict[str, str], path: str) -> Iterator[None]:
    """Catch a failure to read, merge or write `path`, and store its reason in `failures`."""
    try:
        yield
    except (OSError, ToolError, ContentUnavailableError) as error:
        failures[path] = getattr(error, "strerror", None) or str(error)


def _is_unchanged[V: FileVersion](path: Path, expected: V | None, store: ContentStore[V]) -> bool:
    try:
        status = path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return expected is None
    if expected and expected.is_directory:
        return stat.S_ISDIR(status.st_mode)
    return expected is not None and store.matches_path(expected, path)


def _can_reuse_path(path: Path, old: FileVersion, new: FileVersion) -> bool:
    """Return whether `path` can be updated in place. After `ln -f other path`, that would also change `other`."""
    status = path.lstat()
    is_new_hard_link = new.is_file and status.st_nlink > 1 and new.inode not in (0, status.st_ino)
    return old.file_type == new.file_type and not new.is_symlink and not is_new_hard_link


def _get_creation_mode(version: FileVersion) -> int:
    """Return the permissions to create `version` with. Exact permissions are set afterwards, so it starts private."""
    mode = 0o777 if version.is_directory or version.mode & stat.S_IXUSR else 0o666
    return mode if version.mode & DEFAULT_PERMISSIONS_FLAG else mode & stat.S_IRWXU


def _make_directory_writable(path: Path, version: FileVersion | None) -> None:
    if version and version.is_directory and not has_symlink_ancestor(path) and path.lstat().st_mode == version.mode:
        _set_mode(path, version.mode | stat.S_IWUSR)


def _set_mode(path: Path, mode: int) -> None:
    if has_mode_changed(path.stat().st_mode, mode):
        path.chmod(stat.S_IMODE(mode))
