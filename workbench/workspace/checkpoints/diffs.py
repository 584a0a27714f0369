"""Combines recorded changes, and renders them as diffs and patches."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from workbench.core.diffs import DiffExcerpt, FileDiff
from workbench.system.text_file import has_too_many_lines
from workbench.workspace.changes.content_store import ContentUnavailableError
from workbench.workspace.changes.file_change import SECRET_FILE_NOTE, FileChange, FileState, is_same_version
from workbench.workspace.changes.merge import merge_file
from workbench.workspace.checkpoints.blob_store import BlobStore
from workbench.workspace.checkpoints.file_capture import NEVER_COPIED_REASONS
from workbench.workspace.checkpoints.new_trees import is_tree, is_within_any, separate_new_trees
from workbench.workspace.checkpoints.store import CheckpointTransaction
from workbench.workspace.generated_paths import DEPENDENCY_NAMES

_TREE_NOTE = "installed packages, with everything in the directory"
MAX_COMPARED_FILES = 1000
MAX_COMPARED_BYTES = 20_000_000


def group_deltas_by_path(deltas: list[FileChange[FileState]]) -> dict[str, list[FileChange[FileState]]]:
    """Return each path's deltas in order. Consecutive deltas with no other edit between them are merged."""
    chains: dict[str, list[FileChange[FileState]]] = {}
    for delta in deltas:
        chain = chains.setdefault(delta.path, [])
        if (
            chain
            and is_same_version(chain[-1].after, delta.before)
            and not (chain[-1].conflict_reason or delta.conflict_reason)
        ):
            delta = FileChange(delta.path, chain.pop().before, delta.after)
        if not is_same_version(delta.before, delta.after):
            chain.append(delta)
    return {path: chain for path, chain in sorted(chains.items()) if chain}


def revert_deltas(
    current: FileState | None, deltas: list[FileChange[FileState]], blobs: BlobStore
) -> tuple[FileState | None, str]:
    """Return `current` with `deltas` reverted, and the conflict reason if any. The older content wins a conflict."""
    first_conflict = ""
    for delta in reversed(deltas):
        if not is_same_version(current, delta.before):
            current, merge_conflict = merge_file(delta.after, current, delta.before, blobs)
            first_conflict = first_conflict or merge_conflict or delta.conflict_reason
    return current, first_conflict


def compute_net_deltas(
    transaction: CheckpointTransaction, deltas: list[FileChange[FileState]]
) -> list[FileChange[FileState]]:
    """Return one delta for each path, excluding what others changed between the steps."""
    deltas, trees = separate_new_trees(deltas)
    deltas = [delta for delta in deltas if not is_within_any(delta.path, trees)]
    net_deltas = list(trees.values())
    for path, chain in group_deltas_by_path(deltas).items():
        before, after = chain[0].before, chain[-1].after
        with suppress(ContentUnavailableError):
            before, _ = revert_deltas(after, chain, transaction.blobs)
        if not is_same_version(before, after):
            net_deltas.append(FileChange(path, before, after, chain[-1].conflict_reason))
    return sorted(net_deltas, key=lambda delta: delta.path)


def collapse_dependencies(deltas: list[FileChange[FileState]]) -> list[FileChange[FileState]]:
    """Return `deltas` without the contents of each dependency directory that is deleted or restored whole."""
    directories = {delta.path for delta in deltas if _is_whole_dependency(delta)}
    return [delta for delta in deltas if not is_within_any(delta.path.rpartition("/")[0], directories)]


def _is_whole_dependency(delta: FileChange[FileState]) -> bool:
    is_added_or_deleted = delta.before is None or delta.after is None
    is_directory = all(version.is_directory for version in delta.versions)
    return is_added_or_deleted and is_directory and not DEPENDENCY_NAMES.isdisjoint(delta.path.split("/"))


def build_net_diffs(
    transaction: CheckpointTransaction, deltas: list[FileChange[FileState]], is_excerpt: bool = False
) -> tuple[FileDiff, ...]:
    return build_diffs(transaction, filter_visible_deltas(compute_net_deltas(transaction, deltas)), is_excerpt)


def build_diffs(
    transaction: CheckpointTransaction, deltas: Iterable[FileChange[FileState]], is_excerpt: bool = False
) -> tuple[FileDiff, ...]:
    """Return a diff for each of `deltas`. Beyond the limits, and for secret or unavailable content, it has only a
    note. With `is_excerpt`, the limits of `DiffExcerpt` apply too.
    """
    diffs: list[FileDiff] = []
    remaining_bytes, excerpt = MAX_COMPARED_BYTES, DiffExcerpt()
    for delta in deltas:
        if all(version.is_directory for version in delta.versions):
            is_whole_tree = any(map(is_tree, delta.versions)) or _is_whole_dependency(delta)
            diffs.append(delta.to_summary_diff(_TREE_NOTE if is_whole_tree else "directory"))
        elif len(diffs) >= MAX_COMPARED_FILES or remaining_bytes < 0 or excerpt.is_full:
            diffs.append(replace(delta.to_summary_diff("too many changes to compare them all"), is_counted=False))
        elif transaction.scope.is_secret(transaction.scope.root / delta.path):
            diffs.append(delta.to_summary_diff(SECRET_FILE_NOTE))
        else:
            try:
                change = transaction.blobs.load_change(delta)
                before, after = change.contents
                remaining_bytes -= len(before or b"") + len(after or b"")
                if has_too_many_lines(before) or has_too_many_lines(after):
                    raise ContentUnavailableError("it has too many lines")
                diff = change.to_diff()
                diffs.append(excerpt.limit_diff(diff) if is_excerpt else diff)
            except ContentUnavailableError as error:
                diffs.append(replace(delta.to_summary_diff(f"not compared, because {error}"), is_counted=False))
    return tuple(diffs)


def filter_visible_deltas(deltas: list[FileChange[FileState]]) -> list[FileChange[FileState]]:
    """Return `deltas` without ignored paths, and without directories that a changed file in them implies."""
    parents = {delta.path.rpartition("/")[0] for delta in deltas}
    implied_paths = {
        delta.path
        for delta in deltas
        if delta.path in parents and all(side.is_directory and not is_tree(side) for side in delta.versions)
    }
    return [
        delta
        for delta in deltas
        if delta.path not in implied_paths
        and not all(side.skip_reason in NEVER_COPIED_REASONS for side in delta.versions)
    ]


def build_patch(transaction: CheckpointTransaction, deltas: list[FileChange[FileState]]) -> bytes:
    """Return `deltas` as a patch for `git apply`. Omitted paths are listed in comments at the top."""
    notes, parts = [], []
    for delta in filter_visible_deltas(deltas):
        try:
            if (transaction.scope.root / delta.path).as_posix() == delta.path:
                raise ContentUnavailableError("it is outside the workspace")
            if transaction.scope.is_secret(transaction.scope.root / delta.path):
                raise ContentUnavailableError("it is secret")
            if any(map(is_tree, delta.versions)):
                raise ContentUnavailableError("it holds installed packages")
            change = transaction.blobs.load_change(delta)
        except ContentUnavailableError as reason:
            notes.append(f"# {delta.path!r} is left out, because {reason}.\n".encode())
            continue
        if change.contents != (None, None):
            parts.append(change.to_patch())
    return b"".join(notes + parts)
