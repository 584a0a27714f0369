"""The blocks of the Changes tab's diff, on which the cursor can rest."""

from bisect import bisect
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from workbench.core.diffs import Hunk
from workbench.tui.render.diff import (
    format_file_title,
)
from workbench.tui.render.hunk import HunkLayout, HunkSegment
from workbench.tui.render.line_numbers import DiffLine
from workbench.tui.render.styled_text import (
    BLANK_ROW,
    ContentBlock,
    ScreenRow,
    StyledSpan,
    wrap_spans,
)
from workbench.tui.tabs.changes.blocks import MARGIN, ChangedFileRow, FindingRow
from workbench.tui.tabs.changes.comments import CommentAnchor


class CursorTarget(ContentBlock):
    """A file header, hunk header or diff line that can be selected and commented on."""

    is_selectable = True
    file: ChangedFileRow
    hunk: Hunk | None = None
    location: tuple[int, int] | None = None  # hunk index and line index, which is -1 for the hunk's header

    @property
    def finding_rows(self) -> list[FindingRow]:
        return [row for row in self.file.finding_rows if row.location == self.location]

    @property
    def comment(self) -> str:
        return self.file.group.notes.comments.get(self.comment_anchor, "")

    @property
    def comment_anchor(self) -> CommentAnchor:
        return CommentAnchor(self.file.diff.path, source=self.file.group.source)

    @property
    def cache_key(self) -> Hashable:
        return self.comment, tuple(row.is_selected for row in self.finding_rows)

    def render_content_rows(self, width: int) -> list[ScreenRow]:
        raise NotImplementedError

    def render_rows(self, width: int) -> list[ScreenRow]:
        rows = self.render_content_rows(width - 1)
        rows += (row for finding in self.finding_rows for row in finding.render_inline_rows(width - 1))
        if comment := self.comment:
            rows += wrap_spans([(comment, "italic")], width - 1, [("      ✎ ", "bold accent")], fill="on_surface")
        return [
            row._replace(spans=(MARGIN, *row.spans), gutter_width=row.gutter_width + 1) if row.spans else row
            for row in rows
        ]


class FileHeaderTarget(CursorTarget):
    def __init__(self, file: ChangedFileRow) -> None:
        self.file = file

    def render_content_rows(self, width: int) -> list[ScreenRow]:
        return ([BLANK_ROW] if self.file.start else []) + wrap_spans(format_file_title(self.file.diff), width)


class _HighlightedSegment(HunkSegment):
    """A hunk segment whose lines are highlighted together but rendered individually."""

    @cached_property
    def highlighted_lines(self) -> dict[DiffLine, list[StyledSpan]]:
        return self.layout.highlight_lines(self.lines)

    def render_line_rows(self, line: DiffLine, width: int) -> list[ScreenRow]:
        return self.layout.render_line(line, self.highlighted_lines[line], width, line.old_number, line.new_number)


class LineTarget(CursorTarget):
    def __init__(self, file: ChangedFileRow, segment: _HighlightedSegment, hunk_index: int, index: int) -> None:
        self.location = hunk_index, index
        self.file, self.hunk = file, segment.layout.hunk
        self._segment, self._index = segment, index

    @property
    def line(self) -> DiffLine:
        return self._segment.layout.numbering.get_line(self._index)

    @property
    def comment_anchor(self) -> CommentAnchor:
        line = self.line
        return super().comment_anchor._replace(
            line_number=line.new_number or line.old_number or 0, text=line.text, is_removed=line.sign == "-"
        )

    def render_content_rows(self, width: int) -> list[ScreenRow]:
        return self._segment.render_line_rows(self.line, width)


class HunkHeaderTarget(CursorTarget):
    def __init__(self, file: ChangedFileRow, index: int) -> None:
        self.file, self.hunk = file, file.diff.hunks[index]
        self.location = index, -1
        self._label = f"hunk {index + 1} of {len(file.diff.hunks)}"

    def render_content_rows(self, width: int) -> list[ScreenRow]:
        return wrap_spans([(self._label, "muted")], width)

    @property
    def comment_anchor(self) -> CommentAnchor:
        assert self.hunk
        return super().comment_anchor._replace(hunk_start=self.hunk.new_start)


class CursorTargets(Sequence[CursorTarget]):
    """The cursor targets of `files` as one sequence. A hunk's targets are created on first access."""

    def __init__(self, files: Sequence[ChangedFileRow]) -> None:
        self._parts: list[tuple[ChangedFileRow, int | None]] = []
        self._starts = [0]
        self._target_cache: dict[int, list[CursorTarget]] = {}
        for file in files:
            file.start = self._starts[-1]
            self._add_part(file, None, 1)
            for index, hunk in enumerate(file.diff.hunks):
                self._add_part(file, index, 1 + len(hunk.lines))
            file.end = self._starts[-1]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> CursorTarget:  # type: ignore[override]  # the views take no slices
        part = bisect(self._starts, index) - 1
        if part not in self._target_cache:
            file, hunk = self._parts[part]
            self._target_cache[part] = (
                [FileHeaderTarget(file)] if hunk is None else list(_iter_hunk_targets(file, hunk))
            )
        return self._target_cache[part][index - self._starts[part]]

    def _add_part(self, file: ChangedFileRow, hunk: int | None, length: int) -> None:
        self._parts.append((file, hunk))
        self._starts.append(self._starts[-1] + length)


def _iter_hunk_targets(file: ChangedFileRow, hunk_index: int) -> Iterator[CursorTarget]:
    yield HunkHeaderTarget(file, hunk_index)
    layout = HunkLayout(file.diff.path, file.diff.hunks[hunk_index])
    count = len(layout.build_segments())
    for number in range(count):
        segment = _HighlightedSegment(layout, number, count)
        yield from [LineTarget(file, segment, hunk_index, index) for index in segment.line_indexes]
