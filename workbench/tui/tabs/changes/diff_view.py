"""The two panes of the Changes tab, whose cursors follow each other."""

from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from workbench.tui.render.styled_text import WrappedTextBlock, escape_unprintable
from workbench.tui.render.viewport import START_POSITION, ScrollPosition
from workbench.tui.tabs.changes.blocks import ChangedFileRow, ChangeGroup, FindingRow
from workbench.tui.tabs.changes.groups import LoadedGroups
from workbench.tui.tabs.changes.targets import CursorTarget, CursorTargets, HunkHeaderTarget
from workbench.tui.widgets.cursor_view import CursorView, MarkerCursorView

_FINDING_CONTEXT_LINES = 3


class DiffView(MarkerCursorView):
    """A diff with a line cursor that can jump between hunks."""

    def jump_to_index(self, index: int) -> None:
        self.viewport.scroll_to(ScrollPosition(index, 0))
        self.move_cursor_to(index)

    def move_cursor_to(self, index: int | None, rows_after: int = 2) -> None:
        super().move_cursor_to(index, rows_after)

    def move_to_next_hunk(self, direction: int) -> None:
        cursor = self.cursor or 0
        indexes = range(cursor + direction, len(self.blocks) if direction > 0 else -1, direction)
        hunk_index = next((index for index in indexes if isinstance(self.blocks[index], HunkHeaderTarget)), self.cursor)
        self.move_cursor_to(hunk_index, rows_after=self.size.height * 2 // 3)


class DiffPanes(Container):
    """The list of groups, files and findings, and the diff of the selected group."""

    def __init__(self) -> None:
        super().__init__(id="both")
        self.file_list, self.diff_view = MarkerCursorView(), DiffView()
        self.group: ChangeGroup | None = None
        self._diff_frame = self.diff_view.wrap_in_frame("Diff", id="diff")

    @property
    def cursor_target(self) -> CursorTarget | None:
        return self.diff_view.current_block if isinstance(self.diff_view.current_block, CursorTarget) else None

    @property
    def current_findings(self) -> list[FindingRow]:
        """The finding that is selected in the list, or else those on the cursor's line."""
        if isinstance(row := self.file_list.current_block, FindingRow):
            return [row]
        return self.cursor_target.finding_rows if self.cursor_target else []

    def compose(self) -> ComposeResult:
        yield self.file_list.wrap_in_frame("Files", id="list")
        yield self._diff_frame

    def on_cursor_view_moved(self, message: CursorView.Moved) -> None:
        with self.prevent(CursorView.Moved):
            if message.view is self.file_list:
                self._sync_diff_with_list()
            else:
                self._sync_list_with_diff()

    def show_groups(self, loaded: LoadedGroups) -> None:
        """Display `loaded`. If the cursor's file is still in it, keep the cursor's offset and its row on the screen."""
        previous, cursor, top = (
            self.cursor_target,
            self.diff_view.cursor or 0,
            self.diff_view.viewport.top or START_POSITION,
        )
        files = (file for group in loaded.groups for file in group.files)
        same_file = next((file for file in files if previous and _is_same_file(file, previous.file)), None)
        self._diff_frame.border_title = Content(escape_unprintable(loaded.title))
        with self.prevent(CursorView.Moved):
            rows = [row for group in loaded.groups for row in group.list_rows()]
            is_same_list = previous and loaded.groups and _is_same_kind(previous.file.group, loaded.groups[0])
            self.file_list.set_blocks(rows, keep_position=bool(is_same_list))
            if not rows:
                self.group = None
                self.diff_view.set_blocks([WrappedTextBlock([(loaded.empty_message, "muted")], bullet=(" ", ""))])
                return
            if same_file:
                self._select_row(same_file)
            self._sync_diff_with_list()
            if previous and same_file:
                shift = same_file.start - previous.file.start
                self.diff_view.viewport.top = top._replace(block_index=max(top.block_index + shift, 0))
                self.diff_view.move_cursor_to(min(cursor + shift, same_file.end - 1))
                self._sync_list_with_diff()

    def move_to_next_file(self, direction: int) -> None:
        rows, cursor = self.file_list.blocks, self.file_list.cursor or 0
        indexes = range(cursor + direction, len(rows) if direction > 0 else -1, direction)
        if (index := next((index for index in indexes if not isinstance(rows[index], FindingRow)), None)) is not None:
            self.file_list.move_cursor_to(index)

    def move_to_next_finding(self, direction: int) -> None:
        """Move to the next finding in `direction` from the cursor, wrapping around at the ends of the diff."""
        rows = self.group.finding_rows[::direction] if self.group else []
        if isinstance(current_row := self.file_list.current_block, FindingRow):
            later_rows = rows[rows.index(current_row) + 1 :]
        else:
            later_rows = [row for row in rows if (row.target_index - (self.diff_view.cursor or 0)) * direction >= 0]
        if rows:
            self._select_row((later_rows or rows)[0])

    def refresh_rows(self) -> None:
        self.file_list.refresh_rows()
        self.diff_view.refresh_rows()

    def _sync_diff_with_list(self) -> None:
        match row := self.file_list.current_block:
            case ChangeGroup():
                self._show_group(row)
                self.diff_view.jump_to_index(0)
            case ChangedFileRow():
                self._show_group(row.group)
                self.diff_view.jump_to_index(row.start)
            case FindingRow():
                self._show_group(row.file.group)
                self.diff_view.jump_to_index(max(row.target_index - _FINDING_CONTEXT_LINES, row.file.start))
                self.diff_view.move_cursor_to(row.target_index)

    def _sync_list_with_diff(self) -> None:
        if (target := self.cursor_target) and self.file_list.current_block not in target.finding_rows:
            self._select_row(target.finding_rows[0] if target.finding_rows else target.file)

    def _show_group(self, group: ChangeGroup) -> None:
        if group is not self.group:
            self.group = group
            self.diff_view.set_blocks(CursorTargets(group.files))

    def _select_row(self, row: ChangedFileRow | FindingRow) -> None:
        self.file_list.move_cursor_to(self.file_list.blocks.index(row))


def _is_same_kind(first: ChangeGroup, second: ChangeGroup) -> bool:
    return (first.source, first.turn_id is None) == (second.source, second.turn_id is None)


def _is_same_file(first: ChangedFileRow, second: ChangedFileRow) -> bool:
    is_same_group = (first.group.source, first.group.turn_id) == (second.group.source, second.group.turn_id)
    return is_same_group and first.diff.path == second.diff.path
