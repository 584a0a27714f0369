"""One agent's private copy of the workspace."""

import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Self
from weakref import WeakSet

from workbench.core.actions import ResolvedPath
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.text import generate_id, replace_lone_surrogates
from workbench.system.file_io import MAX_FILE_BYTES, translate_os_errors
from workbench.workspace.changes.content_store import read_file_content
from workbench.workspace.changes.file_change import FileChange, FileContent
from workbench.workspace.changes.patch import SYMLINK_MODE
from workbench.workspace.copies import worker
from workbench.workspace.copies.base_snapshot import BaseSnapshot
from workbench.workspace.copies.copy_manifest import build_manifest
from workbench.workspace.copies.worker_jobs import remove_copies
from workbench.workspace.search.gitignore import load_inherited_rules, to_directory_prefix
from workbench.workspace.workspace import Workspace

MAX_CHANGED_FILES = 5_000
MAX_CHANGED_BYTES = 256_000_000  # before and after together, all of which is held in memory


class WorkspaceCopy(Workspace):
    """A workspace that is copied on demand. Until `create_directory` is called, its root is the real workspace."""

    def __init__(self, base: BaseSnapshot) -> None:
        super().__init__(base.root)
        self.base = base
        # The name is kept, because some tools derive the project's name from it.
        self.directory = base.directory / generate_id() / (base.root.name or "root")
        self.edited_paths: set[str] = set()  # these count as changes even if they are ignored
        self._created_ns = 0
        self._directory_inodes: dict[str, int] = {}  # when the copy was created
        self._views: WeakSet[WorkspaceCopy] = WeakSet()  # these move to `directory` together with this copy
        self._lock = threading.Lock()

    @property
    def is_created(self) -> bool:
        return self.root == self.directory

    def create_view(self) -> Self:
        with self._lock:
            self._views.add(view := super().create_view())
        return view

    def create_directory(self, cancel: CancelToken, used_copy: WorkspaceCopy | None = None) -> None:
        """Copy the base snapshot to `directory` and make that the root, unless that is already done. Thread-safe.

        It takes over the unmodified files of `used_copy`, a copy of the same snapshot in which nothing runs any more.
        """
        with self._lock:
            if not self.is_created:
                self._unpack_base(cancel, used_copy)
                for view in [*self._views, self]:  # `self` is last, because other threads test its `is_created`
                    view._move_root()

    def _unpack_base(self, cancel: CancelToken, used_copy: WorkspaceCopy | None) -> None:
        self.base.capture_files()
        with translate_os_errors("copy", "the workspace"), ExitStack() as on_failure:
            on_failure.callback(self.remove_directory)
            present_files = used_copy._move_unmodified_files(self.directory) if used_copy else ()
            self.base.unpack_files(self.directory, cancel, present_files)
            for name in self.base.manifest.shared_paths:  # create the mount points
                mount_point = self.directory / name
                mount_point.mkdir() if (self.base.dependency_root / name).is_dir() else mount_point.touch()
            directories = self.base.manifest.directories
            self._directory_inodes = {name: os.lstat(f"{self.directory}/{name}").st_ino for name in directories}
            (timestamp_file := self.directory.with_name(f"{self.directory.name}.made")).touch()
            self._created_ns = timestamp_file.stat().st_ctime_ns
            on_failure.pop_all()

    def _move_unmodified_files(self, target: Path) -> set[str]:
        """Move `directory` to `target`, without any entry that differs from the snapshot. Return the files it has."""
        files, pending = set(), [""]
        for prefix in pending:  # the list grows during the iteration
            (parent := self.directory / prefix).chmod(0o755)
            for entry in list(os.scandir(parent)):
                name, is_directory = prefix + entry.name, entry.is_dir(follow_symlinks=False)
                if is_directory and entry.stat(follow_symlinks=False).st_ino == self._directory_inodes.get(name):
                    pending.append(f"{name}/")
                elif is_directory:
                    Path(entry).chmod(0o700)
                    worker.remove_tree(entry.path)
                elif self._is_modified(name):
                    Path(entry).unlink()
                else:
                    files.add(name)
        target.parent.mkdir()
        self.directory.rename(target)
        return files

    def _move_root(self) -> None:
        digests = self.read_digests.copy()
        self.read_digests.update({_rebase_path(path, self.root, self.directory): digests[path] for path in digests})
        self.root = self.directory

    def remove_directory(self) -> None:
        remove_copies(self.directory.parent, len(self.base.index))

    def resolve_location(self, path: str) -> ResolvedPath:
        """Resolve `path`, mapping paths in the real workspace to the copy. Only shared paths resolve to the real
        one.
        """
        real_root = self.base.root
        if not self.is_created or "\0" in path:
            return super().resolve_location(path)
        absolute_path = Path(os.path.normpath(real_root / os.path.expanduser(path)))
        location = super().resolve_location(str(_rebase_path(absolute_path, real_root, self.directory)))
        if location.path.is_relative_to(real_root) and not location.is_in_workspace:
            location = super().resolve_location(str(_rebase_path(location.path, real_root, self.directory)))
        if location.is_in_workspace and self.is_shared_path(location.label):
            return Workspace(real_root).resolve_location(location.label)
        if location.path.is_relative_to(real_root) and not location.is_in_workspace:
            raise ToolError(f"{replace_lone_surrogates(path)} is a link that leads out of your copy of the workspace.")
        return location

    def is_shared_path(self, name: str) -> bool:
        return any(f"{name}/".startswith(f"{shared}/") for shared in self.base.manifest.shared_paths)

    def to_workspace_path(self, path: Path) -> Path:
        return _rebase_path(path, self.directory, self.base.root)

    def collect_changes(self, should_include_ignored: Callable[[str], bool] = lambda _: False) -> dict[str, FileChange]:
        """Return the changes since the base snapshot, by path. Ignored files count if edited or
        `should_include_ignored`.
        """
        if not self.is_created:
            return {}
        with translate_os_errors("compare", "the copy with the workspace"):
            manifest = build_manifest(self.directory, (), CancelToken(), known_files=self.base.index)
            present = {*manifest.files, *manifest.ignored}
            new_paths = present - self.base.index.keys()
            unignored_paths = set(_exclude_ignored(self.base.root, new_paths.intersection(manifest.files)))
            names = {
                *self.base.manifest.files,
                *filter(should_include_ignored, self.base.manifest.ignored),
                *self.edited_paths,
            }
            names.update(
                name
                for name in new_paths
                if (name in unignored_paths or should_include_ignored(name)) and not self.is_shared_path(name)
            )
            modified_paths = sorted(name for name in names if name not in present or self._is_modified(name))
            return {change.path: change for change in self._iter_changes(modified_paths)}

    def write_files(self, files: Mapping[str, FileContent | None]) -> None:
        """Overwrite the paths in `files` in the copy. A value of None deletes the path."""
        with translate_os_errors("write to", "the copy"):
            for name, file in sorted(files.items(), key=lambda pair: pair[1] is not None):
                overwrite_path(self.directory, name, file)

    def _is_modified(self, name: str) -> bool:
        """Return whether `name` may have changed. A ctime cannot be reset; size and mtime detect a renamed parent."""
        if name not in self.base.index:
            return True
        _, mtime, _, size = self.base.index[name]
        status = os.lstat(f"{self.directory}/{name}")
        return status.st_ctime_ns >= self._created_ns or (status.st_mtime_ns, status.st_size) != (mtime, size)

    def _iter_changes(self, names: list[str]) -> Iterator[FileChange]:
        count = size = 0
        for name in names:
            current, old_size = (
                read_file_content(self.directory / name),
                self.base.index[name][3] if name in self.base.index else 0,
            )
            if old_size > MAX_FILE_BYTES or current != self.base.read_copied_file(name):
                count, size = count + 1, size + old_size + len(current.data if current else b"")
                if count > MAX_CHANGED_FILES or size > MAX_CHANGED_BYTES:
                    limit = (
                        f"{MAX_CHANGED_FILES:,} files"
                        if count > MAX_CHANGED_FILES
                        else f"{MAX_CHANGED_BYTES // 10**6} MB"
                    )
                    raise ToolError(f"It changed over {limit}. Name generated files in .gitignore.")
                yield FileChange(name, self.base.read_original_file(name), current)


def overwrite_path(root: Path, name: str, file: FileContent | None) -> None:
    """Replace `name` under `root` with `file`, removing whatever is in the way and following no symlink. Use only on
    a copy.
    """
    path = root / name
    for directory in reversed(path.parents[: name.count("/")]):
        if directory.is_symlink() or not directory.is_dir():
            if file is None:
                return
            directory.unlink(missing_ok=True)
            directory.mkdir()
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    # Python would run old bytecode for a file of the same size that was written in the same second.
    shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
    if file and file.mode == SYMLINK_MODE:
        path.symlink_to(os.fsdecode(file.data))
    elif file:
        path.write_bytes(file.data)
        path.chmod(stat.S_IMODE(file.mode))


def _exclude_ignored(root: Path, names: Iterable[str]) -> Iterator[str]:
    """Yield the `names` that the real workspace `root` does not ignore. A copy lacks the rules above it and in .git."""
    for directory, paths in groupby(
        sorted(map(Path, names), key=lambda path: path.parent), key=lambda path: path.parent
    ):
        if parent_rules := load_inherited_rules(root / directory, root):
            rules = parent_rules.enter_directory(
                to_directory_prefix(root / directory), (root / directory / ".git").exists(), has_rules=True
            )
            yield from (path.as_posix() for path in paths if not rules.is_ignored(path.name, is_directory=False))


def _rebase_path(path: Path, old_root: Path, new_root: Path) -> Path:
    is_rebased = path.is_relative_to(new_root) and new_root.is_relative_to(old_root)
    return new_root / path.relative_to(old_root) if path.is_relative_to(old_root) and not is_rebased else path
