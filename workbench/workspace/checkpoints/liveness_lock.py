"""A lock file that tells other instances whether the process that records a command is still running."""

import os
from pathlib import Path
from typing import BinaryIO
lazy import fcntl


def acquire_liveness_lock(path: Path) -> BinaryIO | None:
    """Lock `path`, creating it if needed, until the returned file is closed. Return None if it is already locked."""
    file = open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            return None
        raise
    return file
