"""Content-addressed storage of file contents, keyed by git blob id."""

import hashlib
import mmap
import os
import shutil
import sqlite3
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from workbench.workspace.changes.content_store import ContentUnavailableError, read_content
from workbench.workspace.changes.file_change import FileChange, FileContent, FileState, is_same_version
from workbench.workspace.changes.patch import compute_blob_id
from workbench.workspace.checkpoints.git_objects import GitObjectReader
from workbench.workspace.checkpoints.limits import MB

UNREADABLE_REASON = "it cannot be read"


class BlobStore:
    """The `ContentStore` for `FileState`: compressed blobs in the database, with the git repository as a fallback.

    Files over `max_blob_bytes`, and trees that undo has removed, are stored in `directory`.
    """

    def __init__(
        self, connection: sqlite3.Connection, git: GitObjectReader, directory: Path, max_blob_bytes: int
    ) -> None:
        self._connection, self._directory, self._max_blob_bytes = connection, directory, max_blob_bytes
        self.git = git

    @property
    def directory_bytes(self) -> int:
        """The size of the large files. Trees are not counted, because that would need a scan of each."""
        return sum(path.lstat().st_size for path in self._directory.glob("*"))

    def put_blob(self, data: bytes) -> str:
        """Store `data` and return its blob id."""
        blob_id = compute_blob_id(data)
        if self._read_stored_blob(blob_id) is None:
            self._connection.execute("REPLACE INTO copies VALUES (?, ?)", (blob_id, zlib.compress(data, 1)))
        return blob_id

    def read_data(self, version: FileState) -> bytes:
        if version.skip_reason:
            raise ContentUnavailableError(version.skip_reason)
        if version.is_large:
            raise ContentUnavailableError(f"it is larger than {self._max_blob_bytes // MB} MB")
        return bytes(self.map_data(version))

    def map_data(self, version: FileState) -> bytes | memoryview:
        if version.skip_reason:
            raise ContentUnavailableError(version.skip_reason)
        if (data := self._read_stored_blob(version.blob_id)) is not None:
            return data
        with suppress(OSError, ValueError), (self._directory / version.blob_id).open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if (data := self.git.read_blob(version.blob_id)) is None:
            raise ContentUnavailableError("its saved copy is missing")
        return data

    def create_version(self, data: bytes, mode: int) -> FileState:
        return FileState(mode, self.put_blob(data))

    def matches_path(self, version: FileState, path: Path) -> bool:
        """Also store the content at `path`, which is about to be replaced. Raise `OSError` if it cannot be stored."""
        return is_same_version(self.preserve_file_state(path), version)

    def adopt_file(self, copy_path: Path) -> FileState:
        """Store the content of `copy_path`, a private file on the store's file system that is never written again."""
        if not os.access(copy_path, os.R_OK):
            copy_path.chmod(0o600)
        state = self._read_file_state(copy_path, copy_path.lstat())
        if state.is_large:
            self._directory.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileExistsError):
                try:
                    (self._directory / state.blob_id).hardlink_to(copy_path)
                except PermissionError:  # the file system has no hard links
                    copy_path.replace(self._directory / state.blob_id)
        return state

    def preserve_file_state(self, path: Path) -> FileState | None:
        """Do what `capture_file_state` does, and copy a large file too. Raise `OSError` if that fails."""
        state = self.capture_file_state(path)
        if not (state and state.is_large) or (self._directory / state.blob_id).exists():
            return state
        self._directory.mkdir(mode=0o700, exist_ok=True)
        copy_path = self._directory / "incomplete"
        try:
            copy_path.unlink(missing_ok=True)
            return replace(state, blob_id=self.adopt_file(shutil.copyfile(path, copy_path)).blob_id)
        finally:
            copy_path.unlink(missing_ok=True)

    def prepare_tree_path(self, state: FileState) -> Path:
        """Return the path at which the tree `state` is stored, after creating its parent directory."""
        self._directory.mkdir(mode=0o700, exist_ok=True)
        return self._directory / _get_stored_name(state)

    def load_change(self, change: FileChange[FileState]) -> FileChange:
        """Return `change` with the content of both sides in memory, or raise `ContentUnavailableError`."""
        before, after = (
            FileContent(b"" if side.is_directory else self.read_data(side), side.mode) if side else None
            for side in (change.before, change.after)
        )
        return FileChange(change.path, before, after, change.conflict_reason)

    def capture_file_state(self, path: Path) -> FileState | None:
        """Return the state of `path`, or None if nothing exists there. Store its content unless it is large."""
        try:
            status = path.lstat()
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError:
            return FileState(0, skip_reason=UNREADABLE_REASON)
        if stat.S_ISDIR(status.st_mode):
            return FileState(status.st_mode)
        with suppress(OSError):
            return self._read_file_state(path, status)
        return FileState(status.st_mode, skip_reason=UNREADABLE_REASON, fingerprint=compute_fingerprint(status))

    def delete_unreferenced(self, referenced_states: Iterable[FileState]) -> None:
        referenced_ids = set(map(_get_stored_name, referenced_states))
        for path in list(self._directory.glob("*")):
            if path.name not in referenced_ids:
                shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
        unreferenced_rows = [
            row for row in self._connection.execute("SELECT id FROM copies") if row[0] not in referenced_ids
        ]
        self._connection.executemany("DELETE FROM copies WHERE id = ?", unreferenced_rows)

    def _read_file_state(self, path: Path, status: os.stat_result) -> FileState:
        fingerprint = compute_fingerprint(status)
        if not (stat.S_ISREG(status.st_mode) and status.st_size > self._max_blob_bytes):
            return FileState(status.st_mode, self.put_blob(read_content(path, status)), fingerprint=fingerprint)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % status.st_size))
        return FileState(status.st_mode, digest.hexdigest(), fingerprint=fingerprint, is_large=True)

    def _read_stored_blob(self, blob_id: str) -> bytes | None:
        row = self._connection.execute("SELECT data FROM copies WHERE id = ?", (blob_id,)).fetchone()
        with suppress(zlib.error):  # a corrupt blob fails its checksum
            return zlib.decompress(row[0]) if row else None
        return None


def _get_stored_name(state: FileState) -> str:
    return f"tree-{state.inode}-{state.tree_time_ns}" if state.tree_time_ns else state.blob_id


def compute_fingerprint(status: os.stat_result) -> int:
    """Return a hash of the inode, size and modification time in `status`."""
    return hash((status.st_ino, status.st_size, status.st_mtime_ns))
