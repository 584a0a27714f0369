"""The tables of change sets (turns, undos and redos), their steps, and each step's change to each path."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import msgpack

from workbench.core.text import sanitize_text, truncate_line
from workbench.workspace.changes.file_change import FileChange, FileState, is_same_version

ChangeSetKind = Literal["turn", "undo", "redo"]
_FILE_STATE_DECODER: msgpack.Decoder[FileState | None] = msgpack.Decoder(FileState | None)


class ChangeSet(NamedTuple):
    """One turn, undo or redo. `undone_by` is the id of the change set that reverted it."""

    id: int
    kind: ChangeSetKind
    conversation_id: str
    turn_id: str
    title: str
    time: float
    undone_by: int | None


class ChangeHistory:
    """Queries and updates of the recorded changes, within one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._execute_many = connection.executemany

    def list_change_sets(
        self, conversation_id: str | None = None, kind: ChangeSetKind | None = None
    ) -> list[ChangeSet]:
        """Return the non-empty change sets that match `conversation_id` and `kind`, oldest first."""
        rows = self._execute(
            """SELECT * FROM acts WHERE conversation = ifnull(?, conversation) AND kind = ifnull(?, kind)
            AND EXISTS (SELECT 1 FROM steps JOIN deltas ON step = steps.id WHERE act = acts.id) ORDER BY time, id""",
            (conversation_id, kind),
        )
        return [ChangeSet(*row) for row in rows]

    def has_changes(self, change_set: int) -> bool:
        return bool(
            self._execute("SELECT 1 FROM steps JOIN deltas ON step = steps.id WHERE act = ?", (change_set,)).fetchone()
        )

    def open_change_set(self, kind: ChangeSetKind, conversation_id: str, title: str, turn: str | None = None) -> int:
        """Return the id of a new change set, or of the existing one for `turn`, which is then no longer undone."""
        row = (kind, conversation_id, turn, truncate_line(sanitize_text(title), 200), time.time())
        cursor = self._execute("INSERT OR IGNORE INTO acts VALUES (NULL, ?, ?, ?, ?, ?, NULL)", row)
        if cursor.rowcount and cursor.lastrowid:
            return cursor.lastrowid
        key = (conversation_id, turn)
        self._execute("UPDATE acts SET undone_by = NULL WHERE conversation = ? AND turn = ?", key)
        return int(self._execute("SELECT id FROM acts WHERE conversation = ? AND turn = ?", key).fetchone()[0])

    def mark_undone(self, change_sets: Iterable[ChangeSet], undone_by: int) -> None:
        """Mark `change_sets` as reverted by `undone_by`. Reverting an undo unmarks the turns that it reverted."""
        for change_set in change_sets:
            self._execute("UPDATE acts SET undone_by = NULL WHERE undone_by = ?", (change_set.id,))
            condition = "time = ? AND turn IS ?"  # with its copies in forks, since they share the files
            self._execute(
                f"UPDATE acts SET undone_by = ? WHERE {condition}", (undone_by, change_set.time, change_set.turn_id)
            )

    def copy_change_sets(self, source_id: str, fork_id: str, until: float) -> None:
        """Copy the change sets of `source_id` up to the time `until` to the conversation `fork_id`."""
        copied_ids: dict[int | None, int | None] = {}
        for change_set in (
            change_sets := [change_set for change_set in self.list_change_sets(source_id) if change_set.time <= until]
        ):
            row = (change_set.kind, fork_id, change_set.turn_id, change_set.title, change_set.time)
            copy_id = copied_ids[change_set.id] = (
                self._execute("INSERT INTO acts VALUES (NULL, ?, ?, ?, ?, ?, NULL)", row).lastrowid or 0
            )
            for [step] in self._execute("SELECT id FROM steps WHERE act = ? ORDER BY id", (change_set.id,)).fetchall():
                self.add_deltas(self.open_step(copy_id), self.get_step_deltas(step))
        undone = (
            (copied_ids.get(change_set.undone_by, change_set.undone_by), copied_ids[change_set.id])
            for change_set in change_sets
        )
        self._execute_many("UPDATE acts SET undone_by = ? WHERE id = ?", undone)

    def open_step(self, change_set: int, running_since: int | None = None) -> int:
        return self._execute("INSERT INTO steps VALUES (NULL, ?, ?)", (change_set, running_since)).lastrowid or 0

    def list_running_steps(self) -> list[int]:
        return [step for [step] in self._execute("SELECT id FROM steps WHERE running_since IS NOT NULL")]

    def add_deltas(self, step: int, deltas: Iterable[FileChange[FileState]]) -> None:
        """Add `deltas` to `step`. A path that the step has already changed keeps its original `before` state."""
        self._execute_many(
            "INSERT INTO deltas VALUES (?, ?, ?, ?, ?) ON CONFLICT (step, path) DO UPDATE SET new = excluded.new",
            (
                (
                    step,
                    os.fsencode(delta.path),
                    msgpack.encode(delta.before),
                    msgpack.encode(delta.after),
                    delta.conflict_reason,
                )
                for delta in deltas
            ),
        )

    def finalize_step(self, step: int, deltas: Iterable[FileChange[FileState]]) -> None:
        """Replace the deltas of `step` with `deltas`, and mark it as finished."""
        self._execute("DELETE FROM deltas WHERE step = ?", (step,))
        self._execute("UPDATE steps SET running_since = NULL WHERE id = ?", (step,))
        self.add_deltas(step, deltas)

    def get_step_deltas(self, step: int) -> list[FileChange[FileState]]:
        return list(self._query_deltas("step = ?", step))

    def get_change_set_deltas(self, change_sets: Iterable[ChangeSet]) -> list[FileChange[FileState]]:
        """Return the deltas of `change_sets` in the order of recording. A job's can follow those of a later turn."""
        ids = json.dumps([change_set.id for change_set in change_sets])
        steps = "SELECT id FROM steps WHERE act IN (SELECT value FROM json_each(?))"
        return list(self._query_deltas(f"step IN ({steps})", ids))

    def get_all_deltas(self) -> list[FileChange[FileState]]:
        return list(self._query_deltas("step > ?", 0))

    def delete_conversation(self, conversation_id: str) -> None:
        self._execute("DELETE FROM acts WHERE conversation = ?", (conversation_id,))

    def delete_until(self, timestamp: float) -> bool:
        """Delete the finished change sets up to `timestamp`, and return whether there were any."""
        running = "SELECT act FROM steps WHERE running_since IS NOT NULL"
        return self._execute(f"DELETE FROM acts WHERE time <= ? AND id NOT IN ({running})", (timestamp,)).rowcount > 0

    def _query_deltas(self, condition: str, value: int | str) -> Iterator[FileChange[FileState]]:
        """Yield the deltas by step. Within a step, a directory follows its entries, as it does in a deletion."""
        query = f"SELECT path, old, new, doubt FROM deltas WHERE {condition} ORDER BY step, path DESC"
        for path, old, new, conflict_reason in self._execute(query, (value,)):
            if not is_same_version(before := _FILE_STATE_DECODER.decode(old), after := _FILE_STATE_DECODER.decode(new)):
                yield FileChange(os.fsdecode(path), before, after, conflict_reason)
