"""Renders the preview of an undo. Skipped files and conflicts come first, so they are visible without scrolling."""

from collections.abc import Iterator

from workbench.core.text import format_count
from workbench.tui.render.diff import build_diff_blocks, format_total_line_counts
from workbench.tui.render.styled_text import ContentBlock, StyledSpan, WrappedTextBlock
from workbench.workspace.checkpoints.restore_result import RestoreResult

_CONFLICT_LEGEND: list[StyledSpan] = [
    ("− ", "error"),
    ("is the file as it is now. ", "muted"),
    ("+ ", "success"),
    ("is what overwriting would put there.", "muted"),
]


def build_plan_blocks(preview: RestoreResult) -> Iterator[ContentBlock]:
    yield WrappedTextBlock(_format_summary(preview))
    if preview.skipped:
        yield WrappedTextBlock([("Will not be restored", "bold warning")], gap=True)
        for skipped in preview.skipped:
            yield WrappedTextBlock([(skipped.path, "bold"), (f"  {skipped.reason}", "muted")])
    for conflict in preview.merge_conflicts:
        yield WrappedTextBlock(
            [("Conflict, left as it is: ", "bold error"), (f"{conflict.reason.rstrip('.')}.", "")],
            _CONFLICT_LEGEND,
            gap=True,
        )
        yield from build_diff_blocks([conflict.diff])
    if changes := preview.uncertain_changes:
        yield WrappedTextBlock(
            [("Uncertain authorship, left as it is", "bold warning")],
            *([(f"Possibly yours: {reason}.", "")] for reason in dict.fromkeys(change.reason for change in changes)),
            _CONFLICT_LEGEND,
            gap=True,
        )
        yield from build_diff_blocks([change.diff for change in changes])
    if preview.restored:
        yield (
            WrappedTextBlock([("Will change", "bold success")], gap=True)
            if preview.skipped or preview.conflicts
            else WrappedTextBlock([])
        )
        yield from build_diff_blocks(preview.restored)


def _format_summary(preview: RestoreResult) -> list[StyledSpan]:
    spans = [("No file will change", "")]
    if preview.restored:
        spans = [
            (f"{format_count(len(preview.restored), 'file')} will change  ", ""),
            *format_total_line_counts(preview.restored),
        ]
    if conflicts := preview.merge_conflicts:
        spans += [(" · ", "muted"), (format_count(len(conflicts), "conflict"), "error")]
    if changes := preview.uncertain_changes:
        spans += [(" · ", "muted"), (f"{len(changes):,} of uncertain authorship", "warning")]
    if preview.skipped:
        spans += [(" · ", "muted"), (f"{len(preview.skipped):,} cannot be restored", "warning")]
    return spans
