"""The notes that the agent keeps for a repository, and those that Claude Code keeps for it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from workbench.config.claude_settings import read_claude_settings
from workbench.config.consent import Consent, find_state_directory
from workbench.config.project_state import edit_state, load_state
from workbench.config.setup_items import SetupItem
from workbench.core.errors import ConfigError
from workbench.system.paths import get_claude_directory, get_project_state_path
from workbench.workspace.instruction_files import read_markdown
lazy from workbench.system.file_io import replace_file

MAX_NOTE_CHARS = 500
MAX_LINES = 200
MAX_CHARS = 25_000
_MAX_FILE_BYTES = 1024 * 1024
_MAX_CLAUDE_SLUG_CHARS = 200  # Claude Code truncates a longer name and appends a hash
_ITEM_KIND = "memory file"


class Memory:
    """The memory of the repository that contains `root`, which its directories and worktrees share."""

    def __init__(self, root: Path) -> None:
        self._root, self._main_root = root, find_state_directory(root)
        self.file = get_project_state_path(self._main_root).resolve().with_name("memory.md")

    def is_enabled(self) -> bool:
        return not load_state(self._main_root).is_memory_off

    def set_enabled(self, is_enabled: bool) -> None:
        with edit_state(self._main_root) as state:
            state.is_memory_off = not is_enabled

    def read_notes(self) -> str:
        return read_memory_file(self.file)

    def write_notes(self, text: str) -> None:
        replace_file(self.file, text.encode())

    def find_claude_file(self) -> Path | None:
        """Return Claude Code's MEMORY.md for this repository, if there is one that applies."""
        consent = Consent(self._root)
        return next((item.file for item in self.list_claude_items() if consent.allows(item) and not item.name), None)

    def list_claude_items(self) -> Iterator[SetupItem]:
        """Yield the `autoMemoryDirectory` settings, and the MEMORY.md that they or the default select."""
        documents, consent = read_claude_settings(self._root), Consent(self._root)
        directories = []
        for document in documents:
            for name in document.get_strings("autoMemoryDirectory"):
                directory = Path(os.path.realpath(self._main_root / os.path.expanduser(name.replace("\0", ""))))
                item = SetupItem("memory location", document.file, document.scope, name, value=str(directory))
                yield (item := item._replace(effect="sends the notes in this directory" * item.is_from_project))
                if consent.allows(item):
                    directories.append(directory)
        is_off = any(document.get_value("autoMemoryEnabled") is False for document in documents)
        for directory in directories[:1] or self._list_default_directories():
            if os.path.isfile(file := directory / "MEMORY.md"):
                problem = "autoMemoryEnabled is false" * is_off
                if directory.is_relative_to(self._main_root) and not file.resolve().is_relative_to(self._main_root):
                    problem = "it links out of the project"
                yield SetupItem(_ITEM_KIND, file, "user", problem=problem, note="read-only")

    def _list_default_directories(self) -> list[Path]:
        projects, slug = get_claude_directory() / "projects", re.sub(r"[^A-Za-z0-9]", "-", str(self._main_root))
        if len(slug) <= _MAX_CLAUDE_SLUG_CHARS:
            return [projects / slug / "memory"]
        matches = list(projects.glob(f"{slug[:_MAX_CLAUDE_SLUG_CHARS]}*/memory"))
        return matches if len(matches) == 1 else []


def read_memory_file(file: Path) -> str:
    """Return the text of `file`, or "" if it does not exist. Raise `ConfigError` if it cannot be read."""
    try:
        return read_markdown(file, _MAX_FILE_BYTES) if os.path.lexists(file) else ""
    except ConfigError as error:
        raise ConfigError(f"Cannot use the notes in {file}: {error}.") from None


def truncate_notes(text: str) -> str:
    """Return the part of `text` that is sent to the model."""
    return "\n".join(text.strip().split("\n")[:MAX_LINES])[:MAX_CHARS]


def list_memory_items(root: Path) -> Iterator[SetupItem]:
    memory = Memory(root)
    for item in memory.list_claude_items():
        problem = item.problem or ("" if memory.is_enabled() else "memory is off; see /memory")
        if not (problem or item.name):
            try:
                text = read_markdown(item.file, _MAX_FILE_BYTES)
            except ConfigError as error:
                problem = str(error)
            else:
                if truncate_notes(text) != text.strip():
                    item = item._replace(note=f"its first {MAX_LINES} lines or {MAX_CHARS:,} characters")
        yield item._replace(problem=problem)
