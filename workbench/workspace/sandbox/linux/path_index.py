"""The hidden and protected paths of one sandbox, as a view of the shared index of its directories."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from workbench.workspace.sandbox.linux.config import SandboxConfig
from workbench.workspace.sandbox.linux.git_protection import is_git_control_path
from workbench.workspace.sandbox.linux.git_repository import GitRepository
from workbench.workspace.sandbox.linux.index.spec_builder import build_index_spec
from workbench.workspace.sandbox.linux.index.tree_index import acquire_index
from workbench.workspace.sandbox.linux.index.walker import DIRECTORY, UNREADABLE


class GuardedPaths(Struct, frozen=True):
    hidden: frozenset[str] = frozenset()
    protected: frozenset[str] = frozenset()


class PathIndex:
    """Both callbacks run with `lock` held.

    `on_change` receives each path that may have changed, and whether it was renamed or deleted. `on_guarded` receives
    the hidden and protected paths that were just found, created or replaced, and whether they are known not to be a
    command's own.
    """

    def __init__(
        self,
        config: SandboxConfig,
        repository: GitRepository | None,
        on_change: Callable[[str, bool], None],
        on_guarded: Callable[[GuardedPaths, bool], None],
    ) -> None:
        self._config, self._on_change, self._on_guarded = config, on_change, on_guarded
        self._writable_prefixes = [f"{directory}/" for directory in config.writable_directories]
        directories = config.writable_directories if config.is_indexed else []
        self._spec = build_index_spec(directories, repository, config.name_pattern, config.path_keywords)
        self._index = acquire_index(self._spec)
        self.lock = self._index.lock
        self._hidden: set[str] = set()  # these two may include paths that the index has since removed
        self._protected: set[str] = set()
        with self.lock:
            self._classify_entries(self._index.entry_types)
            self._index.listeners.append(self)

    def wait_for_scan(self, timeout_s: float | None) -> bool:
        return self._index.walk_done.wait(timeout_s)

    def refresh_paths(self) -> GuardedPaths:
        """Return the paths as of now. During the first scan, return those found so far."""
        with self.lock:
            self._index.refresh_entries()
            self._hidden &= self._index.entry_types.keys()
            self._protected &= self._index.entry_types.keys()
            git_directories = filter(None, [self._spec.git_directory])
            return GuardedPaths(frozenset(self._hidden), frozenset([*self._protected, *git_directories]))

    def flush_events(self) -> None:
        """Pass every queued change to `on_change` before returning."""
        self._index.flush_events()

    def close(self) -> None:
        with self.lock:
            self._index.listeners.remove(self)
        self._index.release()

    def handle_change(self, path: str, is_relinked: bool) -> None:
        self._on_change(path, is_relinked)

    def handle_entries(self, entry_types: Mapping[str, int]) -> None:
        if (paths := self._classify_entries(entry_types)) != GuardedPaths():
            self._on_guarded(paths, not self.wait_for_scan(0))

    def handle_git_entry(self, name: str) -> None:
        if is_git_control_path(name):  # `git config` replaces its file
            self._on_guarded(GuardedPaths(protected=frozenset([f"{self._spec.git_directory}/{name}"])), True)

    def _classify_entries(self, entry_types: Mapping[str, int]) -> GuardedPaths:
        """Add the outermost hidden and protected paths in `entry_types` to this view, and return them."""
        hidden, protected = set(), set()
        for path, entry_type in entry_types.items():
            parent = path.rpartition("/")[0]
            # A directory counts only if all its content is hidden: `.ssh` does, a virtualenv named `.env` does not.
            # The content of an unreadable one is unknown, and a command could make it readable.
            if entry_type == UNREADABLE or self._config.is_hidden(f"{path}/-" if entry_type == DIRECTORY else path):
                if parent in self._spec.directories or not self._config.is_hidden(f"{parent}/-"):
                    hidden.add(path)
            elif self._is_protected(path) and not self._is_protected(parent):
                protected.add(path)
        self._hidden.difference_update(entry_types)
        self._hidden |= hidden
        self._protected |= protected
        return GuardedPaths(frozenset(hidden), frozenset(protected))

    def _is_protected(self, path: str) -> bool:
        for prefix in self._writable_prefixes:
            if path.startswith(prefix):
                return self._config.is_protected(path.removeprefix(prefix))
        return False
