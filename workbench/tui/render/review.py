"""Renders proposed edits with a checkbox for each file and hunk."""

from collections.abc import Hashable, Sequence

from workbench.core.diffs import FileDiff, Hunk, HunkChoice
from workbench.tui.render.diff import format_file_title, format_line_counts
from workbench.tui.render.hunk import HunkLayout, measure_longest_line
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, StyledSpan, WrappedTextBlock, clip_spans
from workbench.workspace.diff import amend_hunk

_CHECKBOXES: dict[bool | None, StyledSpan] = {
    True: ("[x] ", "success"),
    False: ("[ ] ", "muted"),
    None: ("[-] ", "warning"),
}


class HunkCheckbox(ContentBlock):
    """The header row of a hunk, with its checkbox. A file without hunks gets one checkbox for the whole file."""

    is_selectable = True

    def __init__(self, file: FileCheckbox, number: int, hunk: Hunk | None) -> None:
        self.file = file
        self.number = number
        self.proposed = hunk
        self.layout = HunkLayout(file.diff.path, hunk or Hunk(1, 1, ()), file.longest_line_width)
        self.is_checked = True
        self.amended_text: str | None = None

    @property
    def choice(self) -> HunkChoice:
        return self.amended_text if self.is_checked and self.amended_text is not None else self.is_checked

    @property
    def text(self) -> str:
        return self.layout.hunk.new_text

    @property
    def cache_key(self) -> Hashable:
        return self.is_checked, self.amended_text

    def set_checked(self, is_checked: bool) -> None:
        self.is_checked, self.layout.is_dimmed = is_checked, not is_checked

    def amend_text(self, text: str) -> None:
        """Replace the hunk's new text with the user's `text`, and display the resulting diff."""
        assert self.proposed
        hunk = amend_hunk(self.proposed, text)
        self.amended_text = None if hunk.new_text == self.proposed.new_text else hunk.new_text
        displayed_hunk = self.proposed if self.amended_text is None else hunk
        self.layout = HunkLayout(self.file.diff.path, displayed_hunk, self.file.longest_line_width)
        self.set_checked(True)

    def render_rows(self, width: int) -> list[ScreenRow]:
        hunk = self.layout.hunk
        location_text = f"hunk {self.number} of {len(self.file.hunks)}, line {hunk.old_start}  "
        label_spans = (
            [(location_text, "muted"), *format_line_counts(hunk.added, hunk.removed)]
            if self.proposed
            else [("whole directory" if self.file.diff.path.endswith("/") else "whole file", "muted")]
        )
        amended = "  amended" if self.amended_text is not None else ""
        return [ScreenRow(tuple(clip_spans([_CHECKBOXES[self.is_checked], *label_spans, (amended, "warning")], width)))]


class FileCheckbox(ContentBlock):
    """A row of the file list, whose checkbox reflects the file's hunks."""

    is_selectable = True

    def __init__(self, diff: FileDiff) -> None:
        self.diff = diff
        self.longest_line_width = measure_longest_line(diff)
        self.hunks = [HunkCheckbox(self, number, hunk) for number, hunk in enumerate(diff.hunks or [None], 1)]

    @property
    def check_state(self) -> bool | None:
        """True if all hunks are checked, False if none is, and None if they are mixed."""
        states = {hunk.is_checked for hunk in self.hunks}
        return states.pop() if len(states) == 1 else None

    @property
    def cache_key(self) -> Hashable:
        return self.check_state

    def toggle_checked(self) -> None:
        is_checked = not self.check_state
        for hunk in self.hunks:
            hunk.set_checked(is_checked)

    def render_rows(self, width: int) -> list[ScreenRow]:
        return [ScreenRow(tuple(clip_spans([_CHECKBOXES[self.check_state], *format_file_title(self.diff)], width)))]


def build_review_blocks(files: Sequence[FileCheckbox]) -> list[ContentBlock]:
    blocks: list[ContentBlock] = []
    for file in files:
        blocks.append(WrappedTextBlock(format_file_title(file.diff), gap=bool(blocks)))
        for hunk in file.hunks:
            blocks += [hunk, *hunk.layout.build_segments()]
    return blocks
