"""Transactions that keep the change history, the blob store and the snapshot consistent."""

import sys
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection

from msgspec.structs import replace

from workbench.workspace.changes.file_change import FileChange, FileState
from workbench.workspace.checkpoints.blob_store import BlobStore
from workbench.workspace.checkpoints.change_history import ChangeHistory
from workbench.workspace.checkpoints.database import CheckpointDatabase, JournalError, get_database_size
from workbench.workspace.checkpoints.file_capture import IGNORED_REASON, NEVER_COPIED_REASONS, CheckpointScope
from workbench.workspace.checkpoints.git_objects import GitObjectReader
from workbench.workspace.checkpoints.liveness_lock import acquire_liveness_lock
from workbench.workspace.checkpoints.snapshot import WorkspaceSnapshot, iter_snapshot_states
from workbench.workspace.generated_paths import is_generated_name
lazy from workbench.workspace.checkpoints.recovery import recover_recordings
lazy from workbench.workspace.checkpoints.segment_import import convert_segment
lazy from workbench.workspace.recording.probe import find_recording_obstacle
lazy from workbench.workspace.recording.segment import Segment

_UNOBSERVED_REASON = "it changed while a command or tool ran, and the writer could not be observed"
_INTERRUPTED_REASON = "omd-tui was killed during a command or tool, and this change may have come later"


class CheckpointStore:
    """The database and snapshot of one workspace."""

    def __init__(self, scope: CheckpointScope, directory: Path) -> None:
        self.scope = scope
        self.directory = directory.resolve()
        self.recordings_directory = self.directory / "recordings"
        self.flush_callbacks: set[Callable[[], None]] = set()  # one for each running recording
        self.database = CheckpointDatabase(directory)
        self.snapshot = WorkspaceSnapshot(scope)
        self.has_snapshot = sys.platform == "win32"  # where commands are not watched
        self._awaited_recordings: set[Path] = set()
        self._access_requested = threading.Event()
        self._snapshot_thread: threading.Thread | None = None

    def open_transaction(self) -> AbstractContextManager[CheckpointTransaction]:
        self._access_requested.set()
        if directories := sorted(self.recordings_directory.glob("*")):
            recover_recordings(directories, self._awaited_recordings, self._store_recovered_segment)
        return self._begin_transaction()

    def flush_recordings(self) -> None:
        """Add the writes of the running commands to the journal. Call this outside a transaction."""
        for flush_changes in self.flush_callbacks.copy():
            flush_changes()

    def take_initial_snapshot(self, should_yield: Callable[[], bool] = bool) -> None:
        """Take the first snapshot in advance. A failure is ignored here and reported when a command is recorded."""
        with suppress(JournalError), self._begin_transaction() as transaction:
            transaction.scan_workspace(should_yield=should_yield)

    def start_background_snapshot(self) -> None:
        """Start the first snapshot on a thread, unless commands can be observed.

        It stops when a transaction is requested, and the next scan resumes it.
        """

        def take_snapshot() -> None:
            if find_recording_obstacle():
                self.take_initial_snapshot(self._access_requested.is_set)

        if not self.has_snapshot and not (self._snapshot_thread and self._snapshot_thread.is_alive()):
            self._access_requested.clear()
            self._snapshot_thread = threading.Thread(target=take_snapshot, name="snapshot", daemon=True)
            self._snapshot_thread.start()

    def close(self) -> None:
        self._access_requested.set()
        if self._snapshot_thread:
            self._snapshot_thread.join()
        self.database.close()

    def get_liveness_lock_path(self, step: int) -> Path:
        return self.database.path.with_name(f"command-{step}")

    def _store_recovered_segment(self, turn_key: tuple[str, str, str], segment: Segment) -> None:
        if segment.changes:
            with self._begin_transaction() as transaction:
                transaction.import_segment(transaction.history.open_change_set("turn", *turn_key), segment)

    @contextmanager
    def _begin_transaction(self) -> Iterator[CheckpointTransaction]:
        with self.database.transaction() as connection, GitObjectReader(self.scope.root) as git:
            transaction = CheckpointTransaction(self, connection, git)
            transaction.recover_snapshot_steps()
            yield transaction


class CheckpointTransaction:
    """Access to the history and the blobs for the duration of one database transaction."""

    def __init__(self, store: CheckpointStore, connection: Connection, git: GitObjectReader) -> None:
        self._store, self._connection = store, connection
        self.scope = store.scope
        self.history = ChangeHistory(connection)
        self.blobs = BlobStore(connection, git, store.directory / "files", store.scope.limits.max_file_bytes)

    @property
    def size_bytes(self) -> int:
        return get_database_size(self._connection) + self.blobs.directory_bytes

    def import_segment(self, change_set: int, segment: Segment) -> list[FileChange[FileState]]:
        """Add the changes of `segment` to `change_set`, and return them in order."""
        steps = convert_segment(segment, self.blobs, self.scope)
        for deltas in steps:
            self.history.add_deltas(self.history.open_step(change_set), deltas)
        return [delta for deltas in steps for delta in deltas]

    def scan_workspace(self, should_yield: Callable[[], bool] = bool) -> None:
        """Refresh the snapshot, and add the changes to every running snapshot step, in any instance."""
        deltas = self._store.snapshot.refresh(self._connection, self.blobs, should_yield)
        self._store.has_snapshot |= not should_yield()
        for step in self.history.list_running_steps():
            self.history.add_deltas(step, deltas)

    def end_snapshot_step(
        self, step: int, edited_paths: Container[str] = (), reason: str = _UNOBSERVED_REASON
    ) -> list[FileChange[FileState]]:
        """Finalize `step` and return its changes, each with `reason` as the conflict reason.

        Ignored caches are omitted, as are ignored `edited_paths`, whose edits have the only copy.
        """
        self.scan_workspace()
        deltas = [
            replace(delta, conflict_reason=reason)
            for delta in self.history.get_step_deltas(step)
            if not _is_irrelevant(delta, edited_paths)
        ]
        self.history.finalize_step(step, deltas)
        self._store.get_liveness_lock_path(step).unlink(missing_ok=True)
        return deltas

    def recover_snapshot_steps(self) -> None:
        """Finalize the running steps whose process has exited."""
        for step in self.history.list_running_steps():
            if lock_file := acquire_liveness_lock(self._store.get_liveness_lock_path(step)):
                with lock_file:
                    self.end_snapshot_step(step, reason=_INTERRUPTED_REASON)

    def trim_history(self) -> None:
        """Delete expired change sets, and then the oldest ones until the store is below its size threshold."""
        limits = self.scope.limits
        if (
            self.history.delete_until(time.time() - limits.retention_days * 86_400)
            or self.size_bytes > limits.trim_threshold_bytes
        ):
            self.collect_garbage()
        while self.size_bytes > limits.trim_threshold_bytes and (older := self.history.list_change_sets()[:-1]):
            if not self.history.delete_until(older[len(older) // 4].time):
                break
            self.collect_garbage()

    def collect_garbage(self) -> None:
        recorded_states = [state for delta in self.history.get_all_deltas() for state in delta.versions]
        self.blobs.delete_unreferenced([*recorded_states, *iter_snapshot_states(self._connection)])


def _is_irrelevant(delta: FileChange[FileState], edited_paths: Container[str]) -> bool:
    if not all(state.skip_reason in NEVER_COPIED_REASONS for state in delta.versions):
        return False
    if delta.after and delta.after.skip_reason != IGNORED_REASON:  # such as .git, which any git command changes
        return True
    return delta.path in edited_paths or is_generated_name(Path(delta.path).name, delta.versions[0].is_directory)
