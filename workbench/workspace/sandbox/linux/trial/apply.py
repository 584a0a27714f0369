"""Writes a trial's changes to the real files."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

from workbench.core.commands import FileType, PathChange, PathState
from workbench.workspace.generated_paths import DEPENDENCY_NAMES


def apply_changes(changes: Iterable[PathChange]) -> None:
    """Each file is replaced atomically. A directory is kept if it holds anything that is not being deleted."""
    parents_first = sorted(changes, key=lambda change: str(change.path))
    verified_directories: set[Path] = set()
    for change in reversed(parents_first):
        if change.before and (change.after is None or change.after.type != change.before.type):
            _remove_entry(change.path, change.before)
    for change in parents_first:
        if change.after:
            if change.path.parent not in verified_directories:
                _reject_symlinks(change.path.parent)
                change.path.parent.mkdir(parents=True, exist_ok=True)
                verified_directories.add(change.path.parent)
            if change.before or not _move_new_file(change.path, change.after):
                _write_entry(change.path, change.after)
    for change in reversed(parents_first):  # last, since a directory's mode may forbid writing in it
        if change.after and change.after.type == FileType.DIRECTORY:
            change.path.chmod(change.after.mode | (change.path.stat().st_mode & stat.S_ISGID))


def _reject_symlinks(directory: Path) -> None:
    if directory.resolve() != directory:
        raise OSError(errno.ELOOP, "Refusing to write through a symlink", str(directory))


def _remove_entry(path: Path, state: PathState) -> None:
    _reject_symlinks(path.parent)
    if state.type != FileType.DIRECTORY:
        path.unlink(missing_ok=True)
    elif os.path.lexists(path) and not any(path.iterdir()):
        path.rmdir()


def _move_new_file(path: Path, state: PathState) -> bool:
    """Move a new file of a dependency directory to `path`, which is faster than a copy. Return whether that worked."""
    if state.type != FileType.FILE or DEPENDENCY_NAMES.isdisjoint(str(path).split("/")):
        return False
    status = state.content_path.lstat()
    if status.st_nlink > 1 or stat.S_IMODE(status.st_mode) != state.mode:
        return False
    try:
        state.content_path.rename(path)
    except OSError:  # such as EXDEV, if /var/tmp is another file system
        return False
    return True


def _write_entry(path: Path, state: PathState) -> None:
    if state.type == FileType.DIRECTORY:
        path.mkdir(exist_ok=True)
        _reject_symlinks(path)
        return
    temporary_path = path.with_name(f".omd-{secrets.token_hex(6)}")
    try:
        shutil.copyfile(state.content_path, temporary_path, follow_symlinks=False)
        if state.type == FileType.FILE:
            source = state.content_path.stat()
            os.utime(temporary_path, ns=(source.st_atime_ns, source.st_mtime_ns))  # caches were built against it
            temporary_path.chmod(state.mode)
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise
