"""Records changes whose author cannot be observed, by comparing the workspace before and after."""

import sys
import threading
import time
from pathlib import Path
from typing import BinaryIO

from workbench.core.commands import RecordedWrites
from workbench.core.text import sanitize_text, truncate_line
from workbench.workspace.changes.file_change import FileChange, FileState
from workbench.workspace.checkpoints import diffs
from workbench.workspace.checkpoints.database import JournalError
from workbench.workspace.checkpoints.file_capture import STILL_RUNNING_REASON
from workbench.workspace.checkpoints.liveness_lock import acquire_liveness_lock
from workbench.workspace.checkpoints.store import CheckpointStore
from workbench.workspace.checkpoints.turn_change_set import TurnChangeSet


class SnapshotRecording:
    """The `CommandRecording` of an unobserved `command`. It ends with `turn` at the latest."""

    attach_descriptor = None
    is_waiting_for_user = False

    def __init__(self, store: CheckpointStore, turn: TurnChangeSet, command: str = "") -> None:
        self._store, self._turn, self._command = store, turn, command
        self._lock = threading.Lock()
        self._step = 0
        self._lock_file: BinaryIO | None = None
        self.edited_paths: set[str] = set()  # the turn's edits record these themselves
        self.writes = RecordedWrites()  # set by `finish_recording`
        with turn.capture_journal_errors():
            if sys.platform == "win32":
                raise JournalError("On Windows, undo does not cover what commands change.")
            with store.open_transaction() as transaction:
                change_set = turn.open_change_set(transaction)
                transaction.scan_workspace()
                self._step = transaction.history.open_step(change_set, running_since=time.time_ns())
                self._lock_file = acquire_liveness_lock(store.get_liveness_lock_path(self._step))

    def was_written(self, path: Path) -> bool:
        return True

    def finish_recording(self, is_running: bool = False) -> RecordedWrites:
        """Store the changes, on the first call. `is_running` adds a note that the command has outlived its turn."""
        with self._lock:
            lock_file, self._lock_file = self._lock_file, None
            if not lock_file:
                return self.writes
            with lock_file, self._turn.capture_journal_errors(), self._store.open_transaction() as transaction:
                deltas = transaction.end_snapshot_step(self._step, self.edited_paths)
                self.writes = RecordedWrites(diffs.build_net_diffs(transaction, deltas, is_excerpt=True))
                # A turn that only started a server must not count as a step to undo.
                if is_running and transaction.history.has_changes(self._turn.open_change_set(transaction)):
                    name = f"the job `{truncate_line(sanitize_text(self._command), 60)}`"
                    marker = FileChange(name, None, FileState(0, skip_reason=STILL_RUNNING_REASON))
                    transaction.history.add_deltas(self._step, [marker])
        if not self._store.snapshot.is_complete:
            self._turn.warning = (
                "This directory is so large that undo may miss a command's changes in its deeper parts."
            )
        return self.writes
