"""Plans an undo or redo, so that it can be previewed before it is applied."""

import os
from collections.abc import Iterable, Set
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from workbench.core.text import replace_lone_surrogates
from workbench.workspace.changes.apply import apply_changes, record_failure
from workbench.workspace.changes.content_store import ContentUnavailableError
from workbench.workspace.changes.file_change import FileChange, FileState, is_same_version
from workbench.workspace.changes.patch import compute_blob_id
from workbench.workspace.checkpoints import diffs
from workbench.workspace.checkpoints.change_history import ChangeSet, ChangeSetKind
from workbench.workspace.checkpoints.file_capture import IGNORED_REASON
from workbench.workspace.checkpoints.new_trees import (
    create_tree_state,
    find_foreign_file,
    is_tree,
    is_within_any,
    iter_parent_paths,
    move_tree,
    separate_new_trees,
)
from workbench.workspace.checkpoints.restore_result import RestoreConflict, RestoreResult, SkippedPath
from workbench.workspace.checkpoints.store import CheckpointStore, CheckpointTransaction
from workbench.workspace.generated_paths import is_generated_name
from workbench.workspace.workspace import has_symlink_ancestor

_EMPTY_BLOB_ID = compute_blob_id(b"")
_IGNORED_DELETION_REASON = "it is gone, and undo keeps no copy of ignored files"


class RestoreRequest(NamedTuple):
    """The deltas to revert, and the change sets to mark as undone."""

    kind: ChangeSetKind
    title: str
    conversation_id: str
    deltas: list[FileChange[FileState]]  # to revert
    change_sets: list[ChangeSet]


class RestorePlan:
    """The changes to disk that revert a request's deltas. `preview` describes them before `apply` is called."""

    def __init__(self, store: CheckpointStore, transaction: CheckpointTransaction, request: RestoreRequest) -> None:
        self._store, self._request = store, request
        self._restore_deltas: dict[str, FileChange[FileState]] = {}
        self._conflicts: dict[str, str] = {}
        # For a path whose only conflict is a change that may be the user's: the revert of its other changes.
        self._conflict_free_deltas: dict[str, FileChange[FileState]] = {}
        self._skipped: dict[str, str] = {}
        self._removed_trees: dict[str, FileChange[FileState]] = {}
        # Directories whose change is applied only together with the conflicts under them.
        self._dependent_directories: set[str] = set()
        self._uncertain_reasons = {delta.conflict_reason for delta in request.deltas}
        deltas, trees = separate_new_trees(request.deltas)
        self._plan_tree_removals(transaction, trees)
        self._restored_trees = [FileChange(delta.path, None, delta.before) for delta in deltas if is_tree(delta.before)]
        chains = diffs.group_deltas_by_path([delta for delta in deltas if not is_tree(delta.before)])
        self._created_paths = {path.casefold() for path, chain in chains.items() if chain[0].before is None}
        for path, chain in chains.items():
            try:
                self._plan_path(transaction, path, chain)
            except ContentUnavailableError as error:
                self._skipped[path] = str(error)
        self._keep_moved_content(chains)
        self._plan_directories()
        self.title = request.title
        self.conversation_id = request.conversation_id
        self.turn_ids = tuple(change_set.turn_id for change_set in request.change_sets if change_set.kind == "turn")
        self.preview = self._build_result(transaction, self._conflicts, failed={})

    def apply(self, overwrite: Set[str] = frozenset()) -> RestoreResult:
        """Restore the files. Conflicts not listed in `overwrite` are skipped, as are files that changed after
        planning.
        """
        conflicts = {
            path: reason for path, reason in self._conflicts.items() if replace_lone_surrogates(path) not in overwrite
        }
        changes = [replace(change, conflict_reason="") for change in self._get_applicable_deltas(conflicts)]
        removals, restorations = self._get_tree_removals(conflicts), self._restored_trees
        # Commit the record before any file is written, so that redo works after a crash.
        with self._store.open_transaction() as transaction:
            change_set = transaction.history.open_change_set(
                self._request.kind, self._request.conversation_id, self.title
            )
            steps = [transaction.history.open_step(change_set) for _ in range(3)]
            for step, deltas in zip(steps, (removals, changes, restorations), strict=True):
                transaction.history.add_deltas(step, deltas)
        with self._store.open_transaction() as transaction:
            failed: dict[str, str] = {}
            removals = _move_trees(transaction, removals, failed)
            failed |= apply_changes(transaction.scope.root, changes, transaction.blobs)
            changes = [change for change in changes if change.path not in failed]
            restorations = _move_trees(transaction, restorations, failed)
            for step, deltas in zip(steps, (removals, changes, restorations), strict=True):
                transaction.history.finalize_step(step, deltas)
            applied = removals or changes or restorations
            if applied or not (conflicts or failed):
                transaction.history.mark_undone(self._request.change_sets, undone_by=change_set)
            return self._build_result(transaction, conflicts, failed)

    def skip_restore(self) -> None:
        """Mark the request as undone without changing any file, so that the next undo reaches the previous turn."""
        with self._store.open_transaction() as transaction:
            change_set = transaction.history.open_change_set(
                self._request.kind, self._request.conversation_id, self.title
            )
            transaction.history.mark_undone(self._request.change_sets, undone_by=change_set)

    def _plan_tree_removals(self, transaction: CheckpointTransaction, trees: dict[str, FileChange[FileState]]) -> None:
        root = transaction.scope.root
        recorded_deltas: dict[str, list[FileChange[FileState]]] = {path: [] for path in trees}
        for delta in transaction.history.get_all_deltas() if trees else ():
            for path in recorded_deltas.keys() & {delta.path, *iter_parent_paths(delta.path)}:
                recorded_deltas[path].append(delta)
        for path, delta in trees.items():
            if has_symlink_ancestor(root / path) or not (root / path).is_dir(follow_symlinks=False):
                continue
            with record_failure(self._skipped, path):
                status = (root / path).lstat()
                foreign_path = find_foreign_file(root, path, recorded_deltas[path], transaction.blobs)
                self._removed_trees[path] = FileChange(path, create_tree_state(status.st_mode, status.st_ino), None)
                if foreign_path:
                    self._conflicts[path] = f"{replace_lone_surrogates(foreign_path)} was changed since"
                elif delta.conflict_reason:
                    self._conflicts[path] = delta.conflict_reason

    def _plan_path(self, transaction: CheckpointTransaction, path: str, chain: list[FileChange[FileState]]) -> None:
        first, last, absolute_path = chain[0].before, chain[-1].after, transaction.scope.root / path
        # A path without stored content is skipped, and in particular never deleted.
        if (earliest_state := first or last) and earliest_state.skip_reason:
            was_deleted = (
                earliest_state.skip_reason == IGNORED_REASON and first and any(delta.after is None for delta in chain)
            )
            raise ContentUnavailableError(_IGNORED_DELETION_REASON if was_deleted else earliest_state.skip_reason)
        # After `mv a A`, a file system that ignores case finds the new file under the old name.
        is_case_rename = last is None and path.casefold() in self._created_paths
        current = (
            None
            if is_case_rename or is_within_any(path, self._removed_trees) or has_symlink_ancestor(absolute_path)
            else transaction.blobs.capture_file_state(absolute_path)
        )
        target, conflict = diffs.revert_deltas(current, chain, transaction.blobs)
        if is_same_version(current, target):
            return
        if target and not target.is_directory:
            transaction.blobs.map_data(target)
        self._restore_deltas[path] = FileChange(path, current, target, "" if conflict else chain[-1].conflict_reason)
        if conflict and not is_within_any(path, self._removed_trees):
            self._conflicts[path] = conflict
            partial_target, partial_conflict = diffs.revert_deltas(
                current, [delta for delta in chain if not delta.conflict_reason], transaction.blobs
            )
            if not (partial_conflict or is_same_version(current, partial_target)):
                self._conflict_free_deltas[path] = FileChange(path, current, partial_target)

    def _keep_moved_content(self, chains: dict[str, list[FileChange[FileState]]]) -> None:
        """Make each file a conflict that received the content of a conflicting path, since it may be the only copy."""
        receivers: dict[str, list[str]] = {}  # by blob id
        for path in self._restore_deltas:
            for delta in chains[path]:
                if delta.after and delta.after.blob_id not in ("", _EMPTY_BLOB_ID):
                    receivers.setdefault(delta.after.blob_id, []).append(path)
        pending = list(self._conflicts)
        while pending:
            source = pending.pop()
            blob_ids = (delta.before.blob_id for delta in chains.get(source, ()) if delta.before)
            for path in [path for blob_id in blob_ids for path in receivers.get(blob_id, ())]:
                if path not in self._conflicts:
                    self._conflicts[path] = f"it has the content of {replace_lone_surrogates(source)}, a conflict"
                    pending.append(path)

    def _get_tree_removals(self, conflicts: dict[str, str]) -> list[FileChange[FileState]]:
        return [change for path, change in self._removed_trees.items() if path not in conflicts]

    def _get_applicable_deltas(self, conflicts: dict[str, str]) -> list[FileChange[FileState]]:
        kept_trees = self._removed_trees.keys() & conflicts.keys()
        kept_directories = self._dependent_directories & _collect_parent_paths(conflicts)
        changes = (
            self._conflict_free_deltas.get(path) if path in conflicts else change
            for path, change in self._restore_deltas.items()
            if path not in kept_directories and not is_within_any(path, kept_trees)
        )
        return [change for change in changes if change]

    def _plan_directories(self) -> None:
        """Keep each directory in which files will remain, and find those that depend on a conflict under them."""
        conflict_parents = _collect_parent_paths(self._conflicts)
        cache_parents: set[str] = set()  # kept without a mention, since only caches remain in them
        for path, change in reversed(list(self._restore_deltas.items())):
            is_removal = (
                change.before and change.before.is_directory and not (change.after and change.after.is_directory)
            )
            if is_removal and (remaining_paths := self._list_remaining_entries(path)):
                if change.after is None and all(
                    child in cache_parents or self._is_generated(child) for child in remaining_paths
                ):
                    cache_parents.add(path)
                else:
                    self._skipped[path] = "other files remain in this directory"
                self._conflicts.pop(path, None)
                del self._restore_deltas[path]
            elif path in conflict_parents and all(version.is_directory for version in change.versions):
                was_conflict = self._conflicts.pop(path, None)
                if was_conflict or is_removal:
                    self._dependent_directories.add(path)

    def _list_remaining_entries(self, directory: str) -> list[str]:
        """Return the paths in `directory` that remain even if every conflict is overwritten."""
        with suppress(OSError):
            paths = (f"{directory}/{name}" for name in os.listdir(self._store.scope.root / directory))  # noqa: PTH208
            return [path for path in paths if not self._will_remove(path)]
        return []

    def _will_remove(self, path: str) -> bool:
        change = self._restore_deltas.get(path) or self._removed_trees.get(path)
        return change is not None and change.after is None

    def _is_generated(self, path: str) -> bool:
        absolute_path = self._store.scope.root / path
        return is_generated_name(absolute_path.name, absolute_path.is_dir())

    def _build_result(
        self, transaction: CheckpointTransaction, conflicts: dict[str, str], failed: dict[str, str]
    ) -> RestoreResult:
        trees = [*self._get_tree_removals(conflicts), *self._restored_trees]
        tree_paths = {change.path for change in trees}
        changes = [
            change for change in self._get_applicable_deltas(conflicts) if not is_within_any(change.path, tree_paths)
        ]
        restored = sorted(
            (change for change in changes + trees if change.path not in failed), key=lambda change: change.path
        )
        remaining_deltas = (
            self._restore_deltas
            | self._removed_trees
            | {
                path: replace(self._restore_deltas[path], before=partial_delta.after)
                for path, partial_delta in self._conflict_free_deltas.items()
            }
        )
        conflict_diffs = diffs.build_diffs(transaction, [remaining_deltas[path] for path in conflicts])
        return RestoreResult(
            diffs.build_diffs(
                transaction, diffs.filter_visible_deltas(diffs.collapse_dependencies(restored)), is_excerpt=True
            ),
            tuple(
                RestoreConflict(diff.path, reason, diff, reason in self._uncertain_reasons)
                for diff, reason in zip(conflict_diffs, conflicts.values(), strict=True)
            ),
            tuple(
                SkippedPath(replace_lone_surrogates(path), reason)
                for path, reason in sorted((self._skipped | failed).items())
            ),
        )


def _collect_parent_paths(paths: Iterable[str]) -> set[str]:
    return {parent for path in paths for parent in iter_parent_paths(path)}


def _move_trees(
    transaction: CheckpointTransaction, changes: list[FileChange[FileState]], failures: dict[str, str]
) -> list[FileChange[FileState]]:
    """Apply the tree `changes`, and return the deltas to record. Each failure's reason is added to `failures`."""
    deltas = []
    for change in changes:
        with record_failure(failures, change.path):
            deltas.append(move_tree(transaction.scope.root, change, transaction.blobs))
    return deltas
