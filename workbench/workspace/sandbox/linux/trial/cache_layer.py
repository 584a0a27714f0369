"""The private overlay layer in which caches and build output outlive the trial that wrote them."""

import os
import stat
import threading
from pathlib import Path

from workbench.core.commands import PathChange
from workbench.workspace.sandbox.linux.launcher.removal import remove_tree
from workbench.workspace.sandbox.linux.trial.changes import DiffNode, is_opaque_directory, read_file_state


class CacheLayer:
    """Lies between `root` and each trial's upper directory. Thread-safe.

    An entry would shadow the real path, so it is evicted as soon as that path changes.
    """

    def __init__(self, root: Path, directory: Path) -> None:
        self.root = root
        self.directory = directory
        self._lock = threading.RLock()
        self._entries: set[str] = set()
        self._entries_by_ancestor: dict[str, set[str]] = {}
        directory.mkdir(parents=True)

    def list_entries(self) -> set[Path]:
        with self._lock:
            return set(map(Path, self._entries))

    def add_entry(self, path: Path, upper_directory: Path) -> None:
        """Move what a trial wrote at `path` out of its `upper_directory`."""
        relative_path = path.relative_to(self.root)
        if not path.parent.is_dir() or path.parent.resolve() != path.parent:
            return
        with self._lock:
            if str(path) not in self._entries:
                self.evict_entries(str(path))
            for parent in reversed(relative_path.parents[:-1]):
                (self.directory / parent).mkdir(exist_ok=True)
                (self.directory / parent).chmod((self.root / parent).stat().st_mode | stat.S_IRWXU)
            _merge_tree(upper_directory / relative_path, self.directory / relative_path, path)
            self._entries.add(str(path))
            for parent in path.parents:
                self._entries_by_ancestor.setdefault(str(parent), set()).add(str(path))

    def evict_entries(self, changed_path: str) -> None:
        """Remove the entries at, above and below `changed_path`."""
        with self._lock:
            if not self._entries:
                return
            stale_entries = set(self._entries_by_ancestor.get(changed_path, ()))
            while changed_path:
                if changed_path in self._entries:
                    stale_entries.add(changed_path)
                changed_path = changed_path.rpartition("/")[0]
            for entry in stale_entries:
                self._remove_entry(Path(entry))

    def list_changes(self, path: Path) -> list[PathChange]:
        """Return the changes that make the real `path` equal to what trials see there."""
        layer_path = self.directory / path.relative_to(self.root)
        is_opaque = _is_directory(layer_path) and is_opaque_directory(layer_path)
        node = DiffNode(path, layer_path, read_file_state(path), read_file_state(layer_path), is_opaque)
        return list(node.iter_changes())

    def _remove_entry(self, path: Path) -> None:
        self._entries.discard(str(path))
        topmost_unused = path
        for parent in path.parents:
            siblings = self._entries_by_ancestor[str(parent)]
            siblings.discard(str(path))
            if not siblings and self.root in parent.parents:
                topmost_unused = parent
        remove_tree(self.directory / topmost_unused.relative_to(self.root))


def _merge_tree(source: Path, destination: Path, real_path: Path | None) -> None:
    """Flatten two overlay layers into one. `real_path` is None where `destination` hides the real directory."""
    if _is_directory(source):
        source.chmod(source.stat().st_mode | stat.S_IRWXU)  # moving a directory needs write permission on it
        if _is_directory(destination) and not is_opaque_directory(source):
            real_directory = None if is_opaque_directory(destination) else real_path
            for child in source.iterdir():
                _merge_tree(child, destination / child.name, real_directory and real_directory / child.name)
            return
    remove_tree(destination)
    is_whiteout = stat.S_ISCHR(source.lstat().st_mode)
    if not is_whiteout or (real_path and os.path.lexists(real_path)):  # a whiteout with nothing to hide is listed
        source.rename(destination)


def _is_directory(path: Path) -> bool:
    return path.is_dir(follow_symlinks=False)
