"""A private SQLite file with versioned migrations, shared between threads and processes."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from workbench.core.errors import WorkbenchError
from workbench.system.locks import LOCK_TIMEOUT_S, acquire_lock


class SqliteDatabase:
    """One connection, opened on first use, that any thread may use. A subclass sets the class variables."""

    migrations: ClassVar[Sequence[str]]  # script N upgrades `user_version` N to N + 1
    error_type: ClassVar[type[WorkbenchError]]  # raised for every failure
    application_id: ClassVar[int] = 0
    creation_pragmas: ClassVar[str] = ""  # those that SQLite accepts only while the file is empty
    connection_pragmas: ClassVar[str] = ""
    busy_timeout_s: ClassVar[float] = LOCK_TIMEOUT_S

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def fetch_rows(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        with self._use_connection("read") as connection:
            return connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Exclude other threads and other writing processes. Commit on exit, or roll back if the body raises."""
        with self._use_connection("save to") as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            # A newer instance may have migrated the file since it was opened.
            self._reject_newer_schema(connection.execute("PRAGMA user_version").fetchone()[0])
            yield connection

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()

    @contextmanager
    def _use_connection(self, operation: str) -> Iterator[sqlite3.Connection]:
        """Hold the thread lock, and convert OS and SQLite errors to an `error_type` that names `operation`."""
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                yield self._connection
        except (OSError, sqlite3.Error) as error:
            is_corrupt = getattr(error, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT")
            hint = " The file was not modified. Move it away to start a new one." if is_corrupt else ""
            raise self.error_type(f"Cannot {operation} {self.path}: {error}.{hint}") from None

    def _connect(self) -> sqlite3.Connection:
        # Create it only if absent: closing any descriptor of the file would release this process's locks on it.
        with suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)
        connection = sqlite3.connect(
            self.path, timeout=self.busy_timeout_s, isolation_level=None, check_same_thread=False
        )
        try:
            if self._read_schema_version(connection) < len(self.migrations):
                self._apply_migrations(connection)
            # With a write-ahead log, NORMAL survives a killed process without an fsync on each commit.
            connection.executescript(
                f"PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; {self.connection_pragmas}"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def _read_schema_version(self, connection: sqlite3.Connection) -> int:
        """Return `user_version`. Raise `error_type` if the file belongs to another program or a newer release."""
        version, application_id, has_tables = connection.execute(
            "SELECT *, EXISTS (SELECT 1 FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if has_tables and application_id != self.application_id:
            raise self.error_type(f"{self.path} is another program's database. Move it away to start a new one.")
        self._reject_newer_schema(version)
        return int(version)

    def _reject_newer_schema(self, version: int) -> None:
        if version > len(self.migrations):
            raise self.error_type(
                f"{self.path} was written by a newer omd-tui. Upgrade, or set OMD_HOME to another directory."
            )

    def _apply_migrations(self, connection: sqlite3.Connection) -> None:
        try:
            # SQLite does not wait for other connections when the journal mode changes, so a separate lock is needed.
            with acquire_lock(str(self.path)):
                connection.executescript(f"{self.creation_pragmas}; PRAGMA journal_mode = WAL")
                for version in range(self._read_schema_version(connection), len(self.migrations)):
                    header = f"PRAGMA application_id = {self.application_id}; PRAGMA user_version = {version + 1}"
                    connection.executescript(f"BEGIN IMMEDIATE; {self.migrations[version]}; {header}; COMMIT")
        except WorkbenchError as error:
            raise self.error_type(str(error)) from None
