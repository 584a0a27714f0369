"""Versions of a file, and the change from one version to another."""

import stat
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.diffs import FileDiff
from workbench.core.text import replace_lone_surrogates
from workbench.workspace.changes.patch import REGULAR_FILE_MODE, format_patch, to_git_mode
lazy from workbench.workspace.diff import diff_file, get_change_status

# Set in a mode whose permission bits are unspecified: an existing file keeps its own, and a new one follows the umask.
DEFAULT_PERMISSIONS_FLAG = 1 << 20
SECRET_FILE_NOTE = "secret file, so its lines are hidden"
_EXECUTE_BITS = 0o111


class _FileTypeMixin:
    """File type predicates for a struct that has a `mode` field."""

    __slots__ = ()
    mode: int

    @property
    def file_type(self) -> int:
        return self.mode & 0o170000

    @property
    def is_directory(self) -> bool:
        return self.file_type == stat.S_IFDIR

    @property
    def is_file(self) -> bool:
        return self.file_type == stat.S_IFREG

    @property
    def is_symlink(self) -> bool:
        return self.file_type == stat.S_IFLNK


class FileContent(Struct, _FileTypeMixin, frozen=True):
    """A version of a file, symlink or directory whose content is in memory."""

    data: bytes  # for a symlink, its target
    mode: int = REGULAR_FILE_MODE

    skip_reason: ClassVar[str] = ""
    fingerprint: ClassVar[int] = 0
    inode: ClassVar[int] = 0
    is_large: ClassVar[bool] = False

    @property
    def content_key(self) -> bytes:
        return self.data


class FileState(Struct, _FileTypeMixin, frozen=True, array_like=True, gc=False):
    """A version of a file, symlink or directory whose content is in a blob store. The field order is stored."""

    mode: int
    blob_id: str = ""
    skip_reason: str = ""  # why the content was not stored
    fingerprint: int = 0  # identifies content that was not stored
    inode: int = 0
    is_large: bool = False  # too large to compare or merge, and stored outside the database
    tree_time_ns: int = 0  # if set, the directory is one change together with all that was in it at that time

    @property
    def content_key(self) -> str:
        return self.blob_id


type FileVersion = FileContent | FileState


class FileChange[V: FileVersion = FileContent](Struct, frozen=True):
    """The change to one path. A side is None if nothing exists at the path."""

    path: str  # relative to the workspace root, or absolute
    before: V | None
    after: V | None
    conflict_reason: str = ""  # why some of the change may not be the agent's

    @property
    def versions(self) -> list[V]:
        """The sides that exist."""
        return [version for version in (self.before, self.after) if version]

    @property
    def contents(self: FileChange[FileContent]) -> tuple[bytes | None, bytes | None]:
        """The data before and after, with None for a side that is missing or is a directory."""
        before, after = (side.data if side and not side.is_directory else None for side in (self.before, self.after))
        return before, after

    def to_diff(self: FileChange[FileContent], is_secret: bool = False) -> FileDiff:
        """Return the diff, with notes on binary content, modes and symlinks. It has no lines if `is_secret`."""
        if is_secret:
            return self.to_summary_diff(SECRET_FILE_NOTE)
        return self._annotate_diff(diff_file(self.path, *self.contents))

    def to_summary_diff(self, note: str) -> FileDiff:
        """Return a diff that has `note` instead of lines."""
        status = get_change_status(self.before is not None, self.after is not None)
        return self._annotate_diff(FileDiff(replace_lone_surrogates(self.path), status, note=note))

    def to_patch(self: FileChange[FileContent]) -> bytes:
        """Return this file's section of a patch for `git apply`."""
        modes = [to_git_mode(side.mode if side else 0) for side in (self.before, self.after)]
        return format_patch(self.path, *self.contents, modes)

    def _annotate_diff(self, diff: FileDiff) -> FileDiff:
        notes = (diff.note, self.conflict_reason, self._describe_mode())
        return replace(diff, note="; ".join(filter(None, notes)))

    def _describe_mode(self) -> str:
        before, after = self.before, self.after
        if before and after and before.file_type != after.file_type:
            return f"{_get_type_name(before)} → {_get_type_name(after)}"
        if any(version.is_symlink for version in self.versions):
            return "link"
        is_executable = bool(after and after.is_file and after.mode & stat.S_IXUSR)
        if before is None:
            return "executable" if is_executable else ""
        if after is None or not has_mode_changed(before.mode, after.mode):
            return ""
        changed_bits = before.mode ^ after.mode
        if after.is_file and changed_bits & stat.S_IXUSR and not changed_bits & ~_EXECUTE_BITS:
            return "executable" if is_executable else "no longer executable"
        return f"{stat.filemode(before.mode)} → {stat.filemode(after.mode)}"


def is_same_version(first: FileVersion | None, second: FileVersion | None) -> bool:
    """Return whether both have the same mode and content, or both are None."""
    if first is None or second is None:
        return first is second
    if has_mode_changed(first.mode, second.mode):
        return False
    if first.skip_reason or second.skip_reason:
        return first.fingerprint == second.fingerprint
    return first.content_key == second.content_key


def has_mode_changed(old_mode: int, new_mode: int) -> bool:
    """Return whether the modes differ. Only file types are compared if either has `DEFAULT_PERMISSIONS_FLAG`."""
    if (old_mode | new_mode) & DEFAULT_PERMISSIONS_FLAG:
        return bool((old_mode ^ new_mode) & 0o170000)
    return old_mode != new_mode


def _get_type_name(version: FileVersion) -> str:
    return {stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}.get(version.file_type, "file")
