"""Writes that have not reached the real files, and their conflicts with what others have written since."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from workbench.core.commands import FileType, PathChange
from workbench.workspace.sandbox.linux.launcher.removal import remove_tree
from workbench.workspace.sandbox.linux.trial.apply import apply_changes
from workbench.workspace.sandbox.spec import SandboxError


class PendingWrites:
    """The content is in `directory`, which is removed on close."""

    def __init__(
        self, directory: Path, flush_events: Callable[[], None], on_close: Callable[[PendingWrites], None]
    ) -> None:
        self._directory = directory
        self._flush_events, self._on_close = flush_events, on_close
        self._started_at_ns = time.time_ns()
        self._changed_real_paths: set[str] = set()
        self._relinked_real_paths: set[Path] = set()  # those of them that were renamed or deleted
        self._applied_paths: set[Path] = set()

    def record_real_change(self, path: str, is_relinked: bool) -> None:
        self._changed_real_paths.add(path)
        if is_relinked:
            self._relinked_real_paths.add(Path(path))

    def find_conflicts(self, changes: Iterable[PathChange]) -> list[Path]:
        """Return the paths of `changes` that someone else has written, renamed or deleted since the trial started."""
        self._flush_events()
        return [change.path for change in changes if self._has_conflict(change)]

    def apply_changes(self, changes: Sequence[PathChange]) -> None:
        """Write `changes` to the real files. If any has a conflict, raise `SandboxError` and write nothing."""
        if conflicts := self.find_conflicts(changes):
            raise SandboxError(f"{conflicts[0]} changed after the command started, so nothing was applied.")
        try:
            apply_changes(changes)
        except OSError as error:
            raise SandboxError(f"The changes were applied only in part: {error}") from None
        self._applied_paths.update(change.path for change in changes)

    def close(self) -> None:
        """Discard what was not applied."""
        try:
            self._on_close(self)
            self._update_cache_layers()
        finally:
            threading.Thread(target=remove_tree, args=[self._directory], name="trial-cleanup", daemon=True).start()

    def _update_cache_layers(self) -> None:
        raise NotImplementedError

    def _has_conflict(self, change: PathChange) -> bool:
        # A ctime shows neither the deletion of a file nor the rename of one of its ancestors.
        if self._relinked_real_paths and any(
            path in self._relinked_real_paths for path in (change.path, *change.path.parents)
        ):
            return True
        if not os.path.lexists(change.path):
            return change.before is not None and change.after is not None
        if change.path.is_dir(follow_symlinks=False):  # its ctime also changes with its entries
            return not any(state and state.type == FileType.DIRECTORY for state in (change.before, change.after))
        return change.path.lstat().st_ctime_ns > self._started_at_ns
