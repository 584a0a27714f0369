"""Fuzzy search over a project's paths, fast enough to run on every keystroke."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from workbench.core.cancellation import CancelToken
from workbench.workspace.search.file_list import list_files

_BATCH_SIZE = 2000  # paths per regular-expression search, which holds the GIL
_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_MIN_INDEX_TTL_S = 2


class PathIndex:
    """A searchable index of the paths under `root`, sorted shortest first so that a search can stop early."""

    def __init__(self, root: Path, cancel: CancelToken) -> None:
        started = time.monotonic()
        listing = list_files(root, root, cancel)
        files = [path for path in (*listing.files, *listing.links) if not _CONTROL_CHARACTER_PATTERN.search(path)]
        paths = sorted([*files, *_collect_directories(files)], key=lambda path: (path.startswith("."), len(path), path))
        batches = [paths[start : start + _BATCH_SIZE] for start in range(0, len(paths), _BATCH_SIZE)]
        self._paths = ["\n".join(batch) for batch in batches]
        self._lowercase_paths = [f"\n{batch.lower()}" for batch in self._paths]
        self._names = ["".join(f"\n{_get_basename(path).lower()}" for path in batch) for batch in batches]
        now = time.monotonic()
        self._expires_at = now + max(_MIN_INDEX_TTL_S, 20 * (now - started))  # rescan a large tree less often

    @property
    def is_stale(self) -> bool:
        return time.monotonic() > self._expires_at

    def search_paths(self, query: str, limit: int, cancel: CancelToken) -> list[str]:
        """Return up to `limit` paths that match `query`, ignoring case.

        Prefix matches rank first, then substrings, then subsequences. At each rank, a match in the file name precedes
        one in the path.
        """
        substring = re.escape(query.lower())
        first, *others = [re.escape(letter) for letter in query.lower()] or [""]
        subsequence = first + "".join(f"[^{letter}\n]*+{letter}" for letter in others)
        names, paths = self._names, self._lowercase_paths
        tiers = [(paths if "/" in query else names, f"\n{substring}"), (names, substring), (paths, substring)]
        found: dict[str, None] = {}
        for batches, pattern in [*tiers, (names, subsequence), (paths, subsequence)]:
            matches = self._iter_matches(batches, re.compile(f"{pattern}.*"), cancel)
            found |= dict.fromkeys(islice((path for path in matches if path not in found), limit - len(found)))
        return list(found)

    def _iter_matches(self, batches: list[str], pattern: re.Pattern[str], cancel: CancelToken) -> Iterator[str]:
        for batch, joined in zip(batches, self._paths, strict=True):
            cancel.raise_if_cancelled()
            paths: list[str] = []
            for match in pattern.finditer(batch):
                paths = paths or joined.split("\n")
                yield paths[batch.count("\n", 0, match.end()) - 1]


def list_path_completions(root: Path, prefix: str) -> list[str]:
    """Return the directory entries that start with `prefix`, as a shell would, including ignored and outside paths."""
    directory, slash, name_prefix = prefix.rpartition("/")
    with suppress(OSError, ValueError), os.scandir(root / os.path.expanduser(directory + slash)) as scan:
        matching_entries = (entry for entry in scan if entry.name.lower().startswith(name_prefix.lower()))
        names = [
            entry.name + ("/" if entry.is_dir() else "")
            for entry in matching_entries
            if not _CONTROL_CHARACTER_PATTERN.search(entry.name)
        ]
        return [directory + slash + name for name in sorted(names, key=lambda name: (name.startswith("."), name))]
    return []


def _collect_directories(files: list[str]) -> set[str]:
    directories: set[str] = set()
    for path in files:
        while (path := path.rpartition("/")[0]) and f"{path}/" not in directories:
            directories.add(f"{path}/")
    return directories


def _get_basename(path: str) -> str:
    return path[path.rfind("/", 0, -1) + 1 :]
