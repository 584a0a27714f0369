"""The undo journal: what the agent changed in one workspace, and plans to revert it."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from msgspec import Struct

from workbench.core.diffs import FileDiff, Hunk
from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count, replace_lone_surrogates
from workbench.workspace.changes.file_change import FileChange, FileState
from workbench.workspace.checkpoints import diffs
from workbench.workspace.checkpoints.change_history import ChangeSet
from workbench.workspace.checkpoints.file_capture import CheckpointScope
from workbench.workspace.checkpoints.limits import CheckpointLimits, CheckpointUsage
from workbench.workspace.checkpoints.recorder import TurnRecorder
from workbench.workspace.checkpoints.restore_plan import RestorePlan, RestoreRequest
from workbench.workspace.checkpoints.store import CheckpointStore, CheckpointTransaction
from workbench.workspace.diff import apply_choices
from workbench.workspace.workspace import Workspace


class NoChangesError(WorkbenchError):
    """There is no matching change to revert."""


class RecordedTurn(Struct, frozen=True):
    """A turn that changed files, with its net diffs."""

    conversation_id: str
    turn_id: str
    prompt: str
    time: float
    undone: bool
    skipped: bool  # marked as undone without any file being restored
    diffs: tuple[FileDiff, ...]


class ChangeJournal:
    """The entry point for undo in one workspace. An optional `conversation_id` of None means every conversation."""

    def __init__(
        self,
        workspace: Workspace,
        directory: Path,
        is_secret: Callable[[Path], bool],
        data_directories: Collection[Path] = (),
        limits: CheckpointLimits = CheckpointLimits(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.is_secret = is_secret
        excluded_directories = frozenset(map(os.path.realpath, (directory, *data_directories)))
        self._store = CheckpointStore(
            CheckpointScope(
                workspace.root,
                is_secret,
                excluded_directories,
                limits,
                lambda: [workspace.root, *workspace.extra_directories],
            ),
            directory,
        )

    def create_turn_recorder(self, conversation_id: str, turn_id: str, prompt: str) -> TurnRecorder:
        return TurnRecorder(self._store, conversation_id, turn_id, prompt)

    def take_initial_snapshot(self) -> None:
        self._store.take_initial_snapshot()

    def start_background_snapshot(self) -> None:
        """Start the first snapshot without blocking, if commands cannot be observed. Call this when one is likely."""
        self._store.start_background_snapshot()

    def get_turn_start_times(self, conversation_id: str) -> dict[str, float]:
        """Return the start time of each turn in `list_turns` by turn id, without computing diffs."""
        self._store.flush_recordings()
        with self._store.open_transaction() as transaction:
            return {
                change_set.turn_id: change_set.time
                for change_set in transaction.history.list_change_sets(conversation_id, "turn")
            }

    def list_turns(self, conversation_id: str | None = None) -> list[RecordedTurn]:
        """Return the turns that changed files, oldest first."""
        with self._store.open_transaction() as transaction:
            return [
                _to_recorded_turn(transaction, change_set)
                for change_set in transaction.history.list_change_sets(conversation_id, "turn")
            ]

    def get_latest_turn_time(self, conversation_id: str) -> float:
        """Return the time of the turn that `plan_undo` would revert, or 0 if there is none."""
        self._store.flush_recordings()
        with self._store.open_transaction() as transaction:
            turns = _exclude_undone(transaction.history.list_change_sets(conversation_id, "turn"))
        return turns[-1].time if turns else 0

    def list_undone_turn_ids(self) -> set[str]:
        """Return the ids of the turns whose files an undo restored, in every conversation."""
        with self._store.open_transaction() as transaction:
            turns = transaction.history.list_change_sets(kind="turn")
            return {turn.turn_id for turn in turns if _is_undone(transaction, turn)}

    def get_net_diffs(self, conversation_id: str) -> tuple[FileDiff, ...]:
        """Return the conversation's net change to each file, excluding what was undone or reverted."""
        with self._store.open_transaction() as transaction:
            return _compute_net_diffs(transaction, _list_change_sets(transaction, conversation_id))

    def build_patch(self, conversation_id: str, turn_id: str | None = None) -> bytes:
        """Return the net changes of a conversation, or only of `turn_id`, as a patch for `git apply`."""
        with self._store.open_transaction() as transaction:
            return diffs.build_patch(
                transaction,
                diffs.compute_net_deltas(
                    transaction,
                    transaction.history.get_change_set_deltas(_list_change_sets(transaction, conversation_id, turn_id)),
                ),
            )

    def plan_undo(self, conversation_id: str | None = None) -> RestorePlan:
        """Return a plan that reverts the latest turn that changed files and is not yet undone."""
        self._store.flush_recordings()
        with self._store.open_transaction() as transaction:
            return self._plan_undo_turns(
                transaction, _exclude_undone(transaction.history.list_change_sets(conversation_id, "turn"))[-1:]
            )

    def plan_revert_turns(self, conversation_id: str, turn_ids: list[str]) -> RestorePlan:
        """Return a plan that reverts `turn_ids`. A single turn is planned even if it is already marked as undone."""
        self._store.flush_recordings()
        with self._store.open_transaction() as transaction:
            turns = [
                change_set
                for change_set in transaction.history.list_change_sets(conversation_id, "turn")
                if change_set.turn_id in turn_ids
            ]
            return self._plan_undo_turns(transaction, turns if len(turn_ids) == 1 else _exclude_undone(turns))

    def plan_redo(self, conversation_id: str | None = None) -> RestorePlan:
        """Return a plan that reverts the latest undo, rewind or revert."""
        self._store.flush_recordings()
        with self._store.open_transaction() as transaction:
            if not (undos := _exclude_undone(transaction.history.list_change_sets(conversation_id, "undo"))[-1:]):
                raise NoChangesError("There is nothing to redo.")
            request = RestoreRequest(
                "redo",
                undos[0].title,
                undos[0].conversation_id,
                transaction.history.get_change_set_deltas(undos),
                undos,
            )
            return RestorePlan(self._store, transaction, request)

    def plan_revert_file(self, conversation_id: str, path: str, turn_id: str | None = None) -> RestorePlan:
        """Return a plan that reverts the changes to `path`, in the whole conversation or only in `turn_id`."""
        self._store.flush_recordings()
        with self._store.open_transaction() as transaction:
            deltas = _get_file_deltas(transaction, _list_change_sets(transaction, conversation_id, turn_id), path)
            return RestorePlan(self._store, transaction, RestoreRequest("undo", path, conversation_id, deltas, []))

    def plan_revert_hunk(self, conversation_id: str, path: str, hunk: Hunk, turn_id: str | None = None) -> RestorePlan:
        """Return a plan that reverts `hunk`, which comes from `get_net_diffs`, or from `list_turns` if `turn_id` is
        given.
        """
        with self._store.open_transaction() as transaction:
            for full_delta in diffs.compute_net_deltas(
                transaction,
                _get_file_deltas(transaction, _list_change_sets(transaction, conversation_id, turn_id), path),
            ):
                if hunk in (hunks := diffs.build_diffs(transaction, [full_delta])[0].hunks):
                    partial_delta = _build_partial_delta(transaction, full_delta, [other != hunk for other in hunks])
                    return RestorePlan(
                        self._store,
                        transaction,
                        RestoreRequest("undo", f"a hunk of {path}", conversation_id, [partial_delta], []),
                    )
        raise NoChangesError(f"That hunk is no longer among the changes to {path}.")

    def fork_conversation(self, conversation_id: str, fork_id: str, until: float) -> None:
        """Copy the conversation's changes up to the time `until` to the conversation `fork_id`."""
        with self._store.open_transaction() as transaction:
            transaction.history.copy_change_sets(conversation_id, fork_id, until)

    def delete_conversation(self, conversation_id: str) -> None:
        """Delete the conversation's changes, and the blobs that only they referenced."""
        with self._store.open_transaction() as transaction:
            transaction.history.delete_conversation(conversation_id)
            transaction.collect_garbage()

    def get_storage_usage(self) -> CheckpointUsage:
        with self._store.open_transaction() as transaction:
            return CheckpointUsage(
                transaction.size_bytes,
                len(transaction.history.list_change_sets(kind="turn")),
                transaction.scope.limits.retention_summary,
            )

    def close(self) -> None:
        self._store.close()

    def _plan_undo_turns(self, transaction: CheckpointTransaction, turns: list[ChangeSet]) -> RestorePlan:
        if not turns:
            raise NoChangesError("There are no changes to files to undo.")
        title = turns[0].title + (f" and {format_count(len(turns) - 1, 'later turn')}" if turns[1:] else "")
        return RestorePlan(
            self._store,
            transaction,
            RestoreRequest(
                "undo", title, turns[0].conversation_id, transaction.history.get_change_set_deltas(turns), turns
            ),
        )


def _is_undone(transaction: CheckpointTransaction, change_set: ChangeSet) -> bool:
    return bool(change_set.undone_by and transaction.history.has_changes(change_set.undone_by))


def _to_recorded_turn(transaction: CheckpointTransaction, change_set: ChangeSet) -> RecordedTurn:
    undone = _is_undone(transaction, change_set)
    skipped = bool(change_set.undone_by) and not undone
    return RecordedTurn(
        change_set.conversation_id,
        change_set.turn_id,
        change_set.title,
        change_set.time,
        undone,
        skipped,
        _compute_net_diffs(transaction, [change_set]),
    )


def _exclude_undone(change_sets: list[ChangeSet]) -> list[ChangeSet]:
    return [change_set for change_set in change_sets if not change_set.undone_by]


def _list_change_sets(
    transaction: CheckpointTransaction, conversation_id: str, turn_id: str | None = None
) -> list[ChangeSet]:
    return [
        change_set
        for change_set in transaction.history.list_change_sets(conversation_id)
        if turn_id in (None, change_set.turn_id)
    ]


def _compute_net_diffs(transaction: CheckpointTransaction, change_sets: list[ChangeSet]) -> tuple[FileDiff, ...]:
    return diffs.build_net_diffs(transaction, transaction.history.get_change_set_deltas(change_sets))


def _get_file_deltas(
    transaction: CheckpointTransaction, change_sets: list[ChangeSet], path: str
) -> list[FileChange[FileState]]:
    if not (
        deltas := [
            delta
            for delta in transaction.history.get_change_set_deltas(change_sets)
            if replace_lone_surrogates(delta.path) == path
        ]
    ):
        raise NoChangesError(f"No change to {path} is recorded.")
    return deltas


def _build_partial_delta(
    transaction: CheckpointTransaction, full_delta: FileChange[FileState], kept_hunks: list[bool]
) -> FileChange[FileState]:
    """Return the part of `full_delta` that consists of the hunks for which `kept_hunks` is false."""
    if not (full_delta.before and full_delta.after and full_delta.before.is_file and full_delta.after.is_file):
        return full_delta
    data = apply_choices(
        transaction.blobs.read_data(full_delta.before), transaction.blobs.read_data(full_delta.after), kept_hunks
    )
    return FileChange(
        full_delta.path,
        FileState(full_delta.after.mode, transaction.blobs.put_blob(data or b"")),
        full_delta.after,
        full_delta.conflict_reason,
    )
