"""The SQLite file that contains conversations and usage."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.storage.migrations import MIGRATIONS
from workbench.system.paths import ensure_data_directory
from workbench.system.sqlite import SqliteDatabase


class StorageError(WorkbenchError):
    """The conversation database cannot be read or written."""


class ConversationDatabase(SqliteDatabase):
    """The database of all projects' conversations and usage. The constructor opens it, or raises StorageError."""

    migrations = MIGRATIONS
    error_type = StorageError
    application_id = int.from_bytes(b"omdt")
    connection_pragmas = "PRAGMA secure_delete = ON"

    def __init__(self, path: Path | None = None) -> None:
        super().__init__(path or ensure_data_directory() / "omd.db")
        self.write_error = ""  # the error message of the latest transaction, or "" if it succeeded
        with self._use_connection("open"):
            pass

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Run a write transaction, and record its outcome in `write_error`."""
        with self._lock:
            try:
                with super().transaction() as connection:
                    yield connection
            except StorageError as error:
                self.write_error = str(error)
                raise
            self.write_error = ""

    def truncate_wal(self) -> None:
        """Empty the write-ahead log, which still contains deleted pages. Wait at most a second for other readers."""
        with self._use_connection("save to"), closing(sqlite3.connect(self.path, timeout=1)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def get_project_key(root: Path) -> str:
    """Return the database key for `root`. Undecodable bytes are escaped, because SQLite accepts only valid text."""
    return os.fsencode(root.resolve()).decode(errors="backslashreplace")
