"""Lists the directories and Markdown files that may hold instructions, and reads such a file."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path

from workbench.core.errors import ConfigError
from workbench.system.file_io import read_file_start
from workbench.system.text_file import decode_text_file, escape_undecodable_bytes
from workbench.workspace.workspace import resolve_path

MAX_DIRECTORY_DEPTH = 5


def find_project_root(root: Path) -> Path:
    """Return the git root at or above `root`, or else `root`. A repository at the home directory does not count."""
    home = resolve_path(Path.home())
    below_home = takewhile(lambda directory: directory != home, (root, *root.parents))
    return next((directory for directory in below_home if os.path.lexists(directory / ".git")), root)


def list_directories_between(ancestor: Path, path: Path) -> list[Path]:
    """Return the directories from the child of `ancestor` down to `path`, inclusive."""
    return [*takewhile(lambda directory: directory != ancestor, (path, *path.parents))][::-1]


def list_project_directories(root: Path) -> list[Path]:
    """Return the directories from the git root down to the workspace `root`, inclusive and resolved."""
    root = Path(os.path.realpath(root))
    project_root = find_project_root(root)
    return [project_root, *list_directories_between(project_root, root)]


def walk_markdown_files(
    directory: Path, can_enter: Callable[[Path], bool], suffixes: tuple[str, ...] = (".md",)
) -> Iterator[Path]:
    """Yield the files under `directory` that have one of `suffixes`, following symlinks.

    A directory that is too deep, or whose resolved path fails `can_enter`, is yielded itself.
    """
    visited: set[Path] = set()

    def walk_directory(parent: Path, depth: int) -> Iterator[Path]:
        if not os.path.isdir(parent) or (real_path := Path(os.path.realpath(parent))) in visited:
            return
        visited.add(real_path)
        if depth > MAX_DIRECTORY_DEPTH or not can_enter(real_path):
            yield parent
            return
        _, directories, files = next(os.walk(parent), ("", [], []))
        yield from (parent / name for name in sorted(files) if name.lower().endswith(suffixes))
        for name in sorted(directories):
            yield from walk_directory(parent / name, depth + 1)

    return walk_directory(directory, 0)


def read_markdown(path: Path, max_bytes: int) -> str:
    """Return the text of `path` with LF line endings. Raise `ConfigError`, with a clause that says why, on failure."""
    try:
        data = read_file_start(path, max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"it cannot be read ({error.strerror or error})") from None
    if len(data) > max_bytes or not (decoded := decode_text_file(data)):
        raise ConfigError(f"it must be a text file of at most {max_bytes // 1024:,} KB")
    return escape_undecodable_bytes(re.sub(r"\r\n?", "\n", "".join(decoded.lines)))
