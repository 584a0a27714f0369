"""Confines a project's skills, commands, subagents and rules to the project and its trusted symlinks' targets."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from workbench.config.consent import Consent
from workbench.config.setup_items import SetupItem
from workbench.policy.secrets import is_secret
from workbench.workspace.instruction_files import MAX_DIRECTORY_DEPTH, list_project_directories

LINK_KIND = "symlink"

_DEFINITION_DIRECTORIES = (
    *(f"{parent}/skills" for parent in (".omd", ".claude", ".agents", ".codex")),
    *(f"{parent}/agents" for parent in (".omd", ".claude", ".codex")),
    *(".omd/commands", ".claude/commands", ".claude/rules", ".cursor/rules"),
)
_DEFINITION_SUFFIXES = (".md", ".mdc", ".toml")


class ProjectBoundary:
    """The paths that the definitions of the workspace `root` may resolve to."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.directory = list_project_directories(root)[0]

    def contains_path(self, real_path: Path) -> bool:
        return self.find_container(real_path) is not None

    def find_container(self, real_path: Path) -> Path | None:
        """Return the project's directory or the trusted target that contains `real_path`, or None."""
        if real_path.is_relative_to(self.directory):
            return self.directory
        return next(filter(real_path.is_relative_to, self._trusted_targets), None)

    @cached_property
    def _trusted_targets(self) -> list[Path]:
        consent = Consent(self._root)
        return [Path(item.value) for item in list_link_items(self._root) if consent.allows(item)]


def list_link_items(root: Path) -> Iterator[SetupItem]:
    """Yield an item for each symlink by which a definition of the workspace `root` leaves the project."""
    directories = list_project_directories(root)
    queue = deque((directory / name, 0) for directory in directories for name in _DEFINITION_DIRECTORIES)
    visited: set[Path] = set()
    while queue:
        path, depth = queue.popleft()
        if not os.path.exists(path) or is_secret(target := Path(os.path.realpath(path))):
            continue
        if not target.is_relative_to(directories[0]):
            effect = "reads definitions from outside the project"
            yield SetupItem(LINK_KIND, path, "project", effect=effect, value=str(target))
        elif depth <= MAX_DIRECTORY_DEPTH and target not in visited:
            visited.add(target)
            queue += ((Path(entry.path), depth + 1) for entry in _list_definition_entries(path, is_top_level=not depth))


def _list_definition_entries(directory: Path, is_top_level: bool) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` that can lead to a definition. Of a skill, only the SKILL.md is loaded."""
    with suppress(OSError), os.scandir(directory) as iterator:
        entries = sorted(iterator, key=lambda entry: entry.name)
        skill_files = [entry for entry in entries if entry.name.lower() == "skill.md" and not is_top_level]
        return [
            entry
            for entry in skill_files or entries
            if os.path.isdir(entry) or (entry.is_symlink() and entry.name.lower().endswith(_DEFINITION_SUFFIXES))
        ]
    return []
