"""Locks between threads and processes. The operating system releases them if their process is killed."""

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
lazy import fcntl
lazy import sqlite3
lazy import tempfile

from workbench.core.errors import WorkbenchError
from workbench.system.paths import ensure_data_directory

LOCK_TIMEOUT_S = 30.0
_POLL_INTERVAL_S = 0.005


class LockTimeoutError(WorkbenchError):
    """Another instance held a named lock until the timeout."""


@contextmanager
def acquire_lock(name: str, timeout_s: float = LOCK_TIMEOUT_S) -> Iterator[None]:
    """Hold the lock called `name`, whose file is in the data directory. Raise LockTimeoutError after `timeout_s`."""
    lock_path = get_lock_path(name)
    with ExitStack() as stack:
        try:
            _lock_sqlite_file(lock_path, timeout_s, stack)
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise LockTimeoutError(f"Another omd-tui is using {name}. Try again when it has finished.") from None
            raise WorkbenchError(f"Cannot lock {name} in {lock_path.parent}: {error}.") from None
        yield


def get_lock_path(name: str) -> Path:
    return ensure_data_directory("locks") / hashlib.sha256(os.fsencode(name)).hexdigest()[:24]


@contextmanager
def lock_file(path: Path, create_parents: bool = False) -> Iterator[None]:
    """Exclude every other `lock_file(path)`, in any thread or process. Raise OSError after LOCK_TIMEOUT_S.

    The lock is on the parent directory: a write replaces the file's inode, and a lock file would have to be either in
    the project or at a location that depends on the environment. Pass `create_parents` before creating `path`.
    """
    parent = path.parent
    if create_parents and not parent.is_dir():
        parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if sys.platform == "win32":
            _lock_shared_database(stack)
        elif parent.is_dir():
            _lock_inode(parent, stack)
            if path.is_file() and not path.is_symlink() and path.stat().st_nlink > 1:
                _lock_inode(path, stack)  # its other hard links may be in other directories
        yield


def _lock_inode(path: Path, stack: ExitStack) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise OSError(f"another process has held a lock on {path} for {LOCK_TIMEOUT_S:g} s") from None
            time.sleep(_POLL_INTERVAL_S)


def _lock_shared_database(stack: ExitStack) -> None:
    """Lock one file in the temp directory for all writes, because Windows cannot lock a directory."""
    lock_path = Path(tempfile.gettempdir(), "omd-tui-edits.lock")
    try:
        _lock_sqlite_file(lock_path, LOCK_TIMEOUT_S, stack)
    except sqlite3.Error as error:
        raise OSError(f"{lock_path} could not be locked ({error})") from None


def _lock_sqlite_file(path: Path, timeout_s: float, stack: ExitStack) -> None:
    """Hold a write transaction on the empty SQLite file `path` until `stack` closes. This works on every platform."""
    connection = sqlite3.connect(path, timeout=timeout_s, isolation_level=None, check_same_thread=False)
    stack.enter_context(closing(connection))
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("BEGIN IMMEDIATE")
