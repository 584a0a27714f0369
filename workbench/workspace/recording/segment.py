"""A segment is one interval of a recording: a directory with an append-only log and copies of file content.

The supervisor appends to the log before it lets a call execute, so the log is usable after any process is killed.
"""

import fcntl
import filecmp
import itertools
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from workbench.workspace.recording.file_state import FileState, has_same_metadata, read_after_state

_LOG_NAME = "log.jsonl"


class Attribution(StrEnum):
    EXACT = "exact"  # the recorded processes alone produced the after state
    CONCURRENT = "concurrent"  # another process wrote to the path, or had it open, before the after state was read
    UNVERIFIED = "unverified"  # the path could not be watched, or the supervisor died before it read the after state
    MOVED_IN = "moved in"  # the file is older than the segment, and was renamed from a path that is not recorded


class RecordedChange(NamedTuple):
    path: str
    before: FileState | None
    after: FileState | None
    attribution: Attribution
    is_new_tree: bool = False  # a new dependency directory, whose descendants are not listed


@dataclass
class Segment:
    """A path has several `changes`, oldest first, if another process changed it between two recorded writes."""

    directory: Path
    end_time_ns: int
    changes: list[RecordedChange] = field(default_factory=list)
    refused_paths: dict[str, str] = field(default_factory=dict)  # path: reason
    gaps: list[str] = field(default_factory=list)  # reasons why `changes` may be incomplete

    def delete_files(self) -> None:
        (self.directory / _LOG_NAME).unlink()  # first, so that a kill cannot leave a log without its copies
        shutil.rmtree(self.directory, ignore_errors=True)


class SegmentLog:
    """Writes a segment's log, and holds a lock on it until it is closed or the process dies."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700)
        self.directory = directory
        self._descriptor = os.open(directory / _LOG_NAME, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        self._change_ids = itertools.count()
        self._notes: set[tuple[str, ...]] = set()

    def allocate_change_id(self) -> int:
        return next(self._change_ids)

    def write_before(self, change_id: int, path: str, state: FileState | None, is_new_tree: bool) -> None:
        """Start a change, or resume one whose after state is about to be outdated. Raises `OSError` on failure."""
        self._append_record("before", change_id, path, state, is_new_tree)

    def write_after(self, change_id: int, state: FileState | None, attribution: Attribution) -> None:
        with suppress(OSError):  # the change then loads as UNVERIFIED
            self._append_record("after", change_id, state, attribution)

    def write_retraction(self, change_id: int) -> None:
        with suppress(OSError):
            self._append_record("retraction", change_id)

    def write_refusal(self, path: str, reason: str) -> None:
        self._append_note("refusal", path, reason)

    def write_gap(self, reason: str) -> None:
        self._append_note("gap", reason)

    def close(self) -> None:
        with suppress(OSError):  # the segment then loads with a gap
            self._append_record("end")
        os.close(self._descriptor)

    def _append_note(self, *fields: str) -> None:
        if fields not in self._notes:
            with suppress(OSError):
                self._append_record(*fields)
                self._notes.add(fields)

    def _append_record(self, *fields: object) -> None:
        data = f"\n{json.dumps(fields)}".encode()  # the leading newline isolates an earlier partial record
        while data:
            data = data[os.write(self._descriptor, data) :]


def get_segment_directory(output_directory: Path, index: int) -> Path:
    return output_directory / f"{index:06}"


def load_segment(directory: Path) -> Segment:
    """Read the segment in `directory`, omitting paths whose state did not change."""
    segment = Segment(directory, (directory / _LOG_NAME).stat().st_mtime_ns)
    changes: dict[int, RecordedChange] = {}
    unfinished_ids: set[int] = set()
    records = _read_records(directory / _LOG_NAME)
    for record in records:
        match record:
            case ["before", change_id, path, state, is_new_tree]:
                before = state and FileState(*state)
                changes[change_id] = RecordedChange(path, before, None, Attribution.UNVERIFIED, is_new_tree)
                unfinished_ids.add(change_id)
            case ["after", change_id, state, attribution] if change_id in changes:
                after = state and FileState(*state)
                changes[change_id] = changes[change_id]._replace(after=after, attribution=Attribution(attribution))
                unfinished_ids.discard(change_id)
            case ["retraction", change_id]:
                changes.pop(change_id, None)
            case ["refusal", path, reason]:
                segment.refused_paths[path] = reason
            case ["gap", reason]:
                segment.gaps.append(reason)
    if ["end"] not in records:
        segment.gaps.append("the recording was interrupted")
    for change_id in unfinished_ids & changes.keys():
        with suppress(OSError):
            changes[change_id] = changes[change_id]._replace(after=read_after_state(changes[change_id].path))
    segment.changes = [change for change in changes.values() if not _is_unchanged(change.before, change.after)]
    return segment


def load_closed_segments(output_directory: Path) -> list[Segment]:
    """Read the segments left in `output_directory`, oldest first, except one that a supervisor is still writing."""
    segments = []
    for log_path in sorted(output_directory.glob(f"*/{_LOG_NAME}")):
        with log_path.open("rb") as log, suppress(BlockingIOError):
            fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
            segments.append(load_segment(log_path.parent))
    return segments


def has_segments(output_directory: Path) -> bool:
    return any(output_directory.glob(f"*/{_LOG_NAME}"))


def iter_logged_paths(output_directory: Path) -> Iterator[tuple[str, bool]]:
    """Yield each path that a segment in `output_directory` has begun to change, and whether it is a new tree."""
    for log_path in sorted(output_directory.glob(f"*/{_LOG_NAME}")):
        with suppress(FileNotFoundError):
            yield from ((record[2], record[4]) for record in _read_records(log_path) if record[0] == "before")


def _read_records(log_path: Path) -> list[Any]:
    records = []
    for line in log_path.read_bytes().splitlines():
        with suppress(ValueError):  # a partial record, from a full disk or a kill
            records.append(json.loads(line))
    return records


def _is_unchanged(before: FileState | None, after: FileState | None) -> bool:
    if before and after and before.copy_path and after.copy_path:
        return before.mode == after.mode and filecmp.cmp(before.copy_path, after.copy_path, shallow=False)
    return has_same_metadata(before, after)
