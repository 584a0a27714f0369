"""The last observed state of the workspace. A refresh costs one `lstat` for each path and returns what changed."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct, msgpack

from workbench.core.text import generate_id
from workbench.system.file_io import get_stable_ctime
from workbench.workspace.changes.file_change import FileChange, FileState, is_same_version
from workbench.workspace.checkpoints.blob_store import BlobStore
from workbench.workspace.checkpoints.database import get_database_size
from workbench.workspace.checkpoints.file_capture import (
    IGNORED_REASON,
    CachedFileState,
    CheckpointScope,
    FileCapturer,
)
from workbench.workspace.search.gitignore import IgnoreRules, to_directory_prefix
from workbench.workspace.search.walk import DirectoryWalk, VisitedDirectory

_ENTRIES_DECODER = msgpack.Decoder(dict[bytes, CachedFileState])


class DirectoryFingerprint(Struct, frozen=True, array_like=True, gc=False):
    """The data needed to detect that a directory is unchanged without loading its entries. The field order is
    stored.
    """

    stamp: int
    names: bytes  # joined by slashes
    subdirectories: tuple[bytes, ...]
    reserved_stamp: int  # unused; released records have a field at this index and the next
    reserved_names: tuple[bytes, ...]
    is_repository: bool
    has_rules: bool
    stored_bytes: int
    count: int
    ignored_subdirectories: frozenset[bytes] = frozenset()  # entered only for the files that git tracks in them


class WorkspaceSnapshot:
    """The snapshot, which all instances share through the database and each caches between commands."""

    def __init__(self, scope: CheckpointScope) -> None:
        self._scope = scope
        self._version: str | None = None
        self._fingerprints: dict[bytes, DirectoryFingerprint] = {}
        self.is_complete = True

    def refresh(
        self, connection: sqlite3.Connection, blobs: BlobStore, should_yield: Callable[[], bool]
    ) -> list[FileChange[FileState]]:
        """Update the snapshot and return the changes since the last refresh."""
        (version,) = connection.execute("SELECT edition FROM snapshot").fetchone()
        if version != self._version:
            rows = connection.execute("SELECT path, outline FROM folders")
            self._fingerprints = {
                path: msgpack.decode(fingerprint, type=DirectoryFingerprint) for path, fingerprint in rows
            }
        self._version = generate_id()  # if the transaction fails, the mismatch invalidates the cache
        connection.execute("UPDATE snapshot SET edition = ?", (self._version,))
        walk = _SnapshotScan(self._scope, self._fingerprints, connection, blobs)
        self.is_complete = walk.run(should_yield)
        return walk.deltas


def iter_snapshot_states(connection: sqlite3.Connection) -> Iterator[FileState]:
    for (entries,) in connection.execute("SELECT entries FROM folders"):
        yield from (cached.entry for cached in _ENTRIES_DECODER.decode(entries).values())


class _SnapshotScan:
    """One breadth-first scan of the workspace."""

    def __init__(
        self,
        scope: CheckpointScope,
        fingerprints: dict[bytes, DirectoryFingerprint],
        connection: sqlite3.Connection,
        blobs: BlobStore,
    ) -> None:
        self._scope, self._fingerprints, self._connection = scope, fingerprints, connection
        self._root_prefix = to_directory_prefix(scope.root)
        self._capturer = FileCapturer(
            scope,
            blobs,
            sum(fingerprint.stored_bytes for fingerprint in fingerprints.values()),
            get_database_size(connection),
        )
        self._path_count = sum(fingerprint.count for fingerprint in fingerprints.values())
        self._created: set[bytes] = set()
        self.deltas: list[FileChange[FileState]] = []

    def run(self, should_yield: Callable[[], bool]) -> bool:
        """Scan the workspace, and return whether every directory was reached within the limits."""
        limits, complete = self._scope.limits, True
        deadline = time.monotonic() + limits.scan_timeout_s
        walk = DirectoryWalk(self._scope.root, self._scope.root)
        for visited in walk:
            directory, path = os.fsencode(visited.prefix), visited.path
            if directory not in self._fingerprints and (
                self._path_count > limits.max_paths or time.monotonic() > deadline or should_yield()
            ):
                complete = False
                continue
            with suppress(OSError):  # it was just removed, which the next scan of its parent detects
                ignore = self._get_rules_if_unchanged(directory, visited) or self._rescan_directory(directory, visited)
                fingerprint, ignore_all = self._fingerprints[directory], IgnoreRules(path, ((path, b"*"),))
                for subdirectory in fingerprint.subdirectories:
                    is_ignored = subdirectory in fingerprint.ignored_subdirectories
                    walk.enqueue_directory(os.fsdecode(subdirectory), ignore_all if is_ignored else ignore)
        return complete

    def _get_rules_if_unchanged(self, directory: bytes, visited: VisitedDirectory) -> IgnoreRules | None:
        if not (fingerprint := self._fingerprints.get(directory)):
            return None
        ignore = visited.parent_rules.enter_directory(visited.path, fingerprint.is_repository, fingerprint.has_rules)
        descriptor, lstat = os.open(visited.path, os.O_RDONLY), os.lstat
        try:
            status = os.fstat(descriptor)
            times = [lstat(name, dir_fd=descriptor).st_ctime_ns for name in fingerprint.names.split(b"/") if name]
        except FileNotFoundError:
            return None
        finally:
            os.close(descriptor)
        return (
            ignore if hash((ignore.checksum, status.st_ino, status.st_ctime_ns, *times)) == fingerprint.stamp else None
        )

    def _rescan_directory(self, directory: bytes, visited: VisitedDirectory) -> IgnoreRules:
        status = os.stat(visited.path)  # noqa: PTH116
        changed_at = get_stable_ctime(status)
        items, ignore = visited.scan_entries()
        old, new = self._load_entries(directory), {}
        for item in items.values():
            name = os.fsencode(item.name)
            with suppress(FileNotFoundError):
                new[name] = self._capturer.capture_entry(item, item.stat(follow_symlinks=False), ignore, old.get(name))
        # Entries of a directory scanned for the first time are new only if the directory itself is.
        if directory in self._fingerprints or directory in self._created:
            for name in old.keys() | new.keys():
                before, after = (side[name].entry if name in side else None for side in (old, new))
                self._compare_states(directory + name, before, after)
        self._path_count += len(new) - len(old)
        stamp = hash((ignore.checksum, status.st_ino, changed_at, *(cached.changed_at for cached in new.values())))
        self._save_directory(directory, stamp, ignore, new)
        return ignore

    def _compare_states(
        self, path: bytes, before: FileState | None, after: FileState | None, report: bool = True
    ) -> None:
        if report and not is_same_version(before, after):
            self.deltas.append(FileChange(os.fsdecode(path), before, after))
        if _is_scanned_directory(after) and not (before and before.is_directory):
            self._created.add(path + b"/")
        elif _is_scanned_directory(before) and not _is_scanned_directory(after):
            for name, cached in self._load_entries(path + b"/").items():
                child = path + b"/" + name
                is_deleted = not (after and after.is_directory) or (
                    after.skip_reason == IGNORED_REASON and not os.path.lexists(self._root_prefix + os.fsdecode(child))
                )
                self._compare_states(
                    child, cached.entry, None if is_deleted else after, report=is_deleted
                )  # otherwise it still exists but is no longer scanned
            self._fingerprints.pop(path + b"/", None)
            self._connection.execute("DELETE FROM folders WHERE path = ?", (path + b"/",))

    def _load_entries(self, directory: bytes) -> dict[bytes, CachedFileState]:
        row = self._connection.execute("SELECT entries FROM folders WHERE path = ?", (directory,)).fetchone()
        return _ENTRIES_DECODER.decode(row[0]) if row else {}

    def _save_directory(
        self, directory: bytes, stamp: int, ignore: IgnoreRules, entries: dict[bytes, CachedFileState]
    ) -> None:
        scanned = [name for name, cached in entries.items() if _is_scanned_directory(cached.entry)]
        self._fingerprints[directory] = fingerprint = DirectoryFingerprint(
            stamp,
            names=b"/".join(entries),
            subdirectories=tuple(directory + name + b"/" for name in scanned),
            reserved_stamp=0,
            reserved_names=(),
            is_repository=b".git" in entries,
            has_rules=b".gitignore" in entries,
            stored_bytes=sum(cached.stored_bytes for cached in entries.values()),
            count=len(entries),
            ignored_subdirectories=frozenset(
                directory + name + b"/" for name in scanned if ignore.is_ignored(os.fsdecode(name), True)
            ),
        )
        row = (directory, msgpack.encode(fingerprint), msgpack.encode(entries))
        self._connection.execute("REPLACE INTO folders VALUES (?, ?, ?)", row)


def _is_scanned_directory(entry: FileState | None) -> bool:
    return entry is not None and entry.is_directory and not entry.skip_reason
