"""The dialog that lists the repository's worktrees."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.core.text import format_name_list
from workbench.session.worktrees import WorktreeStatus
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, WrappedTextBlock, clip_spans, justify_spans
from workbench.tui.screens.dialog import ModalDialog
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import MarkerCursorView

_EMPTY_MESSAGE = "There are no worktrees. A worktree gives a conversation files of its own, on a branch of its own."
_MAX_LISTED_PATHS = 6


class WorktreeChoice(NamedTuple):
    action: str
    name: str  # the worktree's path, or "" for a new one


class WorktreeRow(ContentBlock):
    is_selectable = True

    def __init__(self, status: WorktreeStatus, conversation: str) -> None:
        self.status, self._conversation = status, conversation

    def render_rows(self, width: int) -> list[ScreenRow]:
        status, worktree = self.status, self.status.worktree
        style = "success" if status.unmerged_paths else "muted"
        summary = (f" {status.summary}", "warning" if status.conflict_count or status.error else style)
        title = [(worktree.name, "bold"), (f"  {worktree.branch}", "muted")]
        details = [
            (self._conversation, ""),
            (status.error or format_name_list(status.unmerged_paths, _MAX_LISTED_PATHS), "muted"),
        ]
        return [
            ScreenRow(((" ", ""), *justify_spans(title, [summary], width - 1))),
            *(ScreenRow(((" ", ""), ("  ", ""), *clip_spans([span], width - 3))) for span in details if span[0]),
        ]


class WorktreesScreen(ModalDialog[WorktreeChoice]):
    """`conversations` describes each worktree's open conversation, by root. The cursor starts at `current_root`."""

    BINDINGS = [
        Binding("enter", "choose('open')", show=False, priority=True),
        Binding("m", "choose('merge')", show=False),
        Binding("d,delete", "choose('remove')", show=False),
        Binding("n", "choose('new')", show=False),
    ]

    def __init__(
        self, statuses: Sequence[WorktreeStatus], conversations: Mapping[Path, str], current_root: Path
    ) -> None:
        super().__init__("Worktrees", classes="" if statuses else "small")
        self._rows = [WorktreeRow(status, conversations.get(status.worktree.root, "")) for status in statuses]
        self.view = MarkerCursorView(self._rows or [WrappedTextBlock([(_EMPTY_MESSAGE, "muted")])])
        current_indexes = (i for i, status in enumerate(statuses) if current_root.is_relative_to(status.worktree.root))
        self.view.cursor = next(current_indexes, 0) if statuses else None

    def compose_content(self) -> ComposeResult:
        yield self.view.wrap_in_frame(classes="body fitted")

    def build_buttons(self) -> Sequence[BarChip]:
        row_chips = [
            build_key_chip("enter", "Open", "screen.choose('open')"),
            build_key_chip("m", "Merge", "screen.choose('merge')"),
            build_key_chip("d", "Remove", "screen.choose('remove')"),
        ]
        new_chip = build_key_chip("n", "New", "screen.choose('new')")
        return [*row_chips * bool(self._rows), new_chip, *super().build_buttons()]

    def action_choose(self, action: str) -> None:
        if action == "new":
            self.close(WorktreeChoice(action, ""))
        elif isinstance(row := self.view.current_block, WorktreeRow):
            self.close(WorktreeChoice(action, str(row.status.worktree.root)))
