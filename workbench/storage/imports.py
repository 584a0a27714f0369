"""Saves the conversations that were imported from other agents, and records where each came from."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from workbench.core.events import Event
from workbench.storage.database import ConversationDatabase
from workbench.storage.event_log import EventLog


class ImportSource(NamedTuple):
    agent: str
    id: str  # the other agent's id for the conversation
    file: Path
    version: str


class ImportedCopy(NamedTuple):
    id: str
    version: str  # of the source when it was imported
    is_continued: bool  # whether a turn was added or rewound since


class ImportStore:
    def __init__(self, database: ConversationDatabase) -> None:
        self._database = database

    def list_copies(self, source_id: str) -> list[ImportedCopy]:
        """Return the conversations that were imported from `source_id`, oldest first."""
        sql = """SELECT conversation, version, EXISTS (
                SELECT 1 FROM events WHERE events.conversation = imports.conversation AND position >= event_count
                AND json_extract(body, '$.type') IN ('turn_started', 'rewound')
            ) FROM imports WHERE source_id = ? ORDER BY rowid"""
        return [ImportedCopy(*row) for row in self._database.fetch_rows(sql, [source_id])]

    def get_source(self, id: str) -> ImportSource:
        """Return the source of the imported conversation `id`."""
        sql = "SELECT agent, source_id, file, version FROM imports WHERE conversation = ?"
        [[agent, source_id, file, version]] = self._database.fetch_rows(sql, [id])
        return ImportSource(agent, source_id, Path(os.fsdecode(file)), version)

    def save_copy(self, id: str, project: str, name: str, source: ImportSource, events: Sequence[Event]) -> None:
        """Make `events` the content of conversation `id`, without billing them. An existing name is kept."""
        log = EventLog(self._database, id, project, inherited_events=events)
        with closing(log), log.overwrite_events() as connection:
            connection.execute(
                "UPDATE conversations SET name = iif(name = '', ?, name), created_at = ?, updated_at = ? WHERE id = ?",
                (name, events[0].at, events[-1].at, id),
            )
            connection.execute(
                "INSERT OR REPLACE INTO imports VALUES (?, ?, ?, ?, ?, ?)",
                (id, source.agent, source.id, os.fsencode(source.file), source.version, len(events)),
            )
