"""Recovers the recordings of an omd-tui process that was killed while a command ran."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, msgpack

from workbench.workspace.checkpoints.database import JournalError
from workbench.workspace.checkpoints.liveness_lock import acquire_liveness_lock
from workbench.workspace.recording.segment import Segment, has_segments, load_closed_segments

OWNER_NAME, SEGMENTS_NAME = "owner", "segments"  # the entries of a recording's directory
_SUPERVISOR_EXIT_TIMEOUT_S, _POLL_INTERVAL_S = 2, 0.02


def recover_recordings(
    directories: list[Path],
    awaited_directories: set[Path],
    store_segment: Callable[[tuple[str, str, str], Segment], None],
) -> None:
    """Pass `store_segment` the turn and each segment of the recordings in `directories` whose owner has exited.

    A supervisor outlives its owner until the command ends. Each is awaited once, and added to `awaited_directories`.
    """
    for directory in directories:
        with suppress(OSError, DecodeError, JournalError):  # another instance has removed it, or the next call retries
            if not (directory / SEGMENTS_NAME).exists() or not (file := acquire_liveness_lock(directory / OWNER_NAME)):
                continue
            with file:
                file.seek(0)
                turn_key = msgpack.decode(file.read(), type=tuple[str, str, str])
                deadline = time.monotonic() + _SUPERVISOR_EXIT_TIMEOUT_S * (directory not in awaited_directories)
                awaited_directories.add(directory)
                while True:
                    for segment in load_closed_segments(directory / SEGMENTS_NAME):
                        store_segment(turn_key, segment)
                        segment.delete_files()
                    if remove_if_imported(directory) or time.monotonic() >= deadline:
                        break
                    time.sleep(_POLL_INTERVAL_S)


def remove_if_imported(directory: Path) -> bool:
    """Delete the recording in `directory` unless a segment remains in it, and return whether none does."""
    if is_imported := not has_segments(directory / SEGMENTS_NAME):
        shutil.rmtree(directory, ignore_errors=True)
    return is_imported
