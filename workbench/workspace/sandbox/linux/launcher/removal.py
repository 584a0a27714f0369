"""Removes what commands and overlayfs leave behind, which includes directories without permissions."""

import os
import stat
from contextlib import suppress


def remove_tree(path: str | os.PathLike[str]) -> None:
    """Remove `path` and everything under it, if it exists. Symlinks are not followed."""
    pending = [(os.fspath(path), False)]
    while pending:
        current, is_emptied = pending.pop()
        with suppress(FileNotFoundError, NotADirectoryError):
            if is_emptied:
                os.rmdir(current)
            elif stat.S_ISDIR(os.lstat(current).st_mode):
                os.chmod(current, stat.S_IRWXU)
                pending += [(current, True), *((f"{current}/{name}", False) for name in os.listdir(current))]
            else:
                os.unlink(current)
