"""The approval dialog for edits and for a trial's changes, in which the user selects or amends files and hunks."""

from collections.abc import Sequence
from itertools import takewhile

from textual.app import ComposeResult

from workbench.core.approval import Approval, Decision
from workbench.core.text import format_count, truncate_line
from workbench.tui.external_editor import edit_text
from workbench.tui.render.review import FileCheckbox, HunkCheckbox, build_review_blocks
from workbench.tui.render.styled_text import WrappedTextBlock, escape_unprintable
from workbench.tui.render.syntax_highlighting import highlight_lines
from workbench.tui.render.viewport import ScrollPosition
from workbench.tui.screens.approval import ApprovalDialog
from workbench.tui.screens.dialog import AutoHeightView, TextEditorDialog
from workbench.tui.screens.key_guard import TextInput
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import CursorView, UnfocusableList

_CHECKBOX_WIDTH = 4
_MAX_COMMAND_CHARS = 200


class HunkView(CursorView):
    def action_step(self, direction: int) -> None:
        self.scroll_rows(direction)

    def action_page(self, direction: int) -> None:
        BlockView.action_page(self, direction)

    def scroll_rows(self, distance: int) -> None:
        """Scroll by `distance` rows and keep the cursor on a visible hunk, so that Space never toggles a hidden one."""
        super().scroll_rows(distance)
        if distance and self.visible_positions:
            first, last = self.visible_positions[0].block_index, self.visible_positions[-1].block_index
            selectable_indexes = [index for index in range(first, last + 1) if self.blocks[index].is_selectable]
            if self.cursor not in selectable_indexes:
                above = (index for index in range(first, -1, -1) if self.blocks[index].is_selectable)
                if selectable_indexes:
                    self.cursor = selectable_indexes[0 if distance > 0 else -1]
                else:
                    self.cursor = next(above, self.cursor)
                self.refresh_rows()
                self.post_message(self.Moved(self))


class ReviewDialog(ApprovalDialog):
    MARGIN_MIN_HEIGHT = 36
    DECISION_KEYS = ApprovalDialog.DECISION_KEYS | {"e": "amend", "E": "amend_externally"}
    NAVIGATION_KEYS = ApprovalDialog.NAVIGATION_KEYS | {
        "space": "toggle_hunk",
        "x": "toggle_file",
        "J": "move_file(1)",
        "K": "move_file(-1)",
    }

    def __init__(self, approval: Approval, text_input: TextInput) -> None:
        self.files = [FileCheckbox(diff) for diff in approval.diffs]
        self.hunk_view = HunkView(build_review_blocks(self.files))
        self.file_list = UnfocusableList(self.files)
        self.hunk_view.cursor, self.file_list.cursor = 1, 0
        super().__init__(approval, text_input, self.hunk_view)
        if approval.subject:
            self.heading = f"Apply the command's changes to {format_count(len(self.files), 'path')}?"
        elif len(self.files) > 1:
            self.heading = f"Apply these changes to {format_count(len(self.files), 'file')}?"

    @property
    def selected_hunk(self) -> HunkCheckbox:
        assert isinstance(self.hunk_view.current_block, HunkCheckbox)
        return self.hunk_view.current_block

    def compose_content(self) -> ComposeResult:
        yield from self.compose_explanation()
        if self.approval.subject:
            command_lines = highlight_lines([truncate_line(self.approval.subject, _MAX_COMMAND_CHARS)], "bash")
            yield AutoHeightView([WrappedTextBlock(*command_lines, bullet=("$ ", "accent"))])
        yield from self.compose_notes()
        if len(self.files) > 1:
            yield self.file_list.wrap_in_frame(classes="files")
        yield self.hunk_view.wrap_in_frame(classes="body fitted")

    def build_buttons(self) -> Sequence[BarChip]:
        apply, deny, *others = super().build_buttons()
        check_states = [hunk.is_checked for file in self.files for hunk in file.hunks]
        if not all(check_states):
            apply = build_key_chip(
                "y", f"Apply {sum(check_states)} of {len(check_states)}", apply.action, style="success"
            )
        chips = [apply, deny]
        if len(check_states) > 1:
            chips += (
                build_key_chip("space", "Tick", "screen.toggle_hunk", 1),
                build_key_chip("j/k", "Hunks", "screen.move(1)", 2),
            )
        if len(self.files) > 1:
            chips.append(build_key_chip("x", "Tick file", "screen.toggle_file", 6))
            chips.append(build_key_chip("J/K", "Files", "screen.move_file(1)", 7))
        if any(file.diff.hunks for file in self.files):
            chips.append(build_key_chip("e", "Edit", "screen.amend", 3))
        return [*chips, *others]

    def build_decision(self) -> Decision:
        return Decision(
            True, choices={file.diff.path: tuple(hunk.choice for hunk in file.hunks) for file in self.files}
        )

    def on_cursor_view_moved(self, message: CursorView.Moved) -> None:
        if message.view is self.hunk_view and self.file_list.current_block is not self.selected_hunk.file:
            self.file_list.move_cursor_to(self.files.index(self.selected_hunk.file))

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if isinstance(message.block, FileCheckbox):
            self._jump_to_hunk(message.block.hunks[0])
            if message.column < _CHECKBOX_WIDTH:
                self.action_toggle_file()
        elif isinstance(message.block, HunkCheckbox) and message.column < _CHECKBOX_WIDTH:
            self.action_toggle_hunk()

    def action_move(self, direction: int) -> None:
        index = self.hunk_view.find_selectable_near(direction)
        if index == self.hunk_view.cursor:
            self.hunk_view.scroll_rows(direction)
        else:
            self.hunk_view.move_cursor_to(index, rows_after=self.hunk_view.size.height * 2 // 3)

    def action_move_file(self, direction: int) -> None:
        index = max(0, min(self.files.index(self.selected_hunk.file) + direction, len(self.files) - 1))
        self._jump_to_hunk(self.files[index].hunks[0])

    def action_toggle_hunk(self) -> None:
        self.selected_hunk.set_checked(not self.selected_hunk.is_checked)
        self._refresh_choices()

    def action_toggle_file(self) -> None:
        self.selected_hunk.file.toggle_checked()
        self._refresh_choices()

    def action_amend(self) -> None:
        inline_text = self.selected_hunk.text.replace("\r\n", "").replace("\n", "").replace("\t", "")
        # The built-in editor would write control characters to the terminal, or break lines at them.
        if escape_unprintable(inline_text) != inline_text:
            self.action_amend_externally()
        elif self.selected_hunk.proposed:
            path = self.selected_hunk.file.diff.path
            editor = TextEditorDialog(f"Edit this hunk of {path}", self.selected_hunk.text, path)
            context = takewhile(lambda line: line.startswith(" "), self.selected_hunk.layout.hunk.lines)
            editor.text_area.move_cursor((len(list(context)), 0))
            self.app.push_screen(editor, self._apply_amendment)

    def action_amend_externally(self) -> None:
        if self.selected_hunk.proposed:
            self._apply_amendment(edit_text(self.app, self.selected_hunk.text, self.selected_hunk.file.diff.path))

    def _apply_amendment(self, text: str | None) -> None:
        if text is not None:
            self.selected_hunk.amend_text(text)
            self.hunk_view.set_blocks(build_review_blocks(self.files), keep_position=True)
            self.fit_to_content()
            self._refresh_choices()

    def _jump_to_hunk(self, hunk: HunkCheckbox) -> None:
        index = self.hunk_view.blocks.index(hunk)
        self.hunk_view.viewport.scroll_to(ScrollPosition(index - 1, 0))
        self.hunk_view.move_cursor_to(index)

    def _refresh_choices(self) -> None:
        self.hunk_view.refresh_rows()
        self.file_list.refresh_rows()
        self.button_bar.set_chips(self.build_buttons())
