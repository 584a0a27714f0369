"""Turns a trial's write set into the entries of a review."""

import os
import stat
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from workbench.core.actions import ResolvedPath
from workbench.core.approval import PolicyDecision
from workbench.core.commands import DependencyChange, FileType, PathChange, PathState, WriteSet
from workbench.core.diffs import FileDiff
from workbench.core.text import format_count
from workbench.policy.findings import format_inline_code
from workbench.policy.secrets import is_protected
from workbench.system.file_io import MAX_FILE_BYTES
from workbench.system.text_file import decode_text_file, has_too_many_lines
from workbench.workspace.changes.file_change import FileChange, FileContent
from workbench.workspace.diff import get_change_status
from workbench.workspace.edit.staged_change import StagedChange
from workbench.workspace.workspace import Workspace

MAX_DIFFED_BYTES = 32 * 1024 * 1024  # for all the files of one trial; later files are listed without their lines
_TYPE_BITS = {FileType.FILE: stat.S_IFREG, FileType.DIRECTORY: stat.S_IFDIR, FileType.SYMLINK: stat.S_IFLNK}


@dataclass
class ReviewEntry:
    """One item of a review: a file, a symlink, an empty directory or a dependency directory."""

    location: ResolvedPath
    changes: list[PathChange]
    diff: FileDiff
    text_change: StagedChange | None = None  # set if both sides are text, so that single hunks can be accepted
    question: str = ""  # why an edit could not make this change, if it could not
    verdict: PolicyDecision = field(default_factory=lambda: PolicyDecision("ask"))


class EntryBuilder:
    def __init__(self, workspace: Workspace) -> None:
        self.implied_directories: list[PathChange] = []  # added or deleted together with their contents
        self._workspace = workspace
        self._remaining_bytes = MAX_DIFFED_BYTES

    def build_entries(self, write_set: WriteSet) -> list[ReviewEntry]:
        items: list[PathChange | DependencyChange] = [*write_set.changes, *write_set.dependencies]
        parent_paths = {item.path.parent for item in items}
        entries = []
        for change in write_set.changes:
            is_added_or_deleted = change.before is None or change.after is None
            if is_added_or_deleted and _is_directory(change) and change.path in parent_paths:
                self.implied_directories.append(change)
            else:
                entries.append(self._build_path_entry(change))
        return [*entries, *map(self._build_dependency_entry, write_set.dependencies)]

    def _build_path_entry(self, change: PathChange) -> ReviewEntry:
        location = self._workspace.locate_entry(change.path)
        status = get_change_status(change.before is not None, change.after is not None)
        question = f"{format_inline_code(location.label)} is not a text file that an edit could change."
        try:
            before, after = self._read_content(change.before), self._read_content(change.after)
        except OSError as error:
            diff = FileDiff(location.label, status, note=error.strerror or str(error), is_counted=False)
            return ReviewEntry(location, [change], diff, question=question)
        file_change = FileChange(location.label, before, after)
        has_new_mode = change.before and change.after and change.before.mode != change.after.mode
        mode_question = f"It changes the permissions of {format_inline_code(location.label)}." if has_new_mode else ""
        if _is_directory(change):
            return ReviewEntry(location, [change], file_change.to_summary_diff("directory"), question=mode_question)
        diff = file_change.to_diff()
        if not all(map(_is_text, file_change.versions)):
            return ReviewEntry(location, [change], diff, question=question)
        text_change = StagedChange(location, replace(file_change, path=str(change.path)), diff)
        return ReviewEntry(location, [change], diff, text_change, mode_question)

    def _build_dependency_entry(self, dependency: DependencyChange) -> ReviewEntry:
        location = self._workspace.locate_entry(dependency.path)
        counts = Counter(
            get_change_status(change.before is not None, change.after is not None)
            for change in dependency.changes
            if not _is_directory(change)
        )
        summary = [f"{format_count(count, 'file')} {status}" for status, count in sorted(counts.items())]
        is_deleted = any(change.path == dependency.path and not change.after for change in dependency.changes)
        status = get_change_status(os.path.lexists(dependency.path), not is_deleted)
        diff = FileDiff(f"{location.label}/", status, note=", ".join(["installed dependencies", *summary]))
        question = f"It changes the installed dependencies in {format_inline_code(location.label)}."
        relative_paths = (
            str(change.path).removeprefix(f"{dependency.path}/")
            for change in dependency.changes
            if change.path != dependency.path
        )
        if protected_path := next(filter(is_protected, relative_paths), None):
            question += f" That includes the protected path {format_inline_code(protected_path)}."
        return ReviewEntry(location, dependency.changes, diff, question=question)

    def _read_content(self, state: PathState | None) -> FileContent | None:
        """Return the content of `state`. Raise `OSError` if it is unreadable or too large for a diff."""
        if state is None:
            return None
        mode = _TYPE_BITS[state.type] | state.mode
        if state.type == FileType.DIRECTORY:
            return FileContent(b"", mode)
        if state.type == FileType.SYMLINK:
            return FileContent(os.fsencode(state.content_path.readlink()), mode)
        if (size := state.content_path.lstat().st_size) > min(MAX_FILE_BYTES, self._remaining_bytes):
            raise OSError(f"{format_count(size, 'byte')}, too much to show")
        self._remaining_bytes -= size
        if has_too_many_lines(data := state.content_path.read_bytes()):
            raise OSError("too many lines to show")
        return FileContent(data, mode)


def _is_directory(change: PathChange) -> bool:
    return all(state.type == FileType.DIRECTORY for state in (change.before, change.after) if state)


def _is_text(content: FileContent) -> bool:
    return content.is_file and decode_text_file(content.data) is not None
