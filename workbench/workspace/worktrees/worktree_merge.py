"""Merges a worktree's work into the files of the user's checkout."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from workbench.core.diffs import HunkChoice
from workbench.core.text import generate_id, replace_lone_surrogates
from workbench.system.file_io import translate_os_errors
from workbench.workspace.changes.apply import record_failure
from workbench.workspace.changes.content_store import MEMORY_STORE, read_file_content
from workbench.workspace.changes.file_change import FileChange, FileContent
from workbench.workspace.changes.merge import has_conflict_markers, mark_conflicts, merge_file
from workbench.workspace.checkpoints.journal import ChangeJournal
from workbench.workspace.merge_plan import MergePlan, MergeResult, apply_hunk_choices
from workbench.workspace.worktrees.git_client import WorktreeError
from workbench.workspace.worktrees.merge_history import (
    MergedFile,
    MergeHistory,
    compute_version_digest,
    find_effective_merge,
)
from workbench.workspace.worktrees.snapshot import WorktreeSnapshot
from workbench.workspace.worktrees.worktree import Worktree


class _FileVersions(Struct):
    """The versions of one of the worktree's paths."""

    path: str
    target_path: str  # differs from `path` if the user renamed the file
    commit_base: FileContent | None  # in git's merge base
    base: FileContent | None  # `commit_base`, or what an earlier merge took
    current: FileContent | None  # in the target checkout
    incoming: FileContent | None  # in the worktree
    merged: FileContent | None = None
    is_resolved_by_current: bool = False  # whether keeping the user's side of each conflict in `merged` gives `current`


class WorktreeMerge:
    """The unmerged work of `worktree`, merged with the checkout `target_root` but not yet written.

    `journal` is that checkout's. With `overwrite`, the worktree's side wins every conflict.
    """

    def __init__(self, worktree: Worktree, target_root: Path, journal: ChangeJournal, overwrite: bool = False) -> None:
        if not worktree.is_present:
            raise WorktreeError(
                f"The directory of the worktree {worktree.name} is missing. "
                f"`omd-tui --worktree {worktree.name}` creates it again from its branch."
            )
        self.worktree, self.target_root = worktree, target_root
        self.marked_paths: list[str] = []  # these get conflict markers
        self.unresolved_paths: list[str] = []  # these still have the conflict markers of an earlier merge
        self.conflicts: dict[str, str] = {}  # the reason for each conflict that markers cannot show
        self.failures: dict[str, str] = {}  # the reason for each path that cannot be read or merged
        self.history = MergeHistory(worktree, target_root)
        self._journal, self._overwrite = journal, overwrite
        self._label = f"worktree {worktree.name}"
        self._pending: list[_FileVersions] = []
        self._unrecorded: list[_FileVersions] = []  # already merged, by hand or by a merge that was killed
        with translate_os_errors("read", f"the {self._label}"):
            self.snapshot = WorktreeSnapshot(worktree, target_root)
            self._merge_files(self._read_versions())
        self.failures |= dict.fromkeys(self.snapshot.changed_repositories, "it is a repository of its own")
        changes = [FileChange(file.target_path, file.current, file.merged) for file in self._pending]
        self._plan = MergePlan(target_root, changes, journal.is_secret)
        self.diffs = self._plan.diffs

    @property
    def unmerged_paths(self) -> list[str]:
        paths = (file.target_path for file in self._pending)
        return sorted({*paths, *self.unresolved_paths, *self.conflicts, *self.failures})

    def apply(self, choices: Mapping[str, Sequence[HunkChoice]], conversation_id: str) -> tuple[MergeResult, str]:
        """Write the hunks that `choices` accepts, as a turn of `conversation_id` that can be undone.

        Return the result, and a warning if the turn could not be recorded.
        """
        turn_id = generate_id()
        recorder = self._journal.create_turn_recorder(conversation_id, turn_id, f"Merge {self._label}")
        result = self._plan.apply(choices, recorder)
        written_paths = {*result.applied, *result.partially_applied}

        def build_record(file: _FileVersions, replaced_digest: str, version: FileContent | None) -> MergedFile:
            base_digest = compute_version_digest(file.commit_base)
            return MergedFile(os.fsencode(file.path), conversation_id, turn_id, base_digest, replaced_digest, version)

        records = [build_record(file, compute_version_digest(file.base), file.incoming) for file in self._unrecorded]
        for file in self._pending:
            if file.target_path in written_paths:
                version = _compute_taken_version(file, choices.get(replace_lone_surrogates(file.target_path), (True,)))
                replaced_digest = "" if file.is_resolved_by_current else compute_version_digest(file.current)
                records.append(build_record(file, replaced_digest, version))
        with translate_os_errors("record", "the merge"):
            self.history.add_files(records)
        return result, recorder.warning

    def has_markers(self, path: str) -> bool:
        """Return whether `path` in the target checkout now has conflict markers from this worktree."""
        with suppress(OSError):
            return has_conflict_markers(read_file_content(self.target_root / path), self._label)
        return False

    @cached_property
    def _target_renames(self) -> dict[str, str]:
        return self.snapshot.list_target_renames()

    def _read_versions(self) -> dict[str, _FileVersions]:
        merges: dict[str, list[MergedFile]] = defaultdict(list)
        for merge in self.history.files:
            merges[os.fsdecode(merge.path)].append(merge)
        if not (paths := sorted({*self.snapshot.changed_paths, *merges})):
            return {}
        undone_turn_ids = self._journal.list_undone_turn_ids() if merges else set()
        files = {}
        with tempfile.TemporaryDirectory() as directory:
            base_root = self.snapshot.extract_base_files(paths, Path(directory).resolve())
            for path in paths:
                with record_failure(self.failures, path):
                    files[path] = file = self._read_file_versions(path, base_root)
                    if earlier := find_effective_merge(merges[path], file.commit_base, file.current, undone_turn_ids):
                        file.base = earlier.version
        return files

    def _read_file_versions(self, path: str, base_root: Path) -> _FileVersions:
        base, incoming = read_file_content(base_root / path), read_file_content(self.worktree.root / path)
        is_missing = base and incoming and not os.path.lexists(self.target_root / path)
        target_path = self._target_renames.get(path, path) if is_missing else path
        return _FileVersions(path, target_path, base, base, read_file_content(self.target_root / target_path), incoming)

    def _merge_files(self, files: dict[str, _FileVersions]) -> None:
        for new_path, old_path in self.snapshot.renames.items():
            old, new = files.get(old_path), files.get(new_path)
            if old and new and old.base and old.current and not (new.base or new.current):
                # The user's edits move to the new path, so the old path can be deleted.
                if self._merge_file(new, old.base, old.current):
                    self._merge_file(old, old.current, old.current)
                del files[old_path], files[new_path]
        for file in files.values():
            if has_conflict_markers(file.current, self._label):
                self.unresolved_paths.append(file.target_path)
            elif file.base != file.incoming:
                self._merge_file(file, file.base, file.current)

    def _merge_file(self, file: _FileVersions, base: FileContent | None, current: FileContent | None) -> bool:
        """Set `file.merged`, and queue it if it is a change. Return False for a conflict that markers cannot show."""
        file.merged, conflict = merge_file(base, current, file.incoming, MEMORY_STORE)
        if conflict and not self._overwrite:
            if not (marked := mark_conflicts(base, current, file.incoming, self._label)):
                self.conflicts[file.target_path] = conflict
                return False
            file.merged = marked
            kept_version, _ = merge_file(base or FileContent(b""), file.incoming, current, MEMORY_STORE)
            file.is_resolved_by_current = bool(kept_version and current and kept_version.data == current.data)
            self.marked_paths.append(file.target_path)
        if file.merged != file.current:
            self._pending.append(file)
        elif file.current == file.incoming:
            self._unrecorded.append(file)
        return True


def _compute_taken_version(file: _FileVersions, choices: Sequence[HunkChoice]) -> FileContent | None:
    """Return the worktree's version of `file` without the hunks that `choices` declines. An edited hunk is taken."""
    change = FileChange(file.target_path, file.current, file.merged)
    selected = apply_hunk_choices(change, [choice is not False for choice in choices]).after
    if selected == file.merged:
        return file.incoming
    version, conflict = merge_file(file.merged, file.incoming, selected, MEMORY_STORE)
    return file.base if conflict else version
