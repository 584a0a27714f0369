"""Persists one conversation's events as they occur."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, cast

import msgspec

from workbench.core.events import ConversationRewound, Event, RequestFinished, TurnStarted
from workbench.core.text import sanitize_text, transform_strings, truncate_line
from workbench.storage.database import ConversationDatabase, StorageError
from workbench.storage.search_index import clear_index, index_event, load_first_prompt
from workbench.storage.usage import record_request
from workbench.system.locks import LockTimeoutError, acquire_lock

MAX_TITLE_CHARS = 100
OPEN_ELSEWHERE_MESSAGE = "That conversation is open in another window. Close it there first."
_decoder = msgspec.json.Decoder(Event)


class _PendingEvent(NamedTuple):
    event: Event
    body: bytes


class EventLog:
    """The single writer of a conversation's events. Nothing is stored before the first turn or `save`."""

    def __init__(
        self,
        database: ConversationDatabase,
        id: str,
        project: str,
        forked_from: str | None = None,
        inherited_events: Iterable[Event] = (),
    ) -> None:
        self.id = id
        self.project = project  # the directory in which the conversation started
        self.forked_from = forked_from
        self._database = database
        self._mutex = threading.Lock()
        self._writer_lock: ExitStack | None = None
        self._is_started = False
        self._stored_count = 0
        self._pending_events = [_PendingEvent(event, _encode_redacted(event)) for event in inherited_events]
        self._pending_requests: list[RequestFinished] = []  # excludes inherited events, which are already billed

    def load_events(self) -> list[Event]:
        with self._mutex:
            return load_stored_events(self._database, self.id) + [
                _decoder.decode(body) for _, body in self._pending_events
            ]

    def append(self, event: Event) -> None:
        """Commit `event`. If the write raises, the event stays buffered and is retried with the next one."""
        if not event.is_persistent:
            return
        body = _encode_redacted(event)
        with self._mutex:
            self._pending_events.append(_PendingEvent(event, body))
            if isinstance(event, TurnStarted):
                self._is_started = True
            elif isinstance(event, RequestFinished):
                self._pending_requests.append(event)
            self._flush_pending()

    def save(self) -> None:
        """Store the conversation now, even if it has no turn yet."""
        with self._mutex:
            is_new, self._is_started = not self._is_started, True
            self._flush_pending(force=is_new)

    @contextmanager
    def overwrite_events(self) -> Iterator[sqlite3.Connection]:
        """Replace the stored events with the inherited ones, in a transaction that includes the block.

        Raise LockTimeoutError if another instance is writing them.
        """
        try:
            self._acquire_writer_lock()
        except LockTimeoutError:
            raise LockTimeoutError(OPEN_ELSEWHERE_MESSAGE) from None
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM events WHERE conversation = ?", [self.id])
            clear_index(connection, self._ensure_conversation_row(connection))
            self._write_events(connection)
            yield connection

    def close(self) -> None:
        """Retry any buffered events, and release the writer lock."""
        with self._mutex:
            try:
                self._flush_pending()
            finally:
                if self._writer_lock:
                    self._writer_lock.close()
                self._writer_lock = None

    def resume(self) -> None:
        """Continue after the stored events. Raise LockTimeoutError if another instance is writing them."""
        self._acquire_writer_lock()
        [[self._stored_count]] = self._database.fetch_rows(
            "SELECT count(*) FROM events WHERE conversation = ?", [self.id]
        )
        self._is_started = True

    def _acquire_writer_lock(self) -> None:
        if self._writer_lock is None:
            stack = ExitStack()
            stack.enter_context(acquire_lock(format_lock_name(self.id), timeout_s=0))
            self._writer_lock = stack

    def _flush_pending(self, force: bool = False) -> None:
        if not ((self._is_started and self._pending_events) or self._pending_requests or force):
            return
        if self._is_started:
            self._acquire_writer_lock()
        with self._database.transaction() as connection:
            if self._is_started:
                self._write_events(connection)
            for request in self._pending_requests:
                record_request(connection, self.project, self.id, request)
        self._pending_requests = []
        if self._is_started:
            self._stored_count, self._pending_events = self._stored_count + len(self._pending_events), []

    def _write_events(self, connection: sqlite3.Connection) -> None:
        conversation_number = self._ensure_conversation_row(connection)
        for position, (event, body) in enumerate(self._pending_events, self._stored_count):
            connection.execute("INSERT INTO events VALUES (?, ?, ?)", (self.id, position, body.decode()))
            index_event(connection, conversation_number, position, event)
        if turn_events := [
            event for event, _ in self._pending_events if isinstance(event, TurnStarted | ConversationRewound)
        ]:
            opening = truncate_line(load_first_prompt(connection, conversation_number), MAX_TITLE_CHARS)
            sql = "UPDATE conversations SET opening = ?, updated_at = ? WHERE number = ?"
            connection.execute(sql, (opening, turn_events[-1].at, conversation_number))

    def _ensure_conversation_row(self, connection: sqlite3.Connection) -> int:
        if row := connection.execute("SELECT number FROM conversations WHERE id = ?", [self.id]).fetchone():
            return int(row[0])
        cursor = connection.execute(
            """INSERT INTO conversations (id, project, forked_from, created_at, updated_at)
            VALUES (:id, :project, :source, :now, :now)""",
            {"id": self.id, "project": self.project, "source": self.forked_from, "now": time.time()},
        )
        return cast("int", cursor.lastrowid)


def format_lock_name(id: str) -> str:
    return f"conversation {id}"


def load_stored_events(database: ConversationDatabase, id: str) -> list[Event]:
    rows = database.fetch_rows("SELECT body FROM events WHERE conversation = ? ORDER BY position", [id])
    try:
        return [_decoder.decode(body) for [body] in rows]
    except msgspec.DecodeError as error:
        raise StorageError(f"Conversation {id} in {database.path} cannot be read: {error}.") from None


def _encode_redacted(event: Event) -> bytes:
    return msgspec.json.encode(transform_strings(event, sanitize_text))
