"""The rows of the Changes tab's list: groups, files and findings."""

from collections.abc import Hashable, Sequence

from workbench.core.diffs import FileDiff
from workbench.core.review import ReviewFinding
from workbench.session.review.findings import iter_numbered_lines, locate_finding
from workbench.tui.render.diff import format_line_counts, format_total_line_counts
from workbench.tui.render.findings import SEVERITY_STYLES, format_finding_message
from workbench.tui.render.styled_text import (
    ContentBlock,
    ScreenRow,
    StyledSpan,
    clip_spans,
    justify_spans,
    measure_width,
    wrap_spans,
)
from workbench.tui.tabs.changes.comments import CommentAnchor, ReviewNotes

MARGIN: StyledSpan = (" ", "")  # reserved for the cursor marker
_STATUS_MARKERS: dict[str, StyledSpan] = {
    "added": ("A ", "success"),
    "modified": ("M ", "warning"),
    "deleted": ("D ", "error"),
    "renamed": ("R ", "accent"),
}


class ChangeGroup(ContentBlock):
    """The changed files of the turn `turn_id`, of the git diff `source`, or else of the whole conversation."""

    is_selectable = True

    def __init__(
        self,
        title: list[StyledSpan],
        diffs: Sequence[FileDiff],
        notes: ReviewNotes,
        turn_id: str | None = None,
        source: str = "",
        findings: Sequence[ReviewFinding] = (),
    ) -> None:
        self.title, self.diffs, self.notes = title, diffs, notes
        self.turn_id, self.source = turn_id, source
        self.files = [ChangedFileRow(self, diff, findings) for diff in diffs]
        self.finding_rows = [row for file in self.files for row in file.finding_rows]

    def list_rows(self) -> list[ContentBlock]:
        return [self, *(row for file in self.files for row in (file, *file.finding_rows))]

    def render_rows(self, width: int) -> list[ScreenRow]:
        return [
            ScreenRow((MARGIN, *justify_spans(self.title, [MARGIN, *format_total_line_counts(self.diffs)], width - 1)))
        ]


class ChangedFileRow(ContentBlock):
    is_selectable = True

    def __init__(self, group: ChangeGroup, diff: FileDiff, findings: Sequence[ReviewFinding]) -> None:
        self.group, self.diff = group, diff
        self.start = self.end = 0  # its index range in the group's `CursorTargets`
        rows = (FindingRow(self, finding) for finding in findings if finding.path == diff.path)
        self.finding_rows = sorted(rows, key=lambda row: row.location or (-1, 0))

    def render_rows(self, width: int) -> list[ScreenRow]:
        diff = self.diff
        right = [MARGIN, *format_line_counts(diff.added, diff.removed)] if diff.added or diff.removed else []
        available_width = max(width - measure_width(right) - 5, 2)
        marker = _STATUS_MARKERS["renamed" if diff.old_path else diff.status]
        # Truncate from the left, so that the file name stays visible.
        path = diff.path if len(diff.path) <= available_width else f"…{diff.path[1 - available_width :]}"
        return [ScreenRow((MARGIN, *justify_spans([("  ", ""), marker, (path, "")], right, width - 1)))]


class FindingRow(ContentBlock):
    """A finding on `file`. One whose line is not in the diff belongs to the file's header."""

    is_selectable = True

    def __init__(self, file: ChangedFileRow, finding: ReviewFinding) -> None:
        self.file, self.finding = file, finding
        self.location = locate_finding(finding, file.diff)  # hunk index and line index
        self.anchor = CommentAnchor(finding.path, finding.line_number, source=file.group.source)
        if self.location:
            line = list(iter_numbered_lines(file.diff.hunks[self.location[0]]))[self.location[1]]
            self.anchor = self.anchor._replace(line_number=line.number, text=line.text, is_removed=line.sign == "-")

    @property
    def target_index(self) -> int:
        """The index of its line among the cursor targets of its group."""
        if not self.location:
            return self.file.start
        hunk_index, line_index = self.location
        return self.file.start + sum(1 + len(hunk.lines) for hunk in self.file.diff.hunks[:hunk_index]) + 2 + line_index

    @property
    def is_selected(self) -> bool:
        return self.finding in self.file.group.notes.selected_findings

    @property
    def cache_key(self) -> Hashable:
        return self.is_selected

    def set_selected(self, is_selected: bool) -> None:
        selected_findings = self.file.group.notes.selected_findings
        if is_selected:
            selected_findings[self.finding] = self.anchor
        else:
            selected_findings.pop(self.finding, None)

    def render_rows(self, width: int) -> list[ScreenRow]:
        label = [("  ", ""), *self._format_label(), *format_finding_message(self.finding)[0]]
        return [ScreenRow((MARGIN, *clip_spans(label, width - 1)))]

    def render_inline_rows(self, width: int) -> list[ScreenRow]:
        """Return the whole finding, as it is drawn below its line."""
        lines = format_finding_message(self.finding)
        line_number = self.finding.line_number
        if line_number and not self.location:
            reason = "is not in the diff" if self.finding.line_text is None else "has changed since the review"
            lines.append([(f"Line {line_number} {reason}.", "italic muted")])
        lines[0] = [*self._format_label(), *lines[0]]
        gutter = [("      ┃ ", SEVERITY_STYLES[self.finding.severity])]
        return [
            row for line in lines for row in wrap_spans(line, width, gutter, hanging_gutter=gutter, fill="on_surface")
        ]

    def _format_label(self) -> list[StyledSpan]:
        checkbox = ("[x] ", "success") if self.is_selected else ("[ ] ", "muted")
        return [checkbox, (f"{self.finding.severity} ", f"bold {SEVERITY_STYLES[self.finding.severity]}")]
