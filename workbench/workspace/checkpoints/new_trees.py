"""New dependency directories. Each is one change: undo moves it into the store whole, and redo moves it back."""

import os
import time
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from workbench.workspace.changes.apply import FileChangedError
from workbench.workspace.changes.file_change import FileChange, FileState, is_same_version
from workbench.workspace.checkpoints.blob_store import BlobStore
from workbench.workspace.generated_paths import is_cache_name
from workbench.workspace.workspace import has_symlink_ancestor

type Delta = FileChange[FileState]


def create_tree_state(mode: int, inode: int = 0) -> FileState:
    """Return the state of a directory whose entire present content belongs to one change."""
    return FileState(mode, inode=inode, tree_time_ns=time.time_ns())


def is_tree(state: FileState | None) -> bool:
    return bool(state and state.tree_time_ns)


def iter_parent_paths(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def is_within_any(path: str, directories: Container[str]) -> bool:
    """Return whether `path` is one of `directories` or is under one."""
    return bool(directories) and (path in directories or any(p in directories for p in iter_parent_paths(path)))


def separate_new_trees(deltas: Iterable[Delta]) -> tuple[list[Delta], dict[str, Delta]]:
    """Return the ordinary `deltas`, and by path those that created a tree which still exists after the last delta.

    Later changes inside a tree are in neither, because reverting its creation reverts them too.
    """
    ordinary_deltas: list[Delta] = []
    trees: dict[str, Delta] = {}
    for delta in deltas:
        if delta.path in trees and not (delta.after and delta.after.is_directory):
            del trees[delta.path]
            if delta.after:
                ordinary_deltas.append(FileChange(delta.path, None, delta.after, delta.conflict_reason))
        elif not is_within_any(delta.path, trees):
            if is_tree(delta.after) and delta.before is None:
                trees[delta.path] = delta
            else:
                ordinary_deltas.append(delta)
    return ordinary_deltas, trees


def find_foreign_file(root: Path, tree_path: str, recorded_deltas: Iterable[Delta], blobs: BlobStore) -> str | None:
    """Return a file under `tree_path` whose state none of `recorded_deltas` produced, or None. Caches do not count."""
    tree_times: dict[str, int] = {}
    recorded_states: dict[str, list[FileState]] = {}
    for delta in recorded_deltas:
        if delta.after:
            recorded_states.setdefault(delta.path, []).append(delta.after)
            tree_times[delta.path] = max(tree_times.get(delta.path, 0), delta.after.tree_time_ns)
    pending = [(tree_path, 0)]
    while pending:
        directory, parent_time_ns = pending.pop()
        time_ns = max(parent_time_ns, tree_times.get(directory, 0))
        for entry in list(os.scandir(root / directory)):
            path, is_directory = f"{directory}/{entry.name}", entry.is_dir(follow_symlinks=False)
            if is_cache_name(entry.name, is_directory):
                continue
            if is_directory:
                pending.append((path, time_ns))
                continue
            status = entry.stat(follow_symlinks=False)
            # A package manager's hard link from another project changes the ctime.
            if (status.st_mtime_ns if status.st_nlink > 1 else status.st_ctime_ns) > time_ns:
                current = blobs.capture_file_state(root / path)
                if not any(is_same_version(current, state) for state in recorded_states.get(path, ())):
                    return path
    return None


def move_tree(root: Path, change: Delta, blobs: BlobStore) -> Delta:
    """Move the tree of `change` into the store or back out of it, and return the delta to record."""
    path = root / change.path
    if has_symlink_ancestor(path):
        raise OSError("a parent directory is now a symbolic link")
    if change.before:
        if not path.is_dir(follow_symlinks=False):
            raise FileChangedError("it changed after the diff was prepared")
        path.move(blobs.prepare_tree_path(change.before))
        return change
    assert change.after
    if os.path.lexists(path):
        raise FileChangedError("something else was created at its path since")
    if not (stored_path := blobs.prepare_tree_path(change.after)).is_dir():
        raise OSError("its saved copy is missing")
    stored_path.move(path)
    return FileChange(change.path, None, create_tree_state(change.after.mode))
