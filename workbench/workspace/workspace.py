"""The directory in which a conversation works, and the resolution of paths in it."""

import errno
import os
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Protocol, Self

from workbench.core.actions import ResolvedPath
from workbench.core.errors import ToolError
from workbench.core.file_view import FileView
from workbench.core.hints import mark_hint
from workbench.core.text import replace_lone_surrogates, truncate_line


class TemporaryMount(Protocol):
    """The private directory that sandboxed commands see at /tmp."""

    def find_private_temporary_path(self, path: Path) -> Path | None:
        """Return the real path that commands see at `path`, or None if `path` is not in the private /tmp."""

    def to_visible_path(self, path: Path) -> Path:
        """Return the path at which commands see the real `path`."""


class Workspace:
    """A root directory, and the version of each file in it that the model has seen."""

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self.read_digests: dict[Path, FileView] = {}
        self.extra_directories: list[Path] = []  # real paths that also count as the workspace
        self.temporary_mount: TemporaryMount | None = None
        self.is_denied: Callable[[Path], bool] = lambda _: False  # whether a deny rule forbids reading the path

    def create_view(self) -> Self:
        """Return a workspace on the same directory with its own, empty `read_digests`."""
        view = copy(self)
        view.read_digests = {}
        return view

    def omit_denied(self, directory: ResolvedPath, names: list[str]) -> list[str]:
        """Return those of `names`, which are relative to `directory`, that no deny rule covers."""
        bases = {directory.path, directory.unresolved_path}
        return [name for name in names if not any(self.is_denied(base / name) for base in bases)]

    def resolve_location(self, path: str) -> ResolvedPath:
        """Resolve `path` against the root, expanding `~` and following symlinks. Raises `ToolError` if it is
        unusable.
        """
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        unresolved_path = _match_stored_spelling(self.root / os.path.expanduser(replace_lone_surrogates(path)))
        if private_path := self._find_private_temporary_path(Path(os.path.normpath(unresolved_path))):
            resolved_path = resolve_path(private_path)
            return ResolvedPath(
                resolved_path, private_path, self.format_path(resolved_path), is_in_workspace=False, is_temporary=True
            )
        resolved_path = resolve_path(unresolved_path)
        return ResolvedPath(
            resolved_path, unresolved_path, self.format_path(resolved_path), self.contains_path(resolved_path)
        )

    def resolve_file(self, path: str) -> ResolvedPath:
        """Resolve `path` like `resolve_location`, and raise `ToolError` if it can only name a directory."""
        if not path or path.endswith(("/", os.sep)):
            raise ToolError("path names a directory." + mark_hint(" Write a file in it, which creates the directory."))
        return self.resolve_location(path)

    def locate_entry(self, path: Path) -> ResolvedPath:
        """Return the location of the directory entry at the absolute `path`, without following symlinks."""
        return ResolvedPath(path, path, self.format_path(path), self.contains_path(path))

    def contains_path(self, path: Path) -> bool:
        """Return whether the absolute `path` is under the root or one of the extra directories."""
        return any(map(path.is_relative_to, (self.root, *self.extra_directories)))

    def format_path(self, path: Path) -> str:
        """Return `path` for display: relative if it is inside the root, and otherwise as commands see it."""
        if (text := path.as_posix()).startswith(prefix := f"{self.root.as_posix()}/"):  # `relative_to` is slow
            return replace_lone_surrogates(text.removeprefix(prefix))
        if path.is_relative_to(self.root):
            path = path.relative_to(self.root)
        elif self.temporary_mount:
            path = self.temporary_mount.to_visible_path(path)
        return replace_lone_surrogates(path.as_posix())

    def _find_private_temporary_path(self, path: Path) -> Path | None:
        if not self.temporary_mount or self.contains_path(path):
            return None
        return self.temporary_mount.find_private_temporary_path(path)


def resolve_path(path: Path) -> Path:
    """Return `path` with all symlinks resolved, whether or not it exists. Raises `ToolError` for a symlink loop."""
    resolved_path = Path(os.path.realpath(path))
    try:
        resolved_path.stat()
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise ToolError(f"Cannot use {_format_error_path(path)}: {error.strerror}.") from None
    # At a symlink loop, realpath normalizes the rest as text, so `loop/../link` would stay unresolved.
    if resolved_path != path and Path(os.path.realpath(resolved_path)) != resolved_path:
        raise ToolError(f"Cannot use {_format_error_path(path)}: its links form a loop.")
    return resolved_path


def has_symlink_ancestor(path: Path) -> bool:
    parent = str(path.parent)  # comparing Path objects would double the time
    return os.path.normcase(os.path.realpath(parent)) != os.path.normcase(parent)


def _match_stored_spelling(path: Path) -> Path:
    """Return `path` with each missing component replaced by the one existing name that looks the same.

    macOS stores names in NFD and puts a narrow no-break space in those of screenshots, and a model writes neither.
    """
    if (str(path).isascii() and " " not in path.name) or path == path.parent or os.path.lexists(path):
        return path
    parent = _match_stored_spelling(path.parent)
    with suppress(OSError):
        name = unicodedata.normalize("NFKC", path.name)
        matches = [entry for entry in parent.iterdir() if unicodedata.normalize("NFKC", entry.name) == name]
        if len(matches) == 1:
            return matches[0]
    return parent / path.name


def _format_error_path(path: Path) -> str:
    return truncate_line(replace_lone_surrogates(str(path)), 200)
