"""Whole-file I/O. Reads never block on special files, and a failed write leaves the old content."""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader, FileIO
from itertools import count
from pathlib import Path

from workbench.core.errors import ToolError, WorkbenchError
from workbench.core.text import generate_id

MAX_FILE_BYTES = 32_000_000
# The time after a change within which another can get the same timestamp, on most file systems and on coarse ones.
_CLOCK_TICK_NS, _COARSE_CLOCK_TICK_NS = 50_000_000, 2_000_000_000


@contextmanager
def translate_os_errors(verb: str, label: str) -> Iterator[None]:
    """Convert an OSError in the body to a ToolError that reads "Cannot `verb` `label`: cause." """
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot {verb} {label}: {error.strerror or error}.") from None


def open_regular_file(path: Path) -> BufferedReader:
    """Open `path` for reading. Raise OSError unless it is a regular file, since a FIFO or device could block."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        raise OSError("it is a directory" if stat.S_ISDIR(mode) else "it is not a regular file")
    return path.open("rb")


def read_file_start(path: Path, max_bytes: int) -> bytes:
    """Return the first `max_bytes` of the regular file `path`, without allocating that many for a small file."""
    with open_regular_file(path) as file:
        return file.read(min(max_bytes, os.fstat(file.fileno()).st_size))


def get_file_version(status: os.stat_result) -> tuple[int, ...]:
    """Return the fields of `status` that change with the file's content."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def get_stable_ctime(status: os.stat_result) -> int:
    """Return the ctime in `status`, or zero while it is so recent that another change could get the same value."""
    tick = _CLOCK_TICK_NS if status.st_ctime_ns % 10**7 else _COARSE_CLOCK_TICK_NS
    return status.st_ctime_ns if abs(time.time_ns() - status.st_ctime_ns) > tick else 0


def read_directory_version(directory: str) -> tuple[int, ...] | None:
    """Return a value that changes with the entries of `directory`, or None just after a change. Raises OSError."""
    status = os.stat(directory)  # noqa: PTH116 - making a Path for each directory would double the time
    return get_file_version(status) if get_stable_ctime(status) else None


def read_file(path: Path) -> bytes | None:
    """Return the content of `path`, or None if it does not exist. Raise OSError if it exceeds MAX_FILE_BYTES."""
    try:
        with open_regular_file(path) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise OSError(f"it is larger than {MAX_FILE_BYTES // 10**6} MB")
            return file.read()
    except FileNotFoundError:
        return None


def read_file_or_empty(path: Path) -> bytes:
    """Return the content of `path`, or b"" if it is missing, unreadable or not a valid path."""
    with suppress(OSError, ValueError):
        return read_file(path) or b""
    return b""


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_file(path: Path, data: bytes | memoryview, new_mode: int = 0o666) -> None:
    """Write `data` to `path`, preserving an existing file's mode, owner and hard links. A new file gets `new_mode`."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _write_atomically(path, data, new_mode)
    elif (status := path.stat()).st_nlink > 1:
        _overwrite_in_place(path, data)
    else:
        try:
            _write_atomically(path, data, 0o600, original_status=status)
        except PermissionError:  # the directory is not writable, or the file has another owner
            _overwrite_in_place(path, data)


def replace_file(path: Path, content: bytes) -> None:
    """Write `content` to one of the application's own files, following symlinks. A new file gets mode 0600.

    Raises WorkbenchError, and leaves the file unchanged, if the write fails.
    """
    target = path.resolve()
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(target, content, new_mode=0o600)
    except OSError as error:
        raise WorkbenchError(f"Cannot save {path}: {error.strerror}. The file was not modified.") from None


def find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    """Return the first of `stem`, `stem-2`, ... with `suffix` that does not exist in `directory`."""
    names = (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix for number in count(1))
    return next(directory / name for name in names if not os.path.lexists(directory / name))


def create_file(path: Path, data: bytes) -> None:
    """Create `path` with `data`, and delete it if the write fails. Raise FileExistsError if it exists."""
    file = path.open("xb")
    try:
        with file:
            file.write(data)
    except OSError:
        path.unlink()
        raise


def _write_atomically(
    path: Path, data: bytes | memoryview, mode: int, original_status: os.stat_result | None = None
) -> None:
    temporary_path = path.with_name(f".omd-{generate_id()}.tmp")
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            if original_status:
                _copy_attributes(path, original_status, temporary_path)
                os.fsync(file.fileno())  # only a replacement can lose existing content in a power failure
        temporary_path.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary_path.unlink()
        raise


def _copy_attributes(source: Path, status: os.stat_result, target: Path) -> None:
    target_status = target.stat()
    if (target_status.st_uid, target_status.st_gid) != (status.st_uid, status.st_gid):
        os.chown(target, status.st_uid, status.st_gid)
    shutil.copystat(source, target)
    os.utime(target)  # build tools need a new modification time


def _overwrite_in_place(path: Path, data: bytes | memoryview) -> None:
    """Replace the content of `path` with `data` without changing its inode.

    The file is extended first, so a full disk is detected before any existing byte is overwritten.
    """
    with FileIO(path, "r+") as file:
        original = file.readall()
        try:
            _write_at_offset(file, len(original), data[len(original) :])
            _write_at_offset(file, 0, data[: len(original)])
            file.truncate(len(data))
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(len(original))
            _write_at_offset(file, 0, original)
            raise


def _write_at_offset(file: FileIO, offset: int, data: bytes | memoryview) -> None:
    file.seek(offset)
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[file.write(remaining) :]
