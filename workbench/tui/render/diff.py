"""Renders the titles, line counts and hunks of file diffs."""

from collections.abc import Iterable, Iterator, Sequence

from workbench.core.diffs import FileDiff
from workbench.tui.render.hunk import HunkLayout, measure_longest_line
from workbench.tui.render.styled_text import ContentBlock, StyledSpan, WrappedTextBlock


def format_line_counts(added: int, removed: int) -> list[StyledSpan]:
    return [(f"+{added}", "success"), (" ", ""), (f"−{removed}", "error")]


def format_total_line_counts(diffs: Sequence[FileDiff]) -> list[StyledSpan]:
    counts = format_line_counts(sum(diff.added for diff in diffs), sum(diff.removed for diff in diffs))
    return counts if all(diff.is_counted for diff in diffs) else [("at least ", "muted"), *counts]


def format_file_title(diff: FileDiff, path_style: str = "bold") -> list[StyledSpan]:
    added_label = "new directory" if diff.path.endswith("/") else "new file"
    status = {"added": added_label, "deleted": "deleted"}.get(diff.status, "")
    notes = " · ".join(filter(None, [status, diff.old_path and f"renamed from {diff.old_path}", diff.note]))
    counts = [("  ", ""), *format_line_counts(diff.added, diff.removed)] if diff.added or diff.removed else []
    return [(diff.path, path_style), *counts, (f"  {notes}", "error" if diff.status == "deleted" else "warning")]


def build_diff_blocks(diffs: Iterable[FileDiff]) -> Iterator[ContentBlock]:
    for index, diff in enumerate(diffs):
        yield WrappedTextBlock(format_file_title(diff), gap=index > 0)
        longest_line_width = measure_longest_line(diff)
        for number, hunk in enumerate(diff.hunks):
            if number:
                yield WrappedTextBlock([("  ⋯", "muted")])
            yield from HunkLayout(diff.path, hunk, longest_line_width).build_segments()
