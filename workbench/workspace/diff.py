"""Computes a file's diff as hunks, and applies a reviewer's choice for each hunk."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from workbench.core.diffs import FileDiff, Hunk, HunkChoice
from workbench.core.multiline_tokens import MultilineTokenIndex
from workbench.core.text import format_count, replace_lone_surrogates
from workbench.system.text_file import (
    TextFile,
    decode_text_file,
    detect_line_ending,
    escape_undecodable_bytes,
    split_lines,
)
from workbench.workspace.edit.encoding_guard import require_single_encoding
from workbench.workspace.line_diff import DiffSpan, find_changed_spans, restore_line_bytes

CONTEXT_LINES = 3
ChangeStatus = Literal["added", "modified", "deleted"]


def diff_file(label: str, before: bytes | None, after: bytes | None) -> FileDiff:
    """Return the diff from `before` to `after` under the path `label`. None means that the file does not exist."""
    path, status = replace_lone_surrogates(label), get_change_status(before is not None, after is not None)
    old, new = decode_text_file(before or b""), decode_text_file(after or b"")
    if not (old and new):
        sizes = " → ".join(format_count(len(data), "byte") for data in (before, after) if data is not None)
        return FileDiff(path, status, note=f"binary file, {sizes}")
    raw_hunks = build_hunks(old.lines, new.lines)
    hunks = raw_hunks
    if not all(data.isascii() for data in (before, after) if data):
        hunks = [replace(hunk, lines=tuple(map(escape_undecodable_bytes, hunk.lines))) for hunk in raw_hunks]
    notes = list(_iter_diff_notes(old, new, status))
    if hunks != raw_hunks:
        notes.append(r"bytes that are not valid text are shown as \xNN")
    added, removed = sum(hunk.added for hunk in hunks), sum(hunk.removed for hunk in hunks)
    return FileDiff(path, status, _add_open_delimiters(path, hunks, old, new), added, removed, "; ".join(notes))


def get_change_status(existed: bool, exists: bool) -> ChangeStatus:
    if existed == exists:
        return "modified"
    return "added" if exists else "deleted"


def apply_choices(before: bytes | None, after: bytes | None, choices: Sequence[HunkChoice]) -> bytes | None:
    """Return the content that results from `choices`: one for each hunk of `diff_file`, or one if it has no hunks.

    Raises `ToolError` if the result would mix encodings.
    """
    old, new = decode_text_file(before or b""), decode_text_file(after or b"")
    extents = (
        [_get_hunk_extent(group, len(old.lines)) for group in _group_spans(old.lines, new.lines)] if old and new else []
    )
    if len(choices) != max(len(extents), 1):
        raise ValueError(f"{format_count(len(choices), 'choice')} for {format_count(len(extents), 'hunk')}")
    if all(choice is False for choice in choices):
        return before
    if all(choice is True for choice in choices) or not (old and new and extents):
        return after
    lines = list(old.lines)
    newline = detect_line_ending(new.lines) or detect_line_ending(old.lines) or "\n"
    for extent, choice in reversed(list(zip(extents, choices, strict=True))):
        proposed = new.lines[extent.new_start : extent.new_stop]
        if isinstance(choice, str):
            proposed = _apply_amendment(proposed, choice, newline, is_last=extent.old_stop == len(old.lines))
        if choice is not False:
            lines[extent.old_start : extent.old_stop] = proposed
    result = (old if after is None else new).encoding.encode("".join(lines))
    require_single_encoding(result, before, after)
    return result


def amend_hunk(hunk: Hunk, text: str) -> Hunk:
    """Return `hunk` with its new side replaced by the reviewer's `text`."""
    old = [line[1:] for line in hunk.lines if line[0] != "+"]
    new = _apply_amendment(split_lines(hunk.new_text), text, "\n", is_last=not hunk.new_text.endswith("\n"))
    return replace(hunk, lines=_build_hunk_lines(old, new, find_changed_spans(old, new), 0, len(old)))


def _add_open_delimiters(path: str, hunks: list[Hunk], old: TextFile, new: TextFile) -> tuple[Hunk, ...]:
    if not hunks:
        return ()
    old_tokens = MultilineTokenIndex(path, old.lines[: hunks[-1].old_start - 1])
    new_tokens = MultilineTokenIndex(path, new.lines[: hunks[-1].new_start - 1]) if len(hunks) > 1 else old_tokens
    return tuple(
        replace(
            hunk,
            old_delimiter=old_tokens.get_open_delimiter(hunk.old_start - 1),
            new_delimiter=new_tokens.get_open_delimiter(hunk.new_start - 1),
        )
        for hunk in hunks
    )


def _group_spans(old: list[str], new: list[str]) -> list[list[DiffSpan]]:
    groups: list[list[DiffSpan]] = []
    for span in find_changed_spans(old, new):
        if not groups or span.old_start - groups[-1][-1].old_stop > 2 * CONTEXT_LINES:
            groups.append([])
        groups[-1].append(span)
    return groups


def _get_hunk_extent(group: list[DiffSpan], old_length: int) -> DiffSpan:
    span = group[0].extend_through(group[-1])
    above, below = min(CONTEXT_LINES, span.old_start), min(CONTEXT_LINES, old_length - span.old_stop)
    return span.shift_by(-above).extend_through(span.shift_by(below))


def build_hunks(old: list[str], new: list[str]) -> list[Hunk]:
    """Return the hunks from `old` to `new`, each with `CONTEXT_LINES` lines of context."""
    hunks = []
    for group in _group_spans(old, new):
        extent = _get_hunk_extent(group, len(old))
        lines = _build_hunk_lines(old, new, group, extent.old_start, extent.old_stop)
        hunks.append(Hunk(extent.old_start + 1, extent.new_start + 1, lines))
    return hunks


def _build_hunk_lines(old: list[str], new: list[str], spans: list[DiffSpan], start: int, stop: int) -> tuple[str, ...]:
    """Return the prefixed lines of a hunk that covers `old[start:stop]`."""
    lines = []
    for span in spans:
        lines += [" " + line for line in old[start : span.old_start]]
        lines += ["-" + line for line in old[span.old_start : span.old_stop]]
        lines += ["+" + line for line in new[span.new_start : span.new_stop]]
        start = span.old_stop
    return (*lines, *(" " + line for line in old[start:stop]))


def _iter_diff_notes(old: TextFile, new: TextFile, status: ChangeStatus) -> Iterator[str]:
    if status != "modified":
        if not old.lines and not new.lines:
            yield "empty file"
        if status == "added" and new.encoding.bom:
            yield new.encoding.name
        return
    if old.encoding != new.encoding:
        yield f"{old.encoding.name} → {new.encoding.name}"
    if {old_ending := detect_line_ending(old.lines), detect_line_ending(new.lines)} == {"\n", "\r\n"}:
        yield "line endings LF → CRLF" if old_ending == "\n" else "line endings CRLF → LF"


def _apply_amendment(proposed: list[str], text: str, newline: str, is_last: bool) -> list[str]:
    text = replace_lone_surrogates(text).replace("\r\n", "\n")  # the editor may have converted the line endings
    if text and not text.endswith("\n") and not is_last:
        text += "\n"
    return restore_line_bytes(proposed, text, detect_line_ending(proposed) or newline)
