"""Bulk file operations, run as a script that uses only the standard library.

In the main process, each of about 300,000 system calls would contend with the UI for the GIL. For a few files, the
functions are called directly.
"""

# A Path for each file would double the time.
# ruff: noqa: PTH101, PTH102, PTH115, PTH118, PTH123
import marshal
import os
import stat
import sys
import time
from contextlib import suppress
lazy import shutil
lazy from typing import BinaryIO

PackIndex = dict[str, tuple[int, int, int, int]]  # each path's mode, mtime, and offset and size in the pack
TOO_LARGE_MESSAGE = "it has several gigabytes of files that .gitignore does not exclude"
_CHUNK_BYTES = 1 << 20
_O_BINARY = getattr(os, "O_BINARY", 0)


def pack_files(target: str, root: str, paths: list[str], max_bytes: int) -> PackIndex:
    """Concatenate `paths` into the pack file `target` and return its index. This is much faster than copying each
    file.
    """
    index, offset = {}, 0
    with open(target, "wb", _CHUNK_BYTES) as output:
        for path in paths:
            with suppress(FileNotFoundError, PermissionError):
                status = os.lstat(source := f"{root}/{path}")
                if offset + status.st_size > max_bytes:
                    raise OSError(TOO_LARGE_MESSAGE)
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    size = _append_file(source, status, output)
                    index[path] = status.st_mode, status.st_mtime_ns, offset, size
                    offset += size
    return index


def _append_file(path: str, status: os.stat_result, output: BinaryIO) -> int:
    if stat.S_ISLNK(status.st_mode):
        return output.write(os.fsencode(os.readlink(path)))
    descriptor, size = os.open(path, os.O_RDONLY | _O_BINARY), 0
    try:
        while size < status.st_size and (chunk := os.read(descriptor, min(status.st_size - size, _CHUNK_BYTES))):
            size += output.write(chunk)
    finally:
        os.close(descriptor)
    return size


def unpack_files(source: str, root: str, directories: list[str], index: PackIndex) -> None:
    """Extract the regular files in `index` from the pack `source` into `root`. Several workers may share `root`."""
    for directory in directories:
        with suppress(FileExistsError):
            os.mkdir(f"{root}/{directory}", 0o755)
    with open(source, "rb", _CHUNK_BYTES) as pack:
        for path, (mode, mtime, offset, size) in index.items():
            if stat.S_ISREG(mode):
                pack.seek(offset)
                _extract_file(pack, f"{root}/{path}", mode, mtime, size)


def _extract_file(pack: BinaryIO, path: str, mode: int, mtime: int, size: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _O_BINARY, mode & 0o777)
    try:
        while size and (chunk := pack.read(min(size, _CHUNK_BYTES))):
            size -= len(chunk)
            while chunk:
                chunk = chunk[os.write(descriptor, chunk) :]
        os.fchmod(descriptor, mode & 0o777)  # whatever the umask
        os.utime(
            descriptor if os.name == "posix" else path, ns=(mtime, mtime)
        )  # or build tools would see it as changed
    finally:
        os.close(descriptor)


def remove_tree(directory: str) -> None:
    """Delete `directory`, with retries, because exiting commands may still write to it or have made parts read-only."""
    for attempt in range(10):
        shutil.rmtree(directory, ignore_errors=True)
        if not os.path.lexists(directory):
            return
        for parent, directories, files in os.walk(directory):
            for name in directories + files * (os.name == "nt"):
                if not os.path.islink(path := os.path.join(parent, name)):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        time.sleep(0.05 * attempt)


if __name__ == "__main__":
    request = sys.stdin.buffer.read()  # `remove_tree` blocks here until the parent closes the pipe or exits
    try:
        result = globals()[sys.argv[1]](*sys.argv[2:], *(marshal.loads(request) if request else ()))
    except OSError as error:
        sys.exit(error.strerror or str(error))
    sys.stdout.buffer.write(marshal.dumps(result))
