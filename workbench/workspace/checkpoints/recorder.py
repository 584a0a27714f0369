"""Records one turn's changes before they are made. A failure to record becomes a warning and blocks nothing."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, takewhile

from msgspec.structs import replace

from workbench.core.commands import CommandRecording, LossConfirmer, PathChange, RecordingRequest
from workbench.core.errors import ToolError
from workbench.workspace.changes.file_change import (
    DEFAULT_PERMISSIONS_FLAG,
    FileChange,
    FileContent,
    FileState,
    is_same_version,
)
from workbench.workspace.checkpoints.new_trees import create_tree_state, is_tree, is_within_any
from workbench.workspace.checkpoints.snapshot_recording import SnapshotRecording
from workbench.workspace.checkpoints.store import CheckpointStore, CheckpointTransaction
from workbench.workspace.checkpoints.turn_change_set import TurnChangeSet
from workbench.workspace.edit.staged_change import StagedChange
from workbench.workspace.generated_paths import DEPENDENCY_NAMES
lazy from workbench.workspace.checkpoints.observed_recording import ObservedRecording, starts_privileged_program
lazy from workbench.workspace.recording.client import RecorderError
lazy from workbench.workspace.sandbox.linux.shared_launcher import get_recorder


class TurnRecorder(TurnChangeSet):
    """Records the edits, commands and background jobs of one turn in the journal."""

    def __init__(self, store: CheckpointStore, conversation_id: str, turn_id: str, prompt: str) -> None:
        super().__init__(conversation_id, turn_id, prompt)
        self._store = store
        self._edit_step: int | None = None  # of the latest `record_changes` call
        self._edit_deltas: dict[str, list[FileChange[FileState]]] = {}  # that step's deltas, by the path of the change
        self._snapshot_recordings: list[SnapshotRecording] = []

    def record_edit(self, *edits: StagedChange) -> None:
        """Record staged `edits` as one step, before they are committed. The sandbox's private /tmp is not recorded."""
        self.record_changes(*(edit.file_change for edit in edits if not edit.location.is_temporary))

    def retract_edit(self, *edits: StagedChange) -> None:
        """Remove the record of `edits`, whose commit failed."""
        self.retract_changes(*(edit.file_change for edit in edits))

    def record_changes(self, *changes: FileChange) -> None:
        """Record `changes` as one step. Call this before applying them, so that a crash leaves them undoable."""
        self._edit_step = None
        if not (effective_changes := [change for change in changes if change.before != change.after]):
            return
        self._store.flush_recordings()
        with self.capture_journal_errors(), self._store.open_transaction() as transaction:
            step = transaction.history.open_step(self.open_change_set(transaction))
            self._edit_deltas = {
                change.path: list(self._iter_edit_deltas(transaction, change)) for change in effective_changes
            }
            deltas = [*chain.from_iterable(self._edit_deltas.values())]
            transaction.history.add_deltas(step, deltas)
            self._edit_step = step
            for recording in self._snapshot_recordings:
                recording.edited_paths.update(delta.path for delta in deltas)

    def retract_changes(self, *changes: FileChange) -> None:
        """Remove `changes`, which could not be applied, from the step that `record_changes` last recorded."""
        if not (changes and self._edit_step):
            return
        for change in changes:
            self._edit_deltas.pop(change.path, None)
        with self.capture_journal_errors(), self._store.open_transaction() as transaction:
            transaction.history.finalize_step(self._edit_step, chain.from_iterable(self._edit_deltas.values()))

    @contextmanager
    def record_trial(self, changes: Sequence[PathChange]) -> Iterator[None]:
        """Record the `changes` of a trial, which the block applies. If it raises, unapplied changes are retracted."""
        self._store.flush_recordings()
        step, deltas = 0, []
        with self.capture_journal_errors():
            with self._store.open_transaction() as transaction:
                new_step = transaction.history.open_step(self.open_change_set(transaction))
                deltas = list(self._iter_trial_deltas(transaction, changes))
                transaction.history.add_deltas(new_step, deltas)
            step = new_step
        is_applied = False
        try:
            yield
            is_applied = True
        finally:
            if step:
                self._finalize_trial(step, deltas, is_applied)

    def start_recording(self, request: RecordingRequest, confirm_loss: LossConfirmer) -> CommandRecording:
        """Start to record a command by its system calls if possible, and otherwise by comparing snapshots.

        Raises `ToolError` if the recorder fails and `request` relies on it to protect paths.
        """
        self._store.flush_recordings()
        recorder = get_recorder() if sys.platform == "linux" else None
        if recorder and (request.sandboxed or not starts_privileged_program(request.command)):
            try:
                return ObservedRecording(self._store, self, recorder, request, confirm_loss)
            except (OSError, RecorderError) as error:
                if request.protected_patterns:
                    raise ToolError(f"The command was not run, because its writes cannot be checked: {error}") from None
        return self._start_snapshot_recording(request.command)

    @contextmanager
    def record_unobserved_changes(self) -> Iterator[SnapshotRecording]:
        """Record whatever changes in the workspace during the block, as of uncertain authorship."""
        self._store.flush_recordings()
        recording = self._start_snapshot_recording()
        try:
            yield recording
        finally:
            recording.finish_recording()

    def finish_turn(self) -> None:
        """Record what the running jobs have changed. An unobserved job's later changes are not recorded."""
        self._store.flush_recordings()
        while self._snapshot_recordings:
            self._snapshot_recordings.pop().finish_recording(is_running=True)

    def _start_snapshot_recording(self, command: str = "") -> SnapshotRecording:
        self._snapshot_recordings.append(recording := SnapshotRecording(self._store, self, command))
        return recording

    def _iter_trial_deltas(
        self, transaction: CheckpointTransaction, changes: Sequence[PathChange]
    ) -> Iterator[FileChange[FileState]]:
        tree_paths: set[str] = set()
        for change in sorted(changes, key=lambda change: str(change.path)):
            if is_within_any(path := self._store.scope.to_relative_path(change.path), tree_paths):
                continue
            before, after = transaction.blobs.preserve_file_state(change.path), None
            if change.after and (after := transaction.blobs.capture_file_state(change.after.content_path)):
                after = replace(after, mode=after.file_type | change.after.mode)
                if after.is_directory and before is None and not DEPENDENCY_NAMES.isdisjoint(path.split("/")):
                    after = create_tree_state(after.mode)
                    tree_paths.add(path)
            yield FileChange(path, before, after)

    def _finalize_trial(self, step: int, deltas: list[FileChange[FileState]], is_applied: bool) -> None:
        """Update the time of each new tree in `deltas`. Unless `is_applied`, keep only the deltas that took effect."""
        with self.capture_journal_errors(), self._store.open_transaction() as transaction:
            root, blobs = transaction.scope.root, transaction.blobs
            final_deltas = [
                replace(delta, after=create_tree_state(delta.after.mode))
                if delta.after and is_tree(delta.after)
                else delta
                for delta in deltas
                if is_applied or is_same_version(blobs.capture_file_state(root / delta.path), delta.after)
            ]
            transaction.history.finalize_step(step, final_deltas)

    def _iter_edit_deltas(
        self, transaction: CheckpointTransaction, change: FileChange
    ) -> Iterator[FileChange[FileState]]:
        """Yield a delta for each parent directory that `change` will create, and then one for `change` itself."""
        path = self._store.scope.root / change.path
        for directory in takewhile(lambda parent: not os.path.lexists(parent), path.parents):
            yield FileChange(
                self._store.scope.to_relative_path(directory), None, FileState(stat.S_IFDIR | DEFAULT_PERMISSIONS_FLAG)
            )

        def store_version(version: FileContent | None) -> FileState | None:
            if version is None:
                return None
            if version.is_directory:
                return FileState(version.mode)
            keeps_mode = (
                version.is_file and version.mode & DEFAULT_PERMISSIONS_FLAG and path.is_file(follow_symlinks=False)
            )
            return transaction.blobs.create_version(version.data, path.stat().st_mode if keeps_mode else version.mode)

        yield FileChange(
            self._store.scope.to_relative_path(path), store_version(change.before), store_version(change.after)
        )
