"""Stages the edits of one model reply in memory, so that they are reviewed together before they are written."""

import os
from collections.abc import Iterator, MutableMapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.actions import (
    DeleteFile,
    DeleteLines,
    EditAction,
    EditCell,
    EditOperation,
    MoveFile,
    PatchLines,
    ReplaceText,
    RewriteFile,
)
from workbench.core.errors import ToolError
from workbench.core.file_view import FileView
from workbench.core.hints import mark_hint
from workbench.system.file_io import MAX_FILE_BYTES, compute_digest, read_file, translate_os_errors
from workbench.system.text_file import MAX_FILE_LINES, TextEncoding, decode_text_file, has_too_many_lines
from workbench.workspace.changes.apply import FileChangedError, apply_change
from workbench.workspace.changes.content_store import MEMORY_STORE
from workbench.workspace.changes.file_change import FileChange, FileContent
from workbench.workspace.edit.coverage import LineCoverage
from workbench.workspace.edit.edit_buffer import EditBuffer, build_size_error
from workbench.workspace.edit.encoding_guard import require_single_encoding
from workbench.workspace.edit.placeholders import restore_secrets
from workbench.workspace.edit.staged_change import (
    DEFAULT_FILE_MODE,
    StagedChange,
    build_deletion_warning,
    build_staged_change,
)
from workbench.workspace.excerpt import MAX_LINE_CHARS
from workbench.workspace.workspace import resolve_path
lazy from workbench.workspace.edit.notebook_edits import edit_notebook

_STALE_DIGEST = FileView("unseen")  # equals no digest
# These are checked against the file's current text, so they need no earlier read.
QUOTING_OPERATIONS = (ReplaceText, PatchLines)


class ModelCall(Struct, frozen=True):
    """The tool call in which a model asked for an edit."""

    id: str
    context_ids: Set[str]  # from `MessageHistory.get_context_ids`


@dataclass
class _StagedFile:
    """One file's pending edits and the buffer that results from them."""

    edits: list[EditAction]
    before: bytes | None
    buffer: EditBuffer
    is_stale: bool  # `before` is not what the model last saw
    revisions: list[Sequence[str]]
    coverage: LineCoverage  # of the lines in `buffer`
    exists: bool  # after the edits
    is_binary: bool  # if so, `buffer` is empty
    mode: int = DEFAULT_FILE_MODE
    move_target: Path | None = None

    @property
    def after(self) -> bytes | None:
        return self.buffer.data if self.exists else None

    @property
    def read_digests(self) -> MutableMapping[Path, FileView]:
        return self.edits[0].known_digests


class StagingArea:
    """The pending edits of one model reply, by file."""

    def __init__(self) -> None:
        self._staged: dict[Path, _StagedFile] = {}
        # Committed buffers as they were proposed, so that line numbers stay valid after a review.
        self._written: dict[Path, EditBuffer] = {}

    @contextmanager
    def stage_atomically(self) -> Iterator[None]:
        """Unstage the edits of the block if it raises."""
        snapshot = dict(self._staged)
        try:
            yield
        except BaseException:
            self._staged = snapshot
            raise

    def stage_edit(self, edit: EditAction, call: ModelCall | None = None) -> str:
        """Apply `edit` in memory and return a summary. If it raises `ToolError`, nothing has changed.

        `call` is None for an edit made by a program, which needs no earlier read.
        """
        staged, label = self._copy_file(edit, call), edit.location.label
        _require_applicable(staged, edit)
        match operation := restore_secrets(edit.operation, staged.revisions[0], label):
            case DeleteFile():
                staged.buffer, staged.exists = staged.buffer.rewrite_content(""), False
                staged.coverage = LineCoverage(b"")
                summary = "" if staged.move_target else f"Deleted {label}."
            case MoveFile():
                self._move_content(replace(edit, location=operation.source), staged, edit.location.path, call)
                summary = f"Moved {operation.source.label} to {label}."
            case _:
                summary = _edit_content(staged, edit, operation, call)
        staged.revisions, staged.edits = [*staged.revisions, staged.buffer.lines], [*staged.edits, edit]
        self._staged[edit.location.path] = staged
        return summary

    def list_pending_changes(self) -> list[StagedChange]:
        changes = []
        for staged in self._staged.values():
            if (after := staged.after) != staged.before:
                change = build_staged_change(staged.edits[0].location, staged.before, after, staged.mode)
                warning = build_deletion_warning(change.diff, len(staged.buffer.lines)) if staged.exists else ""
                if staged.move_target and (target := self._staged.get(staged.move_target)):
                    note = f"moved to {target.buffer.label}" + " with changes" * (target.after != staged.before)
                    change = replace(change, diff=replace(change.diff, note=note))
                changes.append(
                    replace(change, warning=warning, revisions=tuple(staged.revisions), move_target=staged.move_target)
                )
        return changes

    def commit_change(self, *changes: StagedChange) -> None:
        """Write all of `changes` to disk, or none.

        Raises `ToolError` if a file changed after it was staged, or cannot be written.
        """
        changes = tuple(change for change in changes if change.after != change.before)
        with ExitStack() as rollback:
            # Deletions come last, so that a crash during a move loses no content.
            for change in sorted(changes, key=lambda change: change.after is None):
                self._write_change(change, rollback)
            rollback.pop_all()
        for change in changes:
            staged = self._staged.pop(path := change.location.path)
            view = FileView(compute_digest(change.after or b""), (staged.coverage.to_observation(),))
            staged.read_digests[path] = _STALE_DIGEST if staged.is_stale or change.review_feedback else view
            self._written[path] = staged.buffer

    def discard_pending(self) -> None:
        """Drop all edits that were not committed."""
        self._staged.clear()

    def _write_change(self, change: StagedChange, rollback: ExitStack) -> None:
        path, label, file_change = change.location.path, change.location.label, change.file_change
        if any(resolve_path(edit.location.unresolved_path) != path for edit in self._staged[path].edits):
            raise ToolError(f"Nothing was written: a symbolic link in the path {label} has changed.")
        with translate_os_errors("write", label):
            original = None
            if change.before is not None and path.exists():
                original = FileContent(change.before, path.stat().st_mode)
                if not os.access(path, os.W_OK):
                    raise OSError("it is read-only")
            new_directories = [parent for parent in path.parents if not os.path.lexists(parent)]
            try:
                apply_change(path, file_change, MEMORY_STORE)
            except FileChangedError:
                message = f"Nothing was written: {label} changed while the edit was waiting"
                raise ToolError(message + mark_hint("; read it again") + ".") from None
        rollback.callback(_revert_change, FileChange(str(path), file_change.after, original), new_directories)

    def _move_content(self, edit: EditAction, target: _StagedFile, target_path: Path, call: ModelCall | None) -> None:
        """Give `target` the content and mode of the file at the location of `edit`."""
        source = self._copy_file(edit, call)
        _require_applicable(source, replace(edit, operation=DeleteFile()))
        if source.is_binary:
            raise ToolError(f"Cannot move {edit.location.label} with a patch: it is a binary file.")
        if source.before is not None:
            with translate_os_errors("move", edit.location.label):
                source.mode = edit.location.path.stat().st_mode
        target.buffer = replace(source.buffer, label=target.buffer.label, splices=None)
        target.coverage, target.mode, target.exists = source.coverage, source.mode, True
        source.move_target = target_path
        self._staged[edit.location.path] = source

    def _copy_file(self, edit: EditAction, call: ModelCall | None) -> _StagedFile:
        """Return a copy of the staged state of the file of `edit`, which is loaded from disk if there is none."""
        path, label = edit.location.path, edit.location.label
        if path in self._staged:
            return copy(self._staged[path])
        with translate_os_errors("edit", label):
            data = read_file(path)
        if has_too_many_lines(data):
            raise ToolError(f"Cannot edit {label}: it has over {MAX_FILE_LINES:,} lines.")
        file = decode_text_file(data or b"")
        encoding, lines = (file.encoding, file.lines) if file else (TextEncoding(), [])
        buffer = EditBuffer(label, encoding, lines, len(lines))
        if written := self._written.get(path):
            buffer = written if written.data == data else replace(buffer, splices=None)
        view = None if data is None else edit.known_digests.get(path)
        stale = view is not None and view.digest != compute_digest(data or b"")
        context_ids = call.context_ids if call else frozenset()
        coverage = LineCoverage.from_view(None if stale else view, len(buffer.lines), context_ids)
        return _StagedFile([], data, buffer, stale, [buffer.lines], coverage, data is not None, is_binary=not file)


def _require_applicable(staged: _StagedFile, edit: EditAction) -> None:
    """Raise `ToolError` if the state of `staged` rules out the operation of `edit`."""
    operation, label = edit.operation, edit.location.label
    if isinstance(operation, MoveFile) and staged.exists:
        raise ToolError(f"Cannot move {operation.source.label} to {label}, which already exists.")
    if not (staged.exists or isinstance(operation, RewriteFile | MoveFile)):
        raise ToolError(f"{label} does not exist.")
    if isinstance(operation, DeleteFile) and edit.location.unresolved_path.is_symlink():
        raise ToolError(f"Cannot delete or move a symbolic link with a patch. It points to {label}.")
    if staged.is_binary and not isinstance(operation, DeleteFile):
        raise ToolError(f"Cannot edit {label}: it is a binary file.")
    if staged.is_stale and not isinstance(operation, QUOTING_OPERATIONS):
        hint = mark_hint("you last saw it; read it again.", "the model read it.")
        raise ToolError(f"{label} has changed since " + hint)


def _edit_content(staged: _StagedFile, edit: EditAction, operation: EditOperation, call: ModelCall | None) -> str:
    """Apply `operation`, which has the secrets of `edit` restored, to the buffer of `staged`, and return a summary."""
    assert not isinstance(operation, DeleteFile | MoveFile)
    label = edit.location.label
    if not (result := edit_notebook(staged.buffer, operation) if edit.location.is_notebook else None):
        if isinstance(operation, EditCell):
            raise ToolError(f"{label} is not a valid notebook.")
        result = staged.buffer.apply_operation(operation)
    buffer, summary = result
    if sum(map(len, buffer.lines)) > MAX_FILE_BYTES:
        raise build_size_error(label)
    is_unchanged = buffer.lines == staged.buffer.lines and staged.exists
    require_single_encoding(buffer.data, staged.before)
    if call and not is_unchanged:
        _require_seen_lines(staged, operation)
        # A rewrite contains every line itself, so it does not depend on the reads before it.
        coverage = LineCoverage(staged.coverage.mask) if isinstance(operation, RewriteFile) else staged.coverage
        staged.coverage = coverage.apply_edit(staged.buffer.lines, buffer.lines, call.id)
    staged.buffer, staged.exists, staged.move_target = buffer, True, None
    return f"No change: {label} already reads that way." if is_unchanged else summary


def _require_seen_lines(staged: _StagedFile, operation: EditOperation) -> None:
    """Raise `ToolError` if `operation` would overwrite lines that the model has neither read nor quoted."""
    buffer = staged.buffer
    match operation:
        case RewriteFile():
            start, stop = 0, len(buffer.lines)
        case DeleteLines():
            start, stop = buffer.get_index_range(operation)
        case _:
            return
    if not (unseen := staged.coverage.find_unseen_lines(start, stop)):
        return
    # Earlier edits of this reply may have moved the lines, so the message then gives no numbers.
    lines = "lines" if staged.edits else f"lines {unseen.start + 1}-{unseen.stop}"
    problem = f"Nothing was written: this would overwrite {lines} of {buffer.label}, which "
    advice = (
        "Read them and then send the edit again, or quote the text to replace. "
        "A command's output does not count as a read, nor does a read that has left the conversation."
    )
    if any(len(buffer.lines[index].removesuffix("\n")) > MAX_LINE_CHARS for index in unseen):
        advice = f"A read cuts lines of over {MAX_LINE_CHARS:,} characters, so quote the text to replace."
    raise ToolError(problem + mark_hint(f"you have not read in full. {advice}", "the model has not read."))


def _revert_change(inverse_change: FileChange, new_directories: Sequence[Path]) -> None:
    with suppress(OSError):  # the error that caused the rollback is the one to report
        apply_change(Path(inverse_change.path), inverse_change, MEMORY_STORE)
        for directory in new_directories:
            directory.rmdir()
