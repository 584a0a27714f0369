"""Merging changes from a copy or a worktree into the workspace, which the user may have edited in the meantime."""

import stat
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.diffs import FileDiff, HunkChoice
from workbench.system.file_io import translate_os_errors
from workbench.workspace.changes.apply import apply_changes, record_failure
from workbench.workspace.changes.content_store import MEMORY_STORE, read_file_content
from workbench.workspace.changes.file_change import DEFAULT_PERMISSIONS_FLAG, FileChange, FileContent
from workbench.workspace.changes.merge import merge_file
from workbench.workspace.changes.patch import EXECUTABLE_MODE, to_git_mode
from workbench.workspace.checkpoints.recorder import TurnRecorder
from workbench.workspace.diff import apply_choices


class MergeResult(Struct):
    """The outcome of a merge for each path."""

    applied: list[str] = []
    partially_applied: dict[str, FileDiff] = {}  # merged with the user's edits, or only some hunks were accepted
    declined: list[str] = []
    failures: dict[str, str] = {}  # the reason for each failure


class MergePlan:
    """Changes from another directory, merged with the current workspace and ready for review.

    `diffs` are against the current workspace. `conflicts` has the reason for each diff that overwrites a user's edit.
    """

    def __init__(self, root: Path, changes: Collection[FileChange], is_secret: Callable[[Path], bool]) -> None:
        self._root, self._is_secret = root, is_secret
        self._target_files = {change.path: change.after for change in changes}
        self._changes: list[FileChange] = []
        self.conflicts: dict[str, str] = {}
        for change in changes:
            with translate_os_errors("read", change.path):
                current = read_file_content(root / change.path)
            target, conflict = merge_file(change.before, current, change.after, MEMORY_STORE)
            if target != current:
                self._changes.append(FileChange(change.path, current, target))
                if conflict:
                    self.conflicts[self._build_diff(self._changes[-1]).path] = conflict
        self.diffs = tuple(map(self._build_diff, self._changes))

    def apply(self, choices: Mapping[str, Sequence[HunkChoice]], recorder: TurnRecorder) -> MergeResult:
        """Write the hunks that `choices` accepts, and record them for undo. A path not in `choices` is accepted."""
        result, accepted = MergeResult(), []
        for change, diff in zip(self._changes, self.diffs, strict=True):
            with record_failure(result.failures, change.path):
                selected = apply_hunk_choices(change, choices.get(diff.path, (True,)))
                if selected.after == change.before:
                    result.declined.append(change.path)
                else:
                    accepted.append(selected)
        # Deletions go first, because a new file or its parent directory may reuse a deleted path.
        deletions = [change for change in accepted if change.after is None]
        result.failures |= self._write_changes(deletions, recorder)
        self._remove_empty_parents(
            [change.path for change in deletions if change.path not in result.failures], recorder
        )
        result.failures |= self._write_changes([change for change in accepted if change.after], recorder)
        for change in accepted:
            if change.path not in result.failures and change.after != self._target_files[change.path]:
                result.partially_applied[change.path] = self._build_diff(change)
        other_paths = {*result.declined, *result.failures, *result.partially_applied}
        result.applied = [path for path in self._target_files if path not in other_paths]
        return result

    def _write_changes(self, changes: list[FileChange], recorder: TurnRecorder) -> dict[str, str]:
        """Record and apply `changes`, and return the failure reason for each path that was left unchanged."""
        changes = [_resolve_modes(self._root / change.path, change) for change in changes]
        recorder.record_changes(*changes)
        failures = apply_changes(self._root, changes, MEMORY_STORE)
        recorder.retract_changes(*(change for change in changes if change.path in failures))
        return failures

    def _remove_empty_parents(self, deleted_paths: list[str], recorder: TurnRecorder) -> None:
        removals: dict[Path, FileChange] = {}
        for parent in sorted({parent for path in deleted_paths for parent in Path(path).parents[:-1]}, reverse=True):
            directory = self._root / parent
            with suppress(OSError):
                if all(entry in removals for entry in directory.iterdir()):
                    removals[directory] = FileChange(parent.as_posix(), FileContent(b"", stat.S_IFDIR), None)
        self._write_changes(list(removals.values()), recorder)

    def _build_diff(self, change: FileChange) -> FileDiff:
        return change.to_diff(self._is_secret(self._root / change.path))


def _resolve_modes(path: Path, change: FileChange) -> FileChange:
    """Convert the git modes in `change` to real ones, so that a file keeps all its permissions but the execute bits."""
    before, after = change.before, change.after
    with suppress(OSError):  # `apply_changes` reports the path as changed
        mode = path.lstat().st_mode
        if before and before.mode in (to_git_mode(mode), stat.S_IFMT(mode)):
            before = replace(before, mode=mode)
    if not (change.before and before and after and before.is_file and after.is_file):
        return FileChange(change.path, before, after and replace(after, mode=after.mode | DEFAULT_PERMISSIONS_FLAG))
    if after.mode == change.before.mode:
        mode = before.mode
    elif after.mode == EXECUTABLE_MODE:
        mode = before.mode | (before.mode & 0o444) >> 2  # executable by whoever can read it
    else:
        mode = before.mode & ~0o111
    return FileChange(change.path, before, replace(after, mode=mode))


def apply_hunk_choices(change: FileChange, choices: Sequence[HunkChoice]) -> FileChange:
    """Return `change` reduced to the hunks that `choices` accepts."""
    if all(choice is True for choice in choices):
        return change
    data = None if all(choice is False for choice in choices) else apply_choices(*change.contents, choices)
    return replace(change, after=change.before if data is None else FileContent(data, change.versions[-1].mode))
