"""Reads Claude Code's settings files. They are never written, and no other file in its directory is opened."""

import sys
from pathlib import Path
from typing import NamedTuple

from workbench.config.documents import SettingsDocument, load_document
from workbench.config.setup_items import Scope
from workbench.system.paths import get_claude_directory, get_codex_directory
from workbench.system.repository import to_main_directory
from workbench.workspace.instruction_files import list_project_directories

MANAGED_DIRECTORY = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)
_MANAGED_DROP_INS = "managed-settings.d"
_PROJECT_FILES: dict[str, Scope] = {"settings.local.json": "local", "settings.json": "project"}


class SettingsSource(NamedTuple):
    file: Path
    scope: Scope
    directory: Path  # what its `/x` paths are relative to


def list_sources(root: Path) -> list[SettingsSource]:
    """Return the settings files that apply to the workspace `root`, existing or not, highest precedence first."""
    directories = list_project_directories(root)
    user_directory = get_claude_directory()
    user_file = user_directory / "settings.json"
    drop_ins = sorted((MANAGED_DIRECTORY / _MANAGED_DROP_INS).glob("[!.]*.json"), reverse=True)
    return [
        *(
            SettingsSource(file, "managed", directories[0])
            for file in (*drop_ins, MANAGED_DIRECTORY / "managed-settings.json")
        ),
        *(
            SettingsSource(file, scope, directory)
            for directory in reversed(directories)
            for source_directory in dict.fromkeys([directory, to_main_directory(directory)])
            for name, scope in _PROJECT_FILES.items()
            if (file := source_directory / ".claude" / name) != user_file
        ),
        SettingsSource(user_file, "user", user_directory),
    ]


def read_claude_settings(root: Path) -> list[SettingsDocument]:
    """Return the settings files that exist for the workspace `root`, highest precedence first."""
    return [document for source in list_sources(root) if (document := load_document(source.file, source.scope))]


def list_settings_paths(root: Path) -> list[Path]:
    """Return the paths at which a write could change the settings of the workspace `root`."""
    home_paths = (get_claude_directory(), get_codex_directory())
    return [
        MANAGED_DIRECTORY / _MANAGED_DROP_INS,
        *(source.file for source in list_sources(root)),
        *(path for path in home_paths if path.exists() and not root.is_relative_to(path)),
    ]
