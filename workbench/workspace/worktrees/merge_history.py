"""Remembers what earlier merges took from a worktree, so that the next one takes only newer work."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.system.file_io import read_file_or_empty, replace_file
from workbench.workspace.changes.file_change import FileContent
from workbench.workspace.worktrees.git_client import WorktreeError
from workbench.workspace.worktrees.worktree import Worktree


class MergedFile(Struct):
    """What one merge did with one path of the worktree. The digests come from `compute_version_digest`."""

    path: bytes
    conversation_id: str  # with `turn_id`, identifies the merge in the undo journal
    turn_id: str
    base_digest: str  # of the version in the merge base commit
    replaced_digest: str  # of the target checkout's version before the merge; "" if that version resolves a conflict
    version: FileContent | None  # the worktree's version without the hunks that the user declined


class MergeHistory:
    """The merges of `worktree` into the checkout `target_root`. They are deleted together with the worktree."""

    def __init__(self, worktree: Worktree, target_root: Path) -> None:
        self._file = worktree.git_directory / f"omd-merges-{hashlib.sha256(bytes(target_root)).hexdigest()[:16]}"
        try:
            data = read_file_or_empty(self._file)
            self.files = msgspec.msgpack.decode(data, type=list[MergedFile]) if data else []
        except msgspec.DecodeError as error:
            raise WorktreeError(f"Cannot read {self._file}: {error}. Delete it to forget earlier merges.") from None

    def add_files(self, files: Iterable[MergedFile]) -> None:
        self.files += files
        replace_file(self._file, msgspec.msgpack.encode(self.files))


def find_effective_merge(
    merges: list[MergedFile], base: FileContent | None, current: FileContent | None, undone_turn_ids: Collection[str]
) -> MergedFile | None:
    """Return the latest of one path's `merges` that still holds.

    A merge does not hold if it was undone, if git's merge `base` has changed the path since, or if the target
    checkout's `current` version is again what it was before, as after `git restore`.
    """
    if not merges or current == base:
        return None
    base_digest, current_digest = compute_version_digest(base), compute_version_digest(current)
    for merge in reversed(merges):
        is_reverted = merge.turn_id in undone_turn_ids or merge.replaced_digest == current_digest
        if merge.base_digest == base_digest and not is_reverted:
            return merge
    return None


def compute_version_digest(version: FileContent | None) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(version)).hexdigest()
