"""Finds secret and protected paths where no inotify index does. Only directories that changed are listed again."""

import errno
import itertools
import os
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from workbench.system.file_io import read_directory_version
from workbench.workspace.sandbox.spec import Denials, PathFilters, SandboxError

MAX_NEARBY_DEPTH = 3
MAX_NEARBY_DIRECTORIES = 1_000
MAX_NEARBY_SECRETS = 100
_MACOS_CONSENT_DIRECTORIES = {"Desktop", "Documents", "Downloads", "Library", "Movies", "Music", "Pictures"}


class _DirectoryScan(Struct):
    version: tuple[int, ...] | None
    directories: list[str] = []
    secrets: list[str] = []
    protected: list[str] = []
    links: list[str] = []
    denied: list[str] = []


class ScanResult(Struct, frozen=True):
    """The paths in a workspace that the sandbox must hide or protect."""

    secrets: list[Path]
    protected: list[Path]
    links: list[Path]  # protected ones, such as a git hook that leads to a script in the project
    denied: list[Path]  # by a rule against reading


class PathScanner:
    """A scanner for secret, protected and denied paths that caches each directory's listing by its ctime."""

    def __init__(self, root: Path, path_filters: PathFilters, denials: Denials | None = None) -> None:
        self.denials = denials
        self._root = root
        self._prefix = os.path.join(root, "")  # noqa: PTH118 - with one separator at its end, also for "/"
        self._path_filters = path_filters
        self._scan_cache: dict[str, _DirectoryScan] = {}

    def scan_workspace(self) -> ScanResult:
        result = ScanResult([], [], [], [])
        pending = [str(self._root)]
        while pending:
            listing = self._scan_directory(pending.pop())
            pending += listing.directories
            if listing.secrets or listing.protected or listing.links or listing.denied:
                result.denied.extend(map(Path, listing.denied))
                result.secrets.extend(map(Path, listing.secrets))
                result.links.extend(map(Path, listing.links))
                result.protected.extend(map(Path, listing.protected))
        return result

    def find_shallow_secrets(self, max_directories: int, skipped_names: Collection[str] = ()) -> list[Path]:
        """Return the secret paths in the workspace's shallowest directories, except those in `skipped_names`."""
        pending, secrets = deque([str(self._root)]), list[Path]()
        for _ in range(max_directories):
            if pending:
                listing = self._scan_directory(pending.popleft())
                secrets += map(Path, listing.secrets)
                directories = listing.directories[:max_directories]
                pending += (path for path in directories if path.rpartition("/")[2] not in skipped_names)
        return secrets

    def list_directory_secrets(self, directory: Path) -> list[Path]:
        return list(map(Path, self._scan_directory(str(directory)).secrets))

    def find_nearby_secrets(self, invisible_directories: Collection[Path] = ()) -> list[Path]:
        """Return the secret paths above and beside the workspace and in the home directory, within fixed limits.

        The search skips `invisible_directories`, which commands cannot read.
        """
        starts = [(directory, 1) for directory in self._root.parents]
        starts += [(path, MAX_NEARBY_DEPTH) for path in (self._root.parent, Path.home()) if path != path.parent]
        visible_starts = [start for start in starts if not any(map(start[0].is_relative_to, invisible_directories))]
        listings = itertools.islice(self._walk_breadth_first(visible_starts), MAX_NEARBY_DIRECTORIES)
        secrets = dict.fromkeys(path for listing in listings for path in listing.secrets)
        return [Path(path) for path in itertools.islice(secrets, MAX_NEARBY_SECRETS)]

    def find_denied_outside(self) -> list[Path]:
        """Return the denied paths outside the workspace, searching from each rule's literal prefix within fixed
        limits.
        """
        if not self.denials:
            return []
        denied: list[Path] = []
        for prefix in self.denials.list_read_prefixes():
            if prefix.is_relative_to(self._root):
                continue
            if self.denials.denies_read(str(prefix)):
                denied.append(prefix)
            else:
                listings = itertools.islice(
                    self._walk_breadth_first([(prefix, MAX_NEARBY_DEPTH)]), MAX_NEARBY_DIRECTORIES
                )
                denied += (Path(path) for listing in listings for path in listing.denied)
        return denied

    def _walk_breadth_first(self, starts: Iterable[tuple[Path, int]]) -> Iterator[_DirectoryScan]:
        skipped = {str(self._root)}
        if sys.platform == "darwin":
            skipped |= {str(Path.home() / name) for name in _MACOS_CONSENT_DIRECTORIES}
        pending = deque((str(directory), depth) for directory, depth in starts)
        while pending:
            directory, depth = pending.popleft()
            if directory not in skipped:
                yield (listing := self._scan_directory(directory))
                if depth > 1:
                    skipped.add(directory)
                    pending.extend((child, depth - 1) for child in listing.directories)

    def _scan_directory(self, directory: str) -> _DirectoryScan:
        try:
            version = read_directory_version(directory)
            listing = self._scan_cache.get(directory)
            if not version or not listing or listing.version != version:
                listing = _DirectoryScan(version)
                self._classify_entries(listing, directory)
                self._scan_cache[directory] = listing
            return listing
        except PermissionError:  # a command could make it readable again, and its contents are unknown
            return _DirectoryScan(None, secrets=[directory] if directory.startswith(self._prefix) else [])
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG and directory.startswith(self._prefix):
                raise SandboxError(
                    "The workspace has directories nested too deeply to be searched for secrets."
                ) from None
            return _DirectoryScan(None)

    def _classify_entries(self, listing: _DirectoryScan, directory: str) -> None:
        is_in_workspace = f"{directory}/".startswith(self._prefix)
        is_parent_protected = is_in_workspace and self._is_protected(directory)
        with os.scandir(f"{directory}/.") as entries:  # with the dot, a directory without search permission fails here
            for entry in entries:
                path = f"{directory.rstrip('/')}/{entry.name}"
                is_directory = entry.is_dir(follow_symlinks=False)
                # A directory is secret only if all its entries are: `.ssh` is, a virtualenv named `.env` is not.
                if self._path_filters.is_secret(f"{path}/-" if is_directory else path):
                    listing.secrets.append(path)
                elif self.denials and self.denials.denies_read(path[len(self._prefix) :] if is_in_workspace else path):
                    listing.denied.append(path)
                elif is_directory:
                    listing.directories.append(path)
                if is_parent_protected or (is_in_workspace and self._is_protected(path)):
                    if entry.is_symlink():
                        listing.links.append(path)
                    if not is_parent_protected:
                        listing.protected.append(path)

    def _is_protected(self, path: str) -> bool:
        relative = path[len(self._prefix) :]
        is_denied = bool(relative and self.denials and self.denials.denies_edit(relative))
        return is_denied or self._path_filters.is_protected(relative)
