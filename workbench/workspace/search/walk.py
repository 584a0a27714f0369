"""The traversal of a directory tree with its .gitignore rules, which searches, snapshots and copies share."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.workspace.search.gitignore import IgnoreRules, load_inherited_rules, to_directory_prefix


class VisitedDirectory(NamedTuple):
    prefix: str  # relative to the top of the walk: "" or a path that ends in a slash
    path: str  # absolute, ending in a slash
    parent_rules: IgnoreRules

    def scan_entries(self) -> tuple[dict[str, os.DirEntry[str]], IgnoreRules]:
        """Return the entries by name, and the ignore rules that apply to them. Raises OSError."""
        with os.scandir(self.path) as scan:
            entries = {entry.name: entry for entry in scan}
        return entries, self.parent_rules.enter_directory(self.path, ".git" in entries, ".gitignore" in entries)


class DirectoryWalk:
    """A breadth-first walk that visits `directory`, in the workspace `root`, and each directory that is enqueued."""

    def __init__(self, directory: Path, root: Path) -> None:
        rules = load_inherited_rules(directory, root)
        self.is_top_ignored = rules is None
        self._base = to_directory_prefix(directory)
        self._pending = deque([VisitedDirectory("", self._base, rules or IgnoreRules())])

    def __iter__(self) -> Iterator[VisitedDirectory]:
        while self._pending:
            yield self._pending.popleft()

    def enqueue_directory(self, prefix: str, parent_rules: IgnoreRules) -> None:
        self._pending.append(VisitedDirectory(prefix, self._base + prefix, parent_rules))
