"""A dialog for choosing from a list that is filtered by typing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.tui.render.styled_text import ContentBlock, ScreenRow, WrappedTextBlock, clip_spans, justify_spans
from workbench.tui.screens.dialog import ModalDialog
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import CursorView, UnfocusableList
from workbench.tui.widgets.line_input import LineInput

_MAX_LABEL_WIDTH = 48
_MIN_LIST_ROWS, _MAX_DIALOG_ROWS = 4, 24


@dataclass(eq=False)
class PickerChoice(ContentBlock):
    value: str
    label: str
    detail: str = ""
    right_text: str = ""  # right-aligned
    label_width: int = 0
    is_selectable = True

    def render_rows(self, width: int) -> list[ScreenRow]:
        label = (
            clip_spans([(self.label, "")], min(self.label_width, width * 2 // 3)) if self.detail else [(self.label, "")]
        )
        left = [*label, (f"  {self.detail}", "muted")]
        return [ScreenRow(tuple(justify_spans(left, [(f" {self.right_text}", "accent")], width)))]


def filter_choices(query: str, choices: Sequence[PickerChoice]) -> list[PickerChoice]:
    """Return the `choices` that match `query`, best first.

    The order is: label prefix, all words in the label, all words in the label or detail, subsequence of the label.
    """
    words = query.lower().split()

    def rank_choice(choice: PickerChoice) -> int:
        label = choice.label.lower()
        if all(word in label for word in words):
            return 0 if label.lstrip("/").startswith(query.lower().lstrip("/")) else 1
        if all(word in f"{label} {choice.detail.lower()}" for word in words):
            return 2
        letters = iter(label)
        return 3 if all(letter in letters for letter in "".join(words)) else 4

    ranked = sorted(((rank_choice(choice), choice) for choice in choices), key=lambda pair: pair[0])
    return [choice for score, choice in ranked if score < 4]


class PickerDialog(ModalDialog[str]):
    CHROME_ROWS = 6  # rows of the dialog outside the list
    BINDINGS = [
        Binding("up", "step(-1)", show=False),
        Binding("down", "step(1)", show=False),
        Binding("pageup", "step(-10)", show=False),
        Binding("pagedown", "step(10)", show=False),
    ]

    def __init__(
        self, title: str, choices: Sequence[PickerChoice], preview: Callable[[str], object] | None = None
    ) -> None:
        super().__init__(title, classes="picker")
        self.input = LineInput(placeholder="Type to filter")
        self.list = UnfocusableList()
        self._choices = choices
        self._preview = preview

    def compose_content(self) -> ComposeResult:
        yield self.input
        yield self.list.wrap_in_frame(classes="body")

    def build_buttons(self) -> Sequence[BarChip]:
        return [build_key_chip("enter", "Choose", "screen.choose"), *super().build_buttons()]

    def set_choices(self, choices: Sequence[PickerChoice]) -> None:
        """Replace the list with `choices`. If the user has moved the cursor, it stays on the same value."""
        previous_choice = self.list.current_block if self.list.cursor else None
        self._choices = choices
        self.query_one("#frame").styles.height = min(
            max(len(choices), _MIN_LIST_ROWS) + self.CHROME_ROWS, _MAX_DIALOG_ROWS
        )
        label_width = min(max((len(choice.label) for choice in choices), default=0), _MAX_LABEL_WIDTH)
        for choice in choices:
            choice.label_width = label_width
        self.on_input_changed()
        values = [choice.value for choice in self.list.blocks if isinstance(choice, PickerChoice)]
        if isinstance(previous_choice, PickerChoice) and previous_choice.value in values:
            self.list.move_cursor_to(values.index(previous_choice.value))

    def get_matching_choices(self, query: str) -> list[PickerChoice]:
        return filter_choices(query, self._choices)

    def on_mount(self) -> None:
        self.set_choices(self._choices)

    def on_input_changed(self) -> None:
        self.list.set_blocks(
            self.get_matching_choices(self.input.value) or [WrappedTextBlock([("Nothing matches.", "muted")])]
        )

    def on_input_submitted(self) -> None:
        self.action_choose()

    def on_block_view_clicked(self, _: BlockView.Clicked) -> None:
        self.action_choose()

    def on_cursor_view_moved(self, _: CursorView.Moved) -> None:
        if self._preview and isinstance(self.list.current_block, PickerChoice):
            self._preview(self.list.current_block.value)

    def action_step(self, distance: int) -> None:
        self.list.move_cursor_to(self.list.find_selectable_near(distance))

    def action_choose(self) -> None:
        if isinstance(self.list.current_block, PickerChoice):
            self.close(self.list.current_block.value)
