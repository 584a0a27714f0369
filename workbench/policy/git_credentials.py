"""Finds credentials in git config files. Git must read those files, so the values are redacted from output."""

import os
import re
from pathlib import Path

from workbench.core.redaction import register_credential
from workbench.system.file_io import read_file_or_empty
from workbench.system.git import find_git_directory, read_common_directory

# A user name without a password counts only from 20 characters. Including the `@` avoids redacting ordinary words.
_CREDENTIAL_PATTERN = re.compile(
    r"://([^/\s@:]*+:[^/\s@]++@|[^/\s@:]{20,}+@)|extraheader\W++(?:[\w-]++: *+)(?:\w++ ++)?([^\s\"]++)", re.IGNORECASE
)
_CONFIG_FILE_PATTERN = re.compile(r"/(\.git/(.+/)?config(\.worktree)?|\.gitconfig|\.config/git/config)$", re.IGNORECASE)


def find_credentials(config_text: str) -> list[str]:
    return [in_url or in_header for in_url, in_header in _CREDENTIAL_PATTERN.findall(config_text)]


def has_git_credential(path: str) -> bool:
    """Return whether `path` is a git config file that contains a credential."""
    return bool(_CONFIG_FILE_PATTERN.search(path.replace("\\", "/")) and find_credentials(_read_text(Path(path))))


def register_git_credentials(root: Path) -> None:
    """Register for redaction the credentials in the user's git config and in the repository of `root`."""
    home = Path.home()
    for file in (home / ".gitconfig", home / ".config/git/config", *_find_repository_configs(root)):
        for credential in find_credentials(_read_text(file)):
            register_credential(credential)


def _find_repository_configs(root: Path) -> list[Path]:
    for directory in (root, *root.parents):
        git_directory = find_git_directory(directory)
        if git_directory and git_directory != directory and os.path.lexists(git_directory / "HEAD"):
            return [read_common_directory(git_directory) / "config"]
    return []


def _read_text(file: Path) -> str:
    return read_file_or_empty(file).decode(errors="replace")
