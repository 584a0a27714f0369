"""The private SQLite database that holds one workspace's recorded changes and file contents."""

import sqlite3
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.system.sqlite import SqliteDatabase

_MIGRATIONS = (
    """
    CREATE TABLE acts (  -- a turn, an undo or a redo
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, conversation TEXT NOT NULL, turn TEXT,
        title TEXT NOT NULL, time REAL NOT NULL, undone_by INTEGER, UNIQUE (conversation, turn));
    CREATE TABLE steps (  -- an edit or a command
        id INTEGER PRIMARY KEY AUTOINCREMENT, act INTEGER NOT NULL REFERENCES acts ON DELETE CASCADE,
        running_since INTEGER);
    CREATE INDEX steps_by_act ON steps (act);
    CREATE INDEX running_steps ON steps (id) WHERE running_since IS NOT NULL;
    CREATE TABLE deltas (
        step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE, path BLOB NOT NULL,
        old BLOB NOT NULL, new BLOB NOT NULL, doubt TEXT NOT NULL DEFAULT '', PRIMARY KEY (step, path));
    CREATE TABLE folders (path BLOB PRIMARY KEY, outline BLOB NOT NULL, entries BLOB NOT NULL);
    CREATE TABLE snapshot AS SELECT '' AS edition;
    CREATE TABLE copies (id TEXT PRIMARY KEY, data BLOB NOT NULL)
    """,
)


class JournalError(WorkbenchError):
    """The undo journal cannot be read or written."""


class CheckpointDatabase(SqliteDatabase):
    """The undo journal's database. It is created on first use, and reopens if it is used after `close`."""

    migrations = _MIGRATIONS
    error_type = JournalError
    creation_pragmas = "PRAGMA auto_vacuum = FULL"
    connection_pragmas = "PRAGMA journal_size_limit = 4000000"
    busy_timeout_s = 60

    def __init__(self, directory: Path) -> None:
        super().__init__(directory / "journal.db")

    def close(self) -> None:
        with self._lock:
            super().close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.parent.chmod(0o700)
        return super()._connect()


def get_database_size(connection: sqlite3.Connection) -> int:
    """Return the number of bytes in use in the database."""
    page_count, free_page_count, page_size = connection.execute(
        "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    return int((page_count - free_page_count) * page_size)
