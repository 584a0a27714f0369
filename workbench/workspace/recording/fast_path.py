"""Recognise a write inside a new dependency directory from its path alone.

A package install makes tens of thousands of such calls, and none is recorded, so their paths need no resolution. A
path under such a directory can leave it only through ".." or a symlink. The directory was empty, and the supervisor
has seen every call that could have put a symlink into it.
"""

from workbench.workspace.recording.syscalls import Operation

SYMLINK_OPERATIONS = (Operation.CREATE, Operation.LINK, Operation.RENAME)


class NewTreeIndex:
    """All paths are absolute, in the caller's mount namespace."""

    def __init__(self) -> None:
        self.tree_paths: set[str] = set()
        self.possible_symlink_paths: set[str] = set()  # each may be a symlink, or a directory that contains one

    def contains_path(self, path: str) -> bool:
        if "/../" in path or "/./" in path or "//" in path or path.endswith(("/", "/.", "/..")):
            return False
        is_inside = False
        while path:
            if path in self.possible_symlink_paths:
                return False
            path = path.rpartition("/")[0]
            is_inside = is_inside or path in self.tree_paths
        return is_inside
