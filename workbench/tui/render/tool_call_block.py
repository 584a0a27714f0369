"""The transcript block of a tool call: its title, the end of its output, and a short diff for each changed file."""

from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from workbench.core.diffs import FileDiff
from workbench.core.text import format_count
from workbench.tui.render.command_output import iter_diff_styles, split_terminal_lines
from workbench.tui.render.diff import format_file_title
from workbench.tui.render.hunk import HunkLayout
from workbench.tui.render.styled_text import BLANK_ROW, ScreenRow, StyledSpan, clip_spans, justify_spans
from workbench.tui.render.transcript_blocks import STATE_MARKERS, FoldableBlock, format_call_title, format_job_end
from workbench.tui.state.steps import CallStep

_MAX_OUTPUT_CHARS = 30_000
_DIFF_OUTPUT_LINES = 12  # shown by default if the output contains a diff


class _FoldLimits(NamedTuple):
    files: int
    files_with_lines: int
    lines_per_file: int


_COLLAPSED, _PREVIEW, _EXPANDED = _FoldLimits(8, 0, 0), _FoldLimits(8, 3, 8), _FoldLimits(200, 10, 100)
_EXPANDED_OUTPUT_LINES = 200


class ToolCallBlock(FoldableBlock):
    """A call, shown as a preview until the user expands or collapses it."""

    def __init__(self, step: CallStep, gap: bool, max_output_lines: int = 4) -> None:
        super().__init__()
        self.step = step
        self._gap = gap
        self._max_output_lines = max_output_lines
        self._limits = _PREVIEW
        self._is_truncated = False  # whether the latest layout omitted any line

    @property
    def cache_key(self) -> Hashable:
        return self.step.revision, self._limits

    @property
    def is_expanded(self) -> bool:
        return self._limits == _EXPANDED or not self._is_truncated

    def set_expanded(self, is_expanded: bool) -> None:
        self._limits = _EXPANDED if is_expanded else _COLLAPSED

    def contains_text(self, needle: str) -> bool:
        """Search the title, the output and the changed paths and lines, without laying out the diffs."""
        texts = [f"{self.step.verb} {self.step.title}", *(text for text, _ in self._list_output_lines())]
        for diff in self._diffs:
            texts += [diff.path, *("".join(hunk.lines) for hunk in diff.hunks)]
        return any(needle in text.lower() for text in texts)

    def render_rows(self, width: int) -> list[ScreenRow]:
        step = self.step
        self._is_truncated = False
        rows = [BLANK_ROW] * self._gap
        if step.state == "applied" and not step.diffs:
            return rows  # the last call that edited the file shows all of its changes
        title = [STATE_MARKERS[step.state], (f" {step.verb} ", "bold")]
        is_one_file_edit = step.state == "applied" and len(step.diffs) == 1
        title += format_file_title(step.diffs[0], path_style="") if is_one_file_edit else format_call_title(step)
        rows.append(ScreenRow(tuple(justify_spans(title, _format_command_labels(step), width))))
        rows += self._render_output(width)
        for index, diff in enumerate(self._diffs[: self._limits.files]):
            if not is_one_file_edit:
                rows.append(_render_row([("  ", ""), *format_file_title(diff, path_style="")], width))
            if index < self._limits.files_with_lines:
                rows += self._render_diff(diff, width)
            else:
                self._is_truncated |= bool(diff.hunks)
        return [*rows, *self._render_omission(len(self._diffs) - self._limits.files, "more file", width)]

    @property
    def _diffs(self) -> tuple[FileDiff, ...]:
        return self.step.diffs if self.step.is_finished and self.step.state != "denied" else ()

    def _list_output_lines(self) -> list[StyledSpan]:
        step = self.step
        if step.isolation and step.state != "cancelled":
            lines = split_terminal_lines(step.output[-(_MAX_OUTPUT_CHARS if step.is_finished else 2000) :])
            return list(zip(lines, iter_diff_styles(lines), strict=True))
        if step.state == "failed" or (step.verb == "ask" and step.state == "done"):
            return [(step.output[:2000].partition("\n")[0], "")]
        return []

    def _render_output(self, width: int) -> Iterator[ScreenRow]:
        lines = self._list_output_lines()
        line_limit = self._max_output_lines
        if self._limits == _EXPANDED:
            line_limit = _EXPANDED_OUTPUT_LINES
        elif self._limits == _PREVIEW and any(style for _, style in lines):
            line_limit = max(line_limit, _DIFF_OUTPUT_LINES)
        if self.step.is_finished:
            yield from self._render_omission(len(lines) - line_limit, "earlier line", width)
        for line, style in lines[-line_limit:]:
            yield _render_row([("  │ ", "faint"), (line, style or "muted")], width)

    def _render_diff(self, diff: FileDiff, width: int) -> Iterator[ScreenRow]:
        """Yield the first lines of `diff`. The preview has one line of context, and clips long lines."""
        is_preview = self._limits == _PREVIEW
        remaining_count, omitted_count = self._limits.lines_per_file, diff.added + diff.removed
        for hunk_index, hunk in enumerate(diff.hunks):
            if not remaining_count:
                break
            if hunk_index:
                yield _render_row([("    ⋯", "muted")], width)
            layout = HunkLayout(diff.path, hunk)
            indexes = list(islice(layout.iter_line_indexes(is_context_trimmed=is_preview), remaining_count))
            yield from layout.render_excerpt(indexes, width, is_clipped=is_preview)
            remaining_count -= len(indexes)
            omitted_count -= sum(hunk.lines[index][0] != " " for index in indexes)
        yield from self._render_omission(omitted_count if diff.hunks else 0, "more changed line", width)

    def _render_omission(self, count: int, noun: str, width: int) -> list[ScreenRow]:
        if count <= 0:
            return []
        self._is_truncated = True
        marker = "…" if self._limits == _EXPANDED else "▸"
        return [_render_row([(f"  {marker} {format_count(count, noun)}", "muted")], width)]


def _render_row(spans: list[StyledSpan], width: int) -> ScreenRow:
    return ScreenRow(tuple(clip_spans(spans, width)))


def _format_command_labels(step: CallStep) -> list[StyledSpan]:
    """Return how the job of `step` ended and where its command ran. Both are right-aligned, so neither is clipped."""
    labels = []
    if end := step.job_end:
        labels.append((f"  job {end.job_id} {format_job_end(end)}", "error" if end.exit_status else "muted"))
    if step.isolation:
        labels.append((f"  {step.isolation} ", "warning" if step.isolation == "outside" else "muted"))
    return labels
