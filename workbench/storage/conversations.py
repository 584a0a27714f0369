"""Lists, searches, opens, renames and deletes saved conversations."""

import json
import os
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from workbench.config.project_state import add_worktree_root, load_state
from workbench.core.errors import ConfigError
from workbench.core.events import Event
from workbench.core.text import format_name_list, generate_id, replace_lone_surrogates, sanitize_text
from workbench.storage import search_index
from workbench.storage.database import ConversationDatabase, get_project_key
from workbench.storage.event_log import (
    MAX_TITLE_CHARS,
    OPEN_ELSEWHERE_MESSAGE,
    EventLog,
    format_lock_name,
    load_stored_events,
)
from workbench.storage.imports import ImportStore
from workbench.system.locks import LockTimeoutError, acquire_lock, get_lock_path
from workbench.system.paths import get_worktrees_directory, to_project_root
from workbench.system.repository import find_checkout, list_linked_roots

MAX_SEARCH_WORDS = 12  # further words in a query are ignored
_MAX_LISTED_IDS = 5
_PROJECTS_FILTER = "project IN (SELECT value FROM json_each(?))"


class ConversationNotFoundError(ConfigError):
    """No saved conversation matches a reference."""


class ConversationRecord(Struct, frozen=True):
    number: int
    id: str
    project: str
    name: str  # given by the user
    opening: str  # the start of the first prompt
    forked_from: str | None
    created_at: float
    updated_at: float
    cost_usd: float | None  # of its own requests; None if any has no known price
    origin: str | None = None  # the agent that it was imported from

    @property
    def title(self) -> str:
        return self.name or f"{self.opening or 'Untitled'}{' (fork)' if self.forked_from else ''}"


class ConversationStore:
    def __init__(self, database: ConversationDatabase) -> None:
        self._database = database
        self.imports = ImportStore(database)

    def create_log(self, root: Path) -> EventLog:
        if (checkout := find_checkout(root)) and checkout.is_linked and to_project_root(root) == root:
            add_worktree_root(checkout.main_root, get_project_key(checkout.root))
        return EventLog(self._database, generate_id(), get_project_key(root))

    def open_log(self, id: str) -> EventLog:
        """Open conversation `id` for appending, or a fork of it if another instance has it open."""
        project = self.get_record(id).project
        log = EventLog(self._database, id, project)
        try:
            log.resume()
        except LockTimeoutError:
            return EventLog(
                self._database, generate_id(), project, forked_from=id, inherited_events=self.load_events(id)
            )
        return log

    def fork_conversation(self, source: EventLog, events: Iterable[Event]) -> str:
        """Save `events` as a new conversation forked from `source`, and return its id."""
        log = EventLog(self._database, generate_id(), source.project, source.id, events)
        try:
            log.save()
        finally:
            log.close()
        name_sql = "ifnull((SELECT name || ' (fork)' FROM conversations WHERE id = ? AND name != ''), '')"
        self._update_row(log.id, f"updated_at = ?, name = {name_sql}", time.time(), source.id)
        return log.id

    def load_events(self, id: str) -> list[Event]:
        return load_stored_events(self._database, id)

    def find_latest_id(self, root: Path) -> str | None:
        """Return the latest conversation that began in `root`, or in one of the worktrees that omd-tui made for it."""
        keys = [get_project_key(root)]
        if (checkout := find_checkout(root)) and not checkout.is_linked:
            subdirectory = root.resolve().relative_to(checkout.root).parts
            parent = Path(get_project_key(get_worktrees_directory(checkout.root)))
            keys += [key for key in self._list_keys(parent) if Path(key).relative_to(parent).parts[1:] == subdirectory]
        sql = f"SELECT id FROM conversations WHERE {_PROJECTS_FILTER} ORDER BY updated_at DESC, number DESC LIMIT 1"
        return next((id for [id] in self._database.fetch_rows(sql, [json.dumps(keys)])), None)

    def get_record(self, id: str) -> ConversationRecord:
        if records := self._select_records("id = ?", replace_lone_surrogates(id)):
            return records[0]
        raise ConfigError(f"There is no conversation with the id {id!r}.")

    def find_record(self, reference: str, root: Path) -> ConversationRecord:
        """Find the conversation whose id, title or id prefix is `reference`, preferring titles in project `root`.

        Raises ConfigError unless exactly one matches.
        """
        query = _collapse_whitespace(reference).casefold()
        if matches := self._select_records("id = ?", query):
            return matches[0]
        all_records = self.list_records() if query else []
        title_matches = [record for record in all_records if record.title.casefold() == query]
        keys = self._list_repository_keys(root)
        matches = [record for record in title_matches if record.project in keys] or title_matches
        matches = matches or [record for record in all_records if record.id.startswith(query)]
        if not matches:
            raise ConversationNotFoundError(f"There is no conversation with the id or name {reference!r}.")
        require_single_match(reference, [record.id for record in matches])
        return matches[0]

    def list_records(self, root: Path | None = None) -> list[ConversationRecord]:
        """Return the conversations of the repository at `root`, or of all projects, most recently updated first."""
        if not root:
            return self._select_records("true")
        return self._select_records(_PROJECTS_FILTER, json.dumps(self._list_repository_keys(root)))

    def search_records(self, text: str, root: Path | None = None) -> list[ConversationRecord]:
        """Return the conversations in which each word of `text` is in the title or is a prefix of a message word.

        Those that match by title alone come first.
        """
        matches, words = self.list_records(root), split_query(text)
        for word in words:
            matching_numbers = search_index.find_conversations_with_word(self._database, word)
            matches = [
                record for record in matches if record.number in matching_numbers or word in record.title.lower()
            ]
        return sorted(matches, key=lambda record: not all(word in record.title.lower() for word in words))

    def load_preview(
        self, record: ConversationRecord, text: str, max_snippets: int
    ) -> list[search_index.SearchSnippet]:
        """Return up to `max_snippets` snippets of `record` that match `text`, or else its last messages."""
        snippets = search_index.find_snippets(self._database, record.number, split_query(text), max_snippets)
        return snippets or search_index.load_last_snippets(self._database, record.number, max_snippets)

    def has_open_conversation(self, directory: Path) -> bool:
        """Return whether any window has a conversation open that began in `directory` or a subdirectory."""
        try:
            for record in self._select_records(_PROJECTS_FILTER, json.dumps(self._list_keys(directory))):
                with acquire_lock(format_lock_name(record.id), timeout_s=0):
                    pass
        except LockTimeoutError:
            return True
        return False

    def rename_conversation(self, id: str, name: str) -> None:
        self._update_row(id, "name = ?", validate_name(name))

    def move_conversation(self, id: str, root: Path) -> None:
        """Make `root` the directory of conversation `id`, which must not be open."""
        self._update_row(id, "project = ?", get_project_key(root))

    def delete_conversation(self, id: str) -> None:
        """Delete conversation `id`, also from the search index and the write-ahead log. Its usage rows remain."""
        try:
            with acquire_lock(format_lock_name(id), timeout_s=0), self._database.transaction() as connection:
                connection.execute("DELETE FROM conversations WHERE id = ?", [id])
                connection.execute("INSERT INTO passages (passages) VALUES ('optimize')")
        except LockTimeoutError:
            raise LockTimeoutError(OPEN_ELSEWHERE_MESSAGE) from None
        self._database.truncate_wal()
        get_lock_path(format_lock_name(id)).unlink(missing_ok=True)

    def _list_repository_keys(self, root: Path) -> list[str]:
        """Return the keys of the directories in all checkouts of the repository at `root`, except nested ones."""
        keys = [get_project_key(root)]
        if not (checkout := find_checkout(root)):
            return keys
        keys += self._list_keys(get_worktrees_directory(checkout.main_root))  # includes worktrees that were removed
        for worktree_root in map(Path, load_state(checkout.main_root).worktree_roots):
            keys += [] if worktree_root.exists() else self._list_keys(worktree_root)
        for checkout_root in (checkout.main_root, *list_linked_roots(checkout)):
            keys += [
                key
                for key in self._list_keys(checkout_root)
                if key == get_project_key(checkout_root)
                or ((owner := find_checkout(Path(key))) and owner.root == checkout_root)
            ]
        return keys

    def _list_keys(self, directory: Path) -> list[str]:
        """Return the keys of `directory` and its subdirectories, for those that have conversations."""
        key = get_project_key(directory)
        sql = "SELECT DISTINCT project FROM conversations WHERE project = ? OR project BETWEEN ? AND ?"
        return [key for [key] in self._database.fetch_rows(sql, [key, key + os.sep, f"{key}{os.sep}\U0010ffff"])]

    def _update_row(self, id: str, assignments: str, *values: object) -> None:
        with self._database.transaction() as connection:
            connection.execute(f"UPDATE conversations SET {assignments} WHERE id = ?", (*values, id))

    def _select_records(self, condition: str, *parameters: str) -> list[ConversationRecord]:
        rows = self._database.fetch_rows(
            f"""SELECT number, id, project, name, opening, forked_from, created_at, updated_at,
                (SELECT iif(total(unpriced), NULL, total(priced_usd)) FROM totals WHERE scope = id),
                (SELECT agent FROM imports WHERE conversation = id)
            FROM conversations WHERE {condition} ORDER BY updated_at DESC, number DESC""",
            parameters,
        )
        return [ConversationRecord(*row) for row in rows]


def validate_name(text: str) -> str:
    """Return `text` normalized as a conversation name. Raise ConfigError if it is empty or too long."""
    name = sanitize_text(_collapse_whitespace(text))
    if not 0 < len(name) <= MAX_TITLE_CHARS:
        raise ConfigError(f"Give a name of 1 to {MAX_TITLE_CHARS} characters.")
    return name


def require_single_match(reference: str, ids: list[str]) -> None:
    """Raise ConfigError if `ids`, the conversations that `reference` matches, has more than one item."""
    if ids[1:]:
        id_list = format_name_list(ids, _MAX_LISTED_IDS)
        raise ConfigError(f"{reference!r} matches {len(ids)} conversations. Give one of their ids: {id_list}.")


def _collapse_whitespace(text: str) -> str:
    return " ".join(replace_lone_surrogates(text).split())


def split_query(text: str) -> list[str]:
    return list(dict.fromkeys(text.lower().split()))[:MAX_SEARCH_WORDS]
