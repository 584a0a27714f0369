"""Reads Codex's settings files. They are never written, and its login is never opened."""

from pathlib import Path

from workbench.config.documents import SettingsDocument, load_document
from workbench.config.setup_items import Scope
from workbench.system.paths import get_codex_directory
from workbench.workspace.instruction_files import list_project_directories


def list_codex_directories(root: Path) -> dict[Path, Scope]:
    """Return the `.codex` directories of the workspace `root`, existing or not, highest precedence first."""
    directories: dict[Path, Scope] = {path / ".codex": "project" for path in reversed(list_project_directories(root))}
    return directories | {get_codex_directory(): "user"}


def read_codex_settings(root: Path) -> list[SettingsDocument]:
    """Return each `config.toml` that applies to the workspace `root`, highest precedence first."""
    directories = list_codex_directories(root).items()
    return [document for path, scope in directories if (document := load_document(path / "config.toml", scope))]
