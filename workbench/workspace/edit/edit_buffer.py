"""A file's lines in memory, with some of a reply's edits applied."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.actions import DeleteLines, InsertLines, PatchLines, ReplaceText, RewriteFile, TextOperation
from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.redaction import SecretSpan, find_secret_spans
from workbench.core.text import format_count, replace_lone_surrogates
from workbench.system.file_io import MAX_FILE_BYTES
from workbench.system.text_file import (
    TextEncoding,
    detect_line_ending,
    split_lines,
    strip_line_ending,
    unescape_undecodable_bytes,
)
from workbench.workspace.line_diff import restore_line_bytes
lazy from workbench.workspace.edit.mismatch_report import describe_nearest_lines
lazy from workbench.workspace.edit.near_match import compile_near_pattern, restore_characters
lazy from workbench.workspace.edit.patch_hunks import locate_hunks

MAX_OCCURRENCES = 100_000


class LineSplice(NamedTuple):
    """The replacement of the buffer's lines `start:stop` with `count_after` lines."""

    start: int
    stop: int
    count_after: int
    requested_line: int = 0  # orders insertions at one index after the lines between them were deleted


class EditBuffer(Struct, frozen=True):
    """An immutable list of a file's lines. Each edit method returns a new buffer."""

    label: str
    encoding: TextEncoding
    lines: list[str]
    original_line_count: int  # the number of lines before the reply's first edit
    splices: tuple[LineSplice, ...] | None = ()  # maps the original lines to `lines`; None after a rewrite

    @property
    def data(self) -> bytes:
        return self.encoding.encode("".join(self.lines))

    def apply_operation(self, operation: TextOperation) -> tuple[EditBuffer, str]:
        """Return the buffer after `operation`, and a summary for the model."""
        match operation:
            case ReplaceText():
                new, occurrence_count = self.replace_text(operation)
                return new, f"Replaced {format_count(occurrence_count, 'occurrence')} in {self.label}."
            case InsertLines():
                new = self.insert_lines(operation)
                lines = format_count(len(new.lines) - len(self.lines), "line")
                return new, f"Inserted {lines} before line {operation.line} of {self.label}."
            case DeleteLines():
                return self.delete_lines(operation), f"Deleted lines {operation.start}-{operation.end} of {self.label}."
            case RewriteFile():
                new = self.rewrite_content(operation.content)
                return new, f"Wrote {format_count(len(new.lines), 'line')} to {self.label}."
            case PatchLines():
                return self.patch_lines(operation), f"Updated {self.label}."

    def patch_lines(self, edit: PatchLines) -> EditBuffer:
        newline, lines, splices = detect_line_ending(self.lines) or "\n", list(self.lines), []
        if lacks_final_newline := bool(lines) and not lines[-1].endswith("\n"):
            lines[-1] += newline
        for start, stop, text in reversed(locate_hunks(lines, replace_lone_surrogates(edit.hunks), self.label)):
            local_newline = detect_line_ending(lines[start : stop + 1]) or newline
            lines[start:stop] = new_lines = restore_line_bytes(lines[start:stop], text, local_newline)
            splices.append(LineSplice(start, stop, len(new_lines)))
        if lacks_final_newline and lines:
            lines[-1] = strip_line_ending(lines[-1]) or lines[-1]
        return self._replace_lines(lines, *splices)

    def rewrite_content(self, content: str) -> EditBuffer:
        """Return a buffer that contains `content`, with the file's encoding and line endings."""
        text = replace_lone_surrogates(content)
        text = text.removeprefix("\ufeff") if self.encoding.bom else text
        return replace(
            self, lines=restore_line_bytes(self.lines, text, detect_line_ending(self.lines) or "\n"), splices=None
        )

    def insert_lines(self, edit: InsertLines) -> EditBuffer:
        if not edit.content:
            raise ToolError('content is empty. To insert a blank line, pass "\\n".')
        index = self._map_line_range(edit.line, edit.line - 1)
        newline = (
            detect_line_ending(self.lines[max(index - 1, 0) : index + 1]) or detect_line_ending(self.lines) or "\n"
        )
        new_lines = restore_line_bytes([], replace_lone_surrogates(edit.content).removesuffix("\n") + "\n", newline)
        lines = [*self.lines[:index], *new_lines, *self.lines[index:]]
        if index and not lines[index - 1].endswith("\n"):  # keep the absence of a final newline
            lines[index - 1] += newline
            lines[-1] = strip_line_ending(lines[-1]) or lines[-1]
        return self._replace_lines(lines, LineSplice(index, index, len(new_lines), edit.line))

    def delete_lines(self, edit: DeleteLines) -> EditBuffer:
        start, stop = self.get_index_range(edit)
        return self._replace_lines(self.lines[:start] + self.lines[stop:], LineSplice(start, stop, 0))

    def get_index_range(self, edit: DeleteLines) -> tuple[int, int]:
        """Return the start and stop indexes in `lines` of the lines that `edit` deletes."""
        if edit.end < edit.start:
            raise ToolError(f"end ({edit.end}) is before start ({edit.start}).")
        start = self._map_line_range(edit.start, edit.end)
        return start, start + edit.end - edit.start + 1

    def replace_text(self, edit: ReplaceText) -> tuple[EditBuffer, int]:
        """Return the edited buffer and the number of occurrences replaced."""
        text = "".join(self.lines)
        default_newline = detect_line_ending(self.lines) or "\n"
        new_text = replace_lone_surrogates(edit.new_text)
        pieces, splices, offset, line_index = [], [], 0, 0
        old_text = unescape_undecodable_bytes(text, replace_lone_surrogates(edit.old_text)).replace("\r\n", "\n")
        matches = self._find_matches(text, old_text, edit)
        if len(matches) * len(new_text) > MAX_FILE_BYTES:
            raise build_size_error(self.label)
        for match in matches:
            line_index += text.count("\n", offset, match.start())
            stop = line_index + match[0].count("\n")
            replacement = "".join(
                restore_line_bytes(
                    split_lines(match[0]),
                    restore_characters(match[0], old_text, new_text),
                    detect_line_ending(self.lines[line_index : stop + 1]) or default_newline,
                )
            )
            pieces += [text[offset : match.start()], replacement]
            starts_line = match.start() == 0 or text[match.start() - 1] == "\n"
            has_partial_line = not (
                match[0].endswith("\n") and (replacement.endswith("\n") if replacement else starts_line)
            )
            splices.append(LineSplice(line_index, stop + has_partial_line, replacement.count("\n") + has_partial_line))
            offset, line_index = match.end(), stop
        return self._replace_lines(split_lines("".join(pieces) + text[offset:]), *reversed(splices)), len(splices)

    def _replace_lines(self, lines: list[str], *splices: LineSplice) -> EditBuffer:
        return replace(self, lines=lines, splices=None if self.splices is None else self.splices + splices)

    def _map_line_range(self, first_line: int, last_line: int) -> int:
        """Return the current index of the original lines `first_line` to `last_line`, or raise `ToolError`."""
        if self.splices is None:
            raise ToolError(
                f"{self.label} has changed, so the line numbers are no longer valid"
                + mark_hint("; read it again")
                + "."
            )
        if first_line < 1 or last_line > self.original_line_count:
            raise ToolError(
                f"Out of range: {self.label} had "
                f"{format_count(self.original_line_count, 'line')} before this reply's edits."
            )
        start, length = first_line - 1, last_line - first_line + 1
        for splice in self.splices:
            if splice.stop < start or (splice.stop == start and splice.requested_line <= first_line):
                start += splice.count_after - (splice.stop - splice.start)
            elif splice.start < start + length:
                raise ToolError(
                    f"This overlaps an earlier edit of {self.label} in this reply. "
                    "Line numbers mean the file as it was before the reply."
                )
        return min(start, len(self.lines))

    def _find_matches(self, text: str, old_text: str, edit: ReplaceText) -> list[re.Match[str]]:
        """Return the exact matches of `old_text` in `text` or, if there is none, its near matches."""
        if not old_text:
            raise ToolError("old_text is empty." + mark_hint(" Quote the text to replace."))
        pattern = re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old_text.split("\n"))))
        if not (matches := list(islice(_find_visible_matches(pattern, text), MAX_OCCURRENCES + 1))):
            pattern = compile_near_pattern(old_text)
            matches = list(islice(_find_visible_matches(pattern, text), MAX_OCCURRENCES + 1))
        if len(matches) > MAX_OCCURRENCES:
            raise ToolError(
                f"old_text occurs over {MAX_OCCURRENCES:,} times in {self.label}."
                + mark_hint(" Use a command such as sed.")
            )
        if not matches:
            report = describe_nearest_lines(self.lines, old_text, "old_text")
            raise ToolError(f"old_text is not in {self.label}. " + report)
        if edit.expected_count not in (None, len(matches)):
            count = format_count(len(matches), "time")
            raise ToolError(f"old_text occurs {count} in {self.label}, not {edit.expected_count}.")
        is_unique_required = not (edit.replace_all or edit.expected_count)
        if is_unique_required and any(_find_visible_matches(pattern, text, matches[0].start() + 1)):
            line_numbers = ", ".join(str(text.count("\n", 0, match.start()) + 1) for match in matches[:10])
            raise ToolError(
                f"old_text occurs {max(len(matches), 2)} times in {self.label} (line {line_numbers})."
                + mark_hint(" Quote more of the text around it, or set replace_all.")
            )
        return matches


def _find_visible_matches(pattern: re.Pattern[str], text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """Yield the matches of `pattern` that neither start nor end inside a secret, which the model saw only as a
    placeholder.
    """
    spans: list[SecretSpan] | None = None
    for match in pattern.finditer(text, start):
        spans = find_secret_spans(text) if spans is None else spans
        if not any(_is_inside_span(index, spans) for index in match.span()):
            yield match


def _is_inside_span(index: int, spans: list[SecretSpan]) -> bool:
    preceding_count = bisect_left(spans, index, key=lambda span: span.start)
    return preceding_count > 0 and index < spans[preceding_count - 1].end


def build_size_error(label: str) -> ToolError:
    return ToolError(f"{label} would be larger than {MAX_FILE_BYTES // 10**6} MB.")
