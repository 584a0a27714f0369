"""Track each written path from its before state to its after state.

A change is pending from the first recorded call until those calls have returned and the file has no writer. Its after
state is then read at once, so that a later save by the user is no part of it. A write by another process while the
change is pending makes it CONCURRENT. A recorded write that follows another process's write starts a new change.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from workbench.workspace.recording.calls import AllowedCall
from workbench.workspace.recording.content_store import ContentStore
from workbench.workspace.recording.effects import Effect
from workbench.workspace.recording.file_state import (
    FileState,
    has_same_metadata,
    is_open_for_writing,
    read_after_state,
    read_state,
)
from workbench.workspace.recording.options import RecordingOptions
from workbench.workspace.recording.segment import Attribution, SegmentLog
from workbench.workspace.recording.watcher import FileEvent, Watch, Watcher

SETTLE_INTERVAL_S = 0.02

type LossHandler = Callable[[str, OSError], None]


@dataclass(slots=True)
class _Change:
    change_id: int
    path: str
    before: FileState | None
    is_new_tree: bool = False
    after: FileState | None = None
    watch: Watch = field(default_factory=Watch)
    calls: list[AllowedCall] = field(default_factory=list)
    last_call_time: float = 0.0
    is_moved_in: bool = False


class ChangeTracker:
    """Tracks the changes of one segment."""

    def __init__(self, log: SegmentLog, watcher: Watcher, options: RecordingOptions) -> None:
        self.log = log
        self._watcher = watcher
        self._start_time_ns = log.directory.stat().st_mtime_ns  # by the file system's clock, which is coarser
        self._store = ContentStore(log.directory, options.max_preserved_bytes)
        self._max_after_bytes = options.max_after_bytes
        self._changes: dict[str, _Change] = {}  # the latest change of each path
        self._pending: dict[str, _Change] = {}
        self._new_trees: set[str] = set()

    @property
    def has_pending_changes(self) -> bool:
        return bool(self._pending)

    def is_in_new_tree(self, path: str) -> bool:
        while self._new_trees and (path := path.rpartition("/")[0]):
            if path in self._new_trees:
                return True
        return False

    def track_effect(
        self, path: str, effect: Effect, call: AllowedCall, is_new_tree: bool, handle_loss: LossHandler
    ) -> None:
        """Prepare for `call` to change `path`. `handle_loss` raises if a state that cannot be kept must not be lost."""
        watch = self._watcher.watch_path(effect.watch_path) if effect.watch_path else Watch()
        self._watcher.process_events()
        if is_new_tree:
            self._complete_changes(self._find_pending_under(path))
            self._changes.pop(path, None)
        change = self._find_resumable_change(path)
        watch.has_unexpected_event = False
        if change is None:
            before = self._preserve_state(path, effect.is_unlinked, handle_loss)
            change = _Change(self.log.allocate_change_id(), path, before, is_new_tree)
        try:
            self._mark_pending(change)
        except OSError as error:
            handle_loss(path, error)
        if is_new_tree:
            self._new_trees.add(path)
        if source := self._pending.get(effect.moved_from or ""):  # an open file is closed under its new name
            watch.expected_events += [e for e in source.watch.expected_events if e == FileEvent.CLOSE_WRITE]
        watch.expected_events += effect.events
        if FileEvent.CLOSE_WRITE in effect.events and not effect.is_created:
            self._watcher.separate_close_events(path)
        change.is_moved_in |= effect.is_moved_in
        change.watch, change.last_call_time = watch, time.monotonic()
        change.calls = [earlier for earlier in change.calls if not earlier.has_returned] + [call]

    def retract_new_directory(self, directory: str) -> bool:
        """Discard the changes in `directory` if this segment created it, and return whether it did."""
        change = self._changes.get(directory)
        if change is None or change.before is not None:
            return False
        for path in [path for path in self._changes if _is_within(path, directory)]:
            self._pending.pop(path, None)
            self.log.write_retraction(self._changes.pop(path).change_id)
        return True

    def settle_changes(self, min_idle_s: float = SETTLE_INTERVAL_S) -> None:
        """Complete the pending changes that have no writer and have had no call for `min_idle_s`."""
        deadline = time.monotonic() - min_idle_s
        self._complete_changes(
            change for change in self._pending.values() if change.last_call_time <= deadline and _is_settled(change)
        )
        for change in self._pending.values():
            if FileEvent.CLOSE_WRITE in change.watch.expected_events:
                self._watcher.separate_close_events(change.path)

    def close_segment(self, successor: ChangeTracker | None) -> None:
        """Complete all changes. Those still in progress continue in `successor`, from the state read now."""
        self.settle_changes(min_idle_s=0)
        for change in list(self._pending.values()):
            self._complete_changes([change], is_in_progress=True)
            if successor:
                successor._continue_change(change)
        self.log.close()

    def _continue_change(self, previous: _Change) -> None:
        before = previous.after
        if before and before.copy_path:
            before = self._store.link_content(before.copy_path, before)
        else:  # writes through an open descriptor cannot be delayed, so there is no decision to ask for
            before = self._preserve_state(previous.path, False, lambda path, error: None)
        previous.watch.has_unexpected_event = False
        change_id = self.log.allocate_change_id()
        self._mark_pending(_Change(change_id, previous.path, before, watch=previous.watch, calls=previous.calls))

    def _find_pending_under(self, directory: str) -> list[_Change]:
        return [change for path, change in self._pending.items() if _is_within(path, directory)]

    def _find_resumable_change(self, path: str) -> _Change | None:
        """Return the latest change of `path`, unless another process has changed the path since it began."""
        if (change := self._changes.get(path)) is None:
            return None
        if path not in self._pending:
            is_intact = not change.watch.has_unexpected_event and has_same_metadata(change.after, read_state(path))
            return change if is_intact else None
        if change.watch.has_unexpected_event:
            self._complete_changes([change], is_in_progress=True)
            return None
        return change

    def _preserve_state(self, path: str, is_unlinked: bool, handle_loss: LossHandler) -> FileState | None:
        state = read_state(path)
        if state and state.is_file:
            try:
                return self._store.preserve_content(path, state, is_unlinked)
            except FileNotFoundError:
                return read_state(path)
            except OSError as error:
                handle_loss(path, error)
        return state

    def _mark_pending(self, change: _Change) -> None:
        if change.calls and change.before:
            self._store.unshare_content(change.path, change.before)
        if change.path not in self._pending:
            self.log.write_before(change.change_id, change.path, change.before, change.is_new_tree)
            self._changes[change.path] = self._pending[change.path] = change
            if change.after and change.after.copy_path:
                Path(change.after.copy_path).unlink()

    def _complete_changes(self, changes: Iterable[_Change], is_in_progress: bool = False) -> None:
        """Read and log the after states of `changes`. With `is_in_progress`, their expected events may still come."""
        changes = list(changes)
        self._watcher.process_events()
        for change in changes:
            if not is_in_progress:
                change.watch.expected_events.clear()  # left by failed calls, and by events that inotify merged
            self._read_after_state(change)
        self._watcher.process_events()
        for change in changes:
            self.log.write_after(change.change_id, change.after, self._get_attribution(change))
            del self._pending[change.path]

    def _get_attribution(self, change: _Change) -> Attribution:
        if not change.watch.is_active:
            return Attribution.UNVERIFIED
        if change.watch.has_unexpected_event:
            return Attribution.CONCURRENT
        if change.is_moved_in and change.after and change.after.mtime_ns < self._start_time_ns:
            return Attribution.MOVED_IN
        return Attribution.EXACT

    def _read_after_state(self, change: _Change) -> None:
        change.after = None
        try:
            change.after = state = read_after_state(change.path)
            if state is None or not state.is_file:
                return
            if change.before:
                self._store.unshare_content(change.path, change.before)
            if state.size <= self._max_after_bytes:
                with suppress(OSError):  # the metadata alone still identifies the state
                    change.after = self._store.copy_content(change.path, state)
            if FileEvent.CLOSE_WRITE not in change.watch.expected_events and is_open_for_writing(change.path):
                change.watch.has_unexpected_event = True
        except OSError:
            change.watch.is_active = False


def _is_settled(change: _Change) -> bool:
    with suppress(OSError):
        return all(call.poll_return() for call in change.calls) and not is_open_for_writing(change.path)
    return True


def _is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(f"{directory}/")
