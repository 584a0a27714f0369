"""Observes what a sandboxed command does that its file system hides: reads of masks, and discarded writes."""

import os
from collections.abc import Iterable
from contextlib import suppress

from workbench.workspace.sandbox.linux.index.inotify import IN_ONESHOT, IN_OPEN, Inotify


class FilesystemMonitor:
    def __init__(self) -> None:
        self._inotify: Inotify | None = None
        self._mask_targets: dict[int, str] = {}  # by watch descriptor
        self._initial_names: dict[str, set[str]] = {}  # by directory

    def watch_mask(self, target: str) -> None:
        """Watch the mask that is mounted at `target`. Beyond the user's inotify limits, it is not watched."""
        with suppress(OSError):
            self._inotify = self._inotify or Inotify()
            self._mask_targets[self._inotify.add_watch(target, IN_OPEN | IN_ONESHOT)] = target

    def list_opened_masks(self) -> list[str]:
        events = self._inotify.read_events() if self._inotify else ()
        return [self._mask_targets[event.watch] for event in events if event.mask & IN_OPEN]

    def record_initial_entries(self, tmpfs_directories: Iterable[str]) -> None:
        """List `tmpfs_directories`, which hold only mount points and their parents so far."""
        pending = [(directory, os.stat(directory).st_dev) for directory in tmpfs_directories]
        while pending:
            directory, device = pending.pop()
            self._initial_names[directory] = set(os.listdir(directory))
            paths = (f"{directory}/{name}" for name in self._initial_names[directory])
            pending += ((path, device) for path in paths if os.path.isdir(path) and os.lstat(path).st_dev == device)

    def list_discarded_paths(self) -> list[str]:
        """Return the outermost paths that were created since `record_initial_entries`."""
        paths: list[str] = []
        for directory, initial_names in self._initial_names.items():
            with suppress(OSError):
                paths += (f"{directory}/{name}" for name in set(os.listdir(directory)) - initial_names)
        return paths
