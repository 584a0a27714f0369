"""Classifies a workspace's paths by whether a candidate's copy duplicates them or shares them."""

import os
from collections.abc import Collection, Container
from pathlib import Path

from msgspec import Struct

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.workspace.generated_paths import TOOL_CACHE_NAMES, VENDOR_NAMES, is_package_directory
from workbench.workspace.search.file_list import MAX_FILES
from workbench.workspace.search.gitignore import VCS_DIRECTORY_NAMES, to_directory_prefix
from workbench.workspace.search.walk import DirectoryWalk

MAX_IGNORED_FILES, MAX_IGNORED_BYTES = 2_000, 50_000_000  # an ignored path is copied if it is within these limits


class CopyManifest(Struct):
    """A workspace's paths by category. They are relative to the root, and each directory follows its parent."""

    directories: list[str] = []
    files: list[str] = []  # and links
    ignored: list[str] = []  # files that are copied too, since a build may need them
    dependencies: list[str] = []
    oversized: list[str] = []  # ignored, and too large to copy
    repositories: list[str] = []

    @property
    def shared_paths(self) -> list[str]:
        return [*self.dependencies, *self.oversized, *self.repositories]


def build_manifest(
    root: Path, excluded_paths: Collection[Path], cancel: CancelToken, known_files: Container[str] = ()
) -> CopyManifest:
    """Walk `root`, skipping `excluded_paths` and caches. Raises `ToolError` above `MAX_FILES` files.

    `known_files` are not tested against the ignore rules, which would double the time.
    """
    manifest, walk = CopyManifest(), DirectoryWalk(root, root)
    excluded_prefixes = {to_directory_prefix(directory) for directory in excluded_paths}
    for visited in walk:
        cancel.raise_if_cancelled()
        try:
            entries, rules = visited.scan_entries()
        except PermissionError, FileNotFoundError:
            continue
        for name, entry in entries.items():
            path, is_directory = visited.prefix + name, entry.is_dir(follow_symlinks=False)
            if name in VCS_DIRECTORY_NAMES:
                manifest.repositories.append(path)
            elif not is_directory:
                _add_file(manifest, path, entry, path not in known_files and rules.is_ignored(name, is_directory))
            elif name in TOOL_CACHE_NAMES or f"{visited.path}{name}/" in excluded_prefixes:
                continue
            elif is_package_directory(entry):
                manifest.dependencies.append(path)
            elif rules.is_ignored(name, is_directory):
                _add_ignored_directory(manifest, root, path, excluded_paths)
            else:
                manifest.directories.append(path)
                walk.enqueue_directory(f"{path}/", rules)
        if len(manifest.files) > MAX_FILES:
            raise ToolError(f"The workspace has over {MAX_FILES:,} files that are not ignored, too many to copy.")
    return manifest


def _add_file(manifest: CopyManifest, path: str, entry: os.DirEntry[str], is_ignored: bool) -> None:
    if not is_ignored:
        manifest.files.append(path)
    else:
        (manifest.oversized if _get_file_size(entry.path) > MAX_IGNORED_BYTES else manifest.ignored).append(path)


def _add_ignored_directory(manifest: CopyManifest, root: Path, path: str, excluded_paths: Collection[Path]) -> None:
    directory = root / path
    if directory.name in VENDOR_NAMES:
        manifest.dependencies.append(path)
    elif os.path.lexists(directory / "CACHEDIR.TAG"):  # a regenerable cache, such as Cargo's `target`
        return
    elif not any(excluded.is_relative_to(directory) for excluded in excluded_paths) and (
        contents := _list_small_directory(root, directory)
    ):
        manifest.directories += contents.directories
        manifest.ignored += contents.files
    else:
        manifest.oversized.append(path)


def _list_small_directory(root: Path, directory: Path) -> CopyManifest | None:
    """Return the contents of `directory`, or None if they exceed `MAX_IGNORED_FILES` or `MAX_IGNORED_BYTES`."""
    contents, size = CopyManifest(), 0
    for current_directory, directories, files in os.walk(directory):
        parent = Path(current_directory)
        names = files + [name for name in directories if (parent / name).is_symlink()]
        contents.directories.append(parent.relative_to(root).as_posix())
        contents.files += [f"{contents.directories[-1]}/{name}" for name in names]
        if (
            len(contents.files) > MAX_IGNORED_FILES
            or (size := size + sum(_get_file_size(parent / name) for name in names)) > MAX_IGNORED_BYTES
        ):
            return None
    return contents


def _get_file_size(path: Path | str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return 0
