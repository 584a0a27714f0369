"""Captures the state of directory entries, and stores their content within the limits."""

import os
import stat
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from workbench.system.file_io import get_stable_ctime
from workbench.workspace.changes.content_store import read_content
from workbench.workspace.changes.file_change import FileState
from workbench.workspace.changes.patch import compute_blob_id
from workbench.workspace.checkpoints.blob_store import UNREADABLE_REASON, BlobStore, compute_fingerprint
from workbench.workspace.checkpoints.limits import MB, CheckpointLimits
from workbench.workspace.search.gitignore import VCS_DIRECTORY_NAMES, IgnoreRules

IGNORED_REASON = "it is ignored"
EXCLUDED_REASON = "undo never touches it"
STILL_RUNNING_REASON = "it outlived the turn, and whatever it wrote after that stays"
NEVER_COPIED_REASONS = (IGNORED_REASON, EXCLUDED_REASON, STILL_RUNNING_REASON)
_STORE_FULL_REASON = "the store had no room for a copy"
_SMALL_FILE_BYTES = 256_000


class CheckpointScope(Struct, frozen=True):
    """The workspace that undo covers, with its exclusions and limits."""

    root: Path
    is_secret: Callable[[Path], bool]
    data_directories: frozenset[str]  # omd-tui's own data, in case it is inside the workspace
    limits: CheckpointLimits
    list_roots: Callable[[], Sequence[Path]]  # `root` and the added directories, which only observed commands cover

    def to_relative_path(self, path: Path) -> str:
        """Return `path` as the journal stores it: relative to `root`, or absolute if it is outside."""
        prefix = f"{self.root.as_posix().rstrip('/')}/"  # `Path.relative_to` is too slow for an installation's files
        return "." if path == self.root else path.as_posix().removeprefix(prefix)


class CachedFileState(Struct, frozen=True, array_like=True, gc=False):
    """A path's state in the snapshot. The field order is stored."""

    entry: FileState
    changed_at: int = 0  # zero if the file must be read again next time
    stored_bytes: int = 0  # bytes that count towards the snapshot's limit


class FileCapturer:
    """Captures directory entries during one scan, and tracks the remaining storage budget."""

    def __init__(self, scope: CheckpointScope, blobs: BlobStore, snapshot_bytes: int, stored_bytes: int) -> None:
        self._scope, self._blobs = scope, blobs
        self._snapshot_bytes_left = scope.limits.max_snapshot_bytes - snapshot_bytes
        self._store_bytes_left = scope.limits.max_total_bytes - stored_bytes
        # Copying a few changed files is faster than asking git whether it has them.
        self._always_copy_bytes_left = max(
            scope.limits.always_copy_bytes - snapshot_bytes, scope.limits.always_copy_bytes // 16
        )

    def capture_entry(
        self, item: os.DirEntry[str], status: os.stat_result, ignore: IgnoreRules, old: CachedFileState | None
    ) -> CachedFileState:
        mode, fingerprint, changed_at = status.st_mode, compute_fingerprint(status), get_stable_ctime(status)
        if item.name in VCS_DIRECTORY_NAMES or item.path in self._scope.data_directories:
            return CachedFileState(FileState(mode, skip_reason=EXCLUDED_REASON), changed_at)
        if stat.S_ISDIR(mode):
            return CachedFileState(
                FileState(
                    mode,
                    skip_reason=self._get_directory_skip_reason(item.path, status, ignore),
                    fingerprint=fingerprint,
                ),
                changed_at,
            )
        if old and old.entry.blob_id and (old.changed_at, old.entry.fingerprint) == (status.st_ctime_ns, fingerprint):
            return old
        if old:
            self._snapshot_bytes_left += old.stored_bytes
        path = Path(item.path)
        if skip_reason := self._get_file_skip_reason(path, status, ignore):
            return CachedFileState(FileState(mode, skip_reason=skip_reason, fingerprint=fingerprint), changed_at)
        try:
            blob_id, stored_bytes = self._store_content(path, status)
        except OSError:
            return CachedFileState(FileState(mode, skip_reason=UNREADABLE_REASON, fingerprint=fingerprint), changed_at)
        return CachedFileState(
            FileState(mode, blob_id, "" if blob_id else _STORE_FULL_REASON, fingerprint, status.st_ino),
            changed_at,
            stored_bytes,
        )

    def _is_ignored(self, path: str, ignore: IgnoreRules, is_directory: bool) -> bool:
        return (
            ignore.is_ignored(path.rpartition("/")[2], is_directory)
            and path not in self._blobs.git.tracked_ignored_paths
        )

    def _get_directory_skip_reason(self, path: str, status: os.stat_result, ignore: IgnoreRules) -> str:
        if self._is_ignored(path, ignore, is_directory=True):
            return IGNORED_REASON
        if not os.access(path, os.R_OK | os.X_OK):
            return UNREADABLE_REASON
        if status.st_size > (max_entries := self._scope.limits.max_paths):  # each entry takes more than a byte
            with os.scandir(path) as entries:
                if any(islice(entries, max_entries, None)):
                    return f"it has over {max_entries:,} entries"
        return ""

    def _get_file_skip_reason(self, path: Path, status: os.stat_result, ignore: IgnoreRules) -> str:
        # Secret files are usually ignored, and they cannot be regenerated.
        if self._is_ignored(str(path), ignore, is_directory=False) and not self._scope.is_secret(path):
            return IGNORED_REASON
        if status.st_size > self._scope.limits.max_file_bytes:
            return f"it is larger than {self._scope.limits.max_file_bytes // MB} MB"
        return "" if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else "it is not a regular file"

    def _store_content(self, path: Path, status: os.stat_result) -> tuple[str, int]:
        size = status.st_size
        reserved_bytes = self._scope.limits.max_snapshot_bytes // 2 if size > _SMALL_FILE_BYTES else 0
        fits = size <= min(self._snapshot_bytes_left - reserved_bytes, self._store_bytes_left)
        tracked = () if fits and size <= self._always_copy_bytes_left else self._blobs.git.tracked_blob_ids
        if not (fits or tracked):
            return "", 0
        data = read_content(path, status)
        if tracked and (blob_id := compute_blob_id(data)) in tracked:
            return blob_id, 0
        if not fits:
            return "", 0
        self._snapshot_bytes_left -= size
        self._store_bytes_left -= size
        self._always_copy_bytes_left -= size
        return self._blobs.put_blob(data), size
