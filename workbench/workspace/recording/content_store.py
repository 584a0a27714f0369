"""The copies of file content that belong to one segment."""

import errno
import fcntl
import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path

from workbench.workspace.recording.file_state import FileState, is_open_for_writing

_IOCTL_FICLONE = 0x40049409


class ContentStore:
    def __init__(self, directory: Path, max_preserved_bytes: int) -> None:
        self._copy_paths = (f"{directory}/{index}" for index in itertools.count())
        self._max_preserved_bytes = max_preserved_bytes
        self._preserved_bytes = 0

    def preserve_content(self, path: str, state: FileState, is_unlinked: bool) -> FileState:
        """Keep the content of `path` before a write, and return `state` with the copy. Raises `OSError` on failure.

        If `is_unlinked` and nothing else can write to the inode, a hard link keeps it. Hard links and reflinks take
        no further space, so they do not count towards `max_preserved_bytes`.
        """
        if is_unlinked and os.lstat(path).st_nlink == 1 and is_open_for_writing(path) is False:
            with suppress(OSError):
                return self.link_content(path, state)
        copy_path = next(self._copy_paths)
        if not _reflink_file(path, copy_path):
            if self._preserved_bytes + state.size > self._max_preserved_bytes:
                raise OSError(errno.EFBIG, f"the copies would exceed the limit of {self._max_preserved_bytes:,} bytes")
            _copy_file(path, copy_path)
            self._preserved_bytes += state.size
        return state._replace(copy_path=copy_path)

    def link_content(self, path: str, state: FileState) -> FileState:
        copy_path = next(self._copy_paths)
        os.link(path, copy_path, follow_symlinks=False)
        return state._replace(copy_path=copy_path)

    def copy_content(self, path: str, state: FileState) -> FileState:
        copy_path = next(self._copy_paths)
        _copy_file(path, copy_path)
        return state._replace(copy_path=copy_path)

    def unshare_content(self, path: str, state: FileState) -> None:
        """Replace the copy of `state` with a real one if it is still a hard link to `path`: the unlink failed."""
        if state.copy_path and os.path.exists(path) and Path(path).samefile(state.copy_path):
            copy_path = next(self._copy_paths)
            _copy_file(path, copy_path)
            Path(copy_path).replace(state.copy_path)


def _reflink_file(path: str, copy_path: str) -> bool:
    """Create `copy_path`, and return whether the file system made it share the blocks of `path`."""
    with Path(path).open("rb", buffering=0) as source, Path(copy_path).open("wb", buffering=0) as copy:
        try:
            fcntl.ioctl(copy, _IOCTL_FICLONE, source.fileno())
        except OSError:
            return False
    return True


def _copy_file(path: str, copy_path: str) -> None:
    try:
        shutil.copyfile(path, copy_path)
    except OSError:
        Path(copy_path).unlink(missing_ok=True)
        raise
