"""Converts the segments that the write recorder produces into steps of the journal."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from workbench.workspace.changes.file_change import FileChange, FileState, is_same_version
from workbench.workspace.checkpoints.blob_store import BlobStore, compute_fingerprint
from workbench.workspace.checkpoints.file_capture import CheckpointScope
from workbench.workspace.generated_paths import is_cache_name
from workbench.workspace.recording import file_state as recorded
from workbench.workspace.recording.segment import Attribution, RecordedChange, Segment

_CONFLICT_REASONS = {
    Attribution.EXACT: "",
    Attribution.CONCURRENT: "another program wrote to it at the same time as the command",
    Attribution.UNVERIFIED: "the command wrote to it, but another program may have done so too",
    Attribution.MOVED_IN: "the command moved it here from a location that undo does not cover",
}
_NOT_KEPT_REASON = "no copy of it could be kept"


def convert_segment(segment: Segment, blobs: BlobStore, scope: CheckpointScope) -> list[list[FileChange[FileState]]]:
    """Store the contents of `segment` in `blobs`, and return the deltas of each step in order."""
    steps: list[dict[str, FileChange[FileState]]] = [{}]
    for change in segment.changes:
        if delta := _convert_change(change, segment.end_time_ns, blobs, scope):
            if delta.path in steps[-1]:  # a step has one delta for each path
                steps.append({})
            steps[-1][delta.path] = delta
    return [list(step.values()) for step in steps]


def _convert_change(
    change: RecordedChange, end_time_ns: int, blobs: BlobStore, scope: CheckpointScope
) -> FileChange[FileState] | None:
    path = Path(change.path)
    is_directory = any(state and state.is_directory for state in (change.before, change.after))
    if not is_directory and is_cache_name(path.name, False) and not (change.before and blobs.git.tracks_path(path)):
        return None
    before, after = _store_state(blobs, change.before), _store_state(blobs, change.after, path)
    if change.is_new_tree and after and after.is_directory:
        after = replace(after, tree_time_ns=end_time_ns)
    if is_same_version(before, after):
        return None
    return FileChange(scope.to_relative_path(path), before, after, _CONFLICT_REASONS[change.attribution])


def _store_state(blobs: BlobStore, state: recorded.FileState | None, live_path: Path | None = None) -> FileState | None:
    """Store the content of `state`. Without a copy, use `live_path` if it is unchanged. Special files give None."""
    if state is None:
        return None
    if state.is_directory:
        return FileState(state.mode)
    if state.symlink_target is not None:
        return blobs.create_version(os.fsencode(state.symlink_target), state.mode)
    if not stat.S_ISREG(state.mode):
        return None
    fingerprint = hash((state.inode, state.size, state.mtime_ns))
    if state.copy_path:
        with suppress(FileNotFoundError, PermissionError):
            stored = blobs.adopt_file(Path(state.copy_path))
            return replace(stored, mode=state.mode, fingerprint=fingerprint, inode=state.inode)
    elif live_path:
        with suppress(OSError):
            current = blobs.capture_file_state(live_path)
            if current and current.fingerprint == fingerprint == compute_fingerprint(live_path.lstat()):
                return current
    return FileState(state.mode, skip_reason=_NOT_KEPT_REASON, fingerprint=fingerprint)
