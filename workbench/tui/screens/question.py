"""The dialog for a question that the model asks with `ask_user`."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.core.approval import Approval, Decision
from workbench.tui.render.styled_text import WrappedTextBlock
from workbench.tui.screens.dialog import AutoHeightView, ModalDialog
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import UnfocusableList
from workbench.tui.widgets.line_input import LineInput


class AnswerOption(WrappedTextBlock):
    is_selectable = True


class QuestionDialog(ModalDialog[Decision]):
    """A question with optional answers. None is preselected, so a stray Enter submits nothing."""

    BINDINGS = [Binding("up", "step(-1)", show=False), Binding("down", "step(1)", show=False)]

    def __init__(self, approval: Approval) -> None:
        super().__init__("The model asks", classes="small")
        self.approval = approval
        self.options = UnfocusableList(
            [
                AnswerOption([(text, "")], bullet=(f"{number} ", "accent"))
                for number, text in enumerate(approval.options, 1)
            ]
        )
        self.input = LineInput(
            placeholder="Type a number, or your own answer" if approval.options else "Type an answer"
        )
        self.input.styles.margin = (bool(approval.options), 1, 0, 0)

    def compose_content(self) -> ComposeResult:
        yield AutoHeightView([WrappedTextBlock(*([(line, "bold")] for line in self.approval.subject.split("\n")))])
        if self.approval.options:
            yield self.options.wrap_in_frame(classes="body fitted")
        yield self.input

    def build_buttons(self) -> Sequence[BarChip]:
        choose = [build_key_chip("↑/↓", "Choose", "screen.step(1)")] if self.approval.options else []
        return [
            *choose,
            build_key_chip("enter", "Answer", "screen.answer"),
            build_key_chip("esc", "Let it decide", "screen.close"),
        ]

    def on_input_changed(self) -> None:
        """Select the option whose number was typed, unless any option starts with a digit."""
        options, typed = self.approval.options, self.input.value.strip()
        indexes_by_number = {str(index + 1): index for index in range(len(options))}
        self.options.move_cursor_to(
            None if any(option[:1].isdigit() for option in options) else indexes_by_number.get(typed)
        )

    def on_input_submitted(self) -> None:
        self.action_answer()

    def on_block_view_clicked(self, message: BlockView.Clicked) -> None:
        if message.view is self.options:
            self.action_answer()

    def action_step(self, direction: int) -> None:
        if self.approval.options:
            self.options.move_cursor_to(
                0 if self.options.cursor is None else self.options.find_selectable_near(direction)
            )

    def action_answer(self) -> None:
        selected_index = self.options.cursor
        if answer := self.input.value.strip() if selected_index is None else self.approval.options[selected_index]:
            self.close(Decision(approved=True, message=answer))
