"""Chooses what replaces a hidden path, so that programs can open it and git sees no change.

A hidden path reads as empty. The mask of a tracked file has its size and mtime: if git compares only those, and its
index is newer, it never opens the file. In a live run, what git could stage is unreadable, so that it commits no blank.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from workbench.workspace.sandbox.linux.git_repository import GitRepository, find_repository
from workbench.workspace.sandbox.linux.launcher.protocol import Mask
from workbench.workspace.sandbox.spec import SandboxError

_GIT_SETTINGS = {"core.checkStat": "minimal", "core.trustCtime": "false"}
_CLOCK_TICK_S = 0.02  # by which a file's timestamp can lag behind the clock
_MAX_BLANK_BYTES = 1 << 20  # for each hidden path; a larger tracked one is unreadable
_MAX_BLANK_FILES = 200


class TrackedMasks:
    def __init__(self, repository: GitRepository | None) -> None:
        self._repository = repository
        self._listing_key: object = None
        self._tracked_files: dict[Path, list[Path]] = {}  # by hidden path
        self._unstageable_paths: set[Path] = set()

    def prepare_git(self, hidden_paths: frozenset[str]) -> dict[str, str]:
        """Refresh the index if necessary, and return the settings that git needs in the sandbox."""
        if not self._repository:
            return {}
        with suppress(OSError, SandboxError):  # a broken index must not keep the command that repairs it from running
            self._classify_paths(self._repository, hidden_paths)
            if self._tracked_files:
                self._refresh_stale_index(self._repository)
        return _GIT_SETTINGS if self._tracked_files else {}

    def create_mask(self, path: str, is_live: bool) -> Mask:
        """Return the mask of the hidden `path` in the workspace, as of the latest `prepare_git`."""
        if is_live:
            repository = find_repository(Path(path).parent)
            is_unstageable = not repository or (
                repository == self._repository and Path(path) in self._unstageable_paths
            )
            return Mask(path, b"" if is_unstageable else None)
        files = self._tracked_files.get(Path(path), [])
        if len(files) > _MAX_BLANK_FILES:
            return Mask(path)
        sizes = {str(file): file.stat().st_size for file in files if file.is_file(follow_symlinks=False)}
        if sum(sizes.values()) > _MAX_BLANK_BYTES:
            return Mask(path)
        blanks = {file: Mask(file, b"\n" * size) for file, size in sizes.items()}
        return blanks.get(path) or Mask(path, b"", list(blanks.values()))

    def _classify_paths(self, repository: GitRepository, hidden_paths: frozenset[str]) -> None:
        """Ask git about `hidden_paths`, unless they, its index and the top-level ignore file are unchanged."""
        inputs = filter(os.path.exists, (repository.index_file, repository.work_tree / ".gitignore"))
        if (key := (hidden_paths, [path.stat().st_ctime_ns for path in inputs])) != self._listing_key:
            paths, self._unstageable_paths = set(map(Path, hidden_paths)), set()
            self._tracked_files = repository.group_files(paths)
            untracked_files = repository.group_files(paths, "--others", "--exclude-standard")
            self._unstageable_paths = paths - self._tracked_files.keys() - untracked_files.keys()
            self._listing_key = key

    def _refresh_stale_index(self, repository: GitRepository) -> None:
        """Git rereads a file whose mtime is not in an earlier second than the index's, as after a checkout."""
        trusted_from = max(int(path.lstat().st_mtime) for path in self._tracked_files) + 1
        delay_s = trusted_from - time.time()
        if repository.index_file.stat().st_mtime < trusted_from and delay_s <= 1:
            time.sleep(max(0, delay_s + _CLOCK_TICK_S))
            repository.refresh_index()
