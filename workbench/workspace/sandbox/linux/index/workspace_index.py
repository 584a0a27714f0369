"""Holds the index that a workspace's sandbox will use, from before the sandbox exists."""

from pathlib import Path

from workbench.workspace.sandbox.linux.git_repository import find_visible_repository
from workbench.workspace.sandbox.linux.index.spec_builder import build_index_spec
from workbench.workspace.sandbox.linux.index.tree_index import acquire_index
from workbench.workspace.sandbox.linux.index.walker import FILE
from workbench.workspace.sandbox.scope import SandboxScope


class WorkspaceIndex:
    """Starts the walk of the directories of `scope`, without waiting for it. Raises `OSError` without inotify."""

    def __init__(self, scope: SandboxScope) -> None:
        root, home = scope.workspace.root, Path.home().resolve()
        directories = [root, *(path for path in scope.workspace.extra_directories if not home.is_relative_to(path))]
        repository, name_pattern = find_visible_repository(root, home), scope.path_filters.name_pattern
        self._index = acquire_index(build_index_spec(directories, repository, name_pattern, scope.list_path_keywords()))
        self._version = -1
        self._entries: dict[str, bool] = {}

    def get_entries(self) -> dict[str, bool]:
        """Return whether each selected path is a directory. The result is the same object until the index changes.

        During the first walk, only the shallowest directories are waited for.
        """
        self._index.shallow_walk_done.wait()
        with self._index.lock:
            self._index.refresh_entries(walks_unwatched=False)
            if self._version != self._index.version:
                self._entries = {path: entry_type != FILE for path, entry_type in self._index.entry_types.items()}
                self._version = self._index.version
            return self._entries

    def close(self) -> None:
        self._index.release()
