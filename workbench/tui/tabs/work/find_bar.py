"""The bar that searches the conversation."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from workbench.tui.widgets.chip_bar import BarChip, ChipBar, build_key_chip
from workbench.tui.widgets.conversation_view import ConversationView
from workbench.tui.widgets.line_input import LineInput


class FindBar(Horizontal):
    """A search box that highlights its text in `conversation` and steps through the matching blocks."""

    DEFAULT_CSS = """
    FindBar { height: 1; padding-left: 2; }
    FindBar Input { width: 1fr; background: $surface; }
    FindBar ChipBar { width: 44; max-width: 60%; }
    """
    BINDINGS = [Binding("up", "step(-1)"), Binding("down", "step(1)"), Binding("escape", "close")]

    def __init__(self, conversation: ConversationView, text: str) -> None:
        super().__init__()
        self.input = LineInput(text, placeholder="Find in this conversation")
        self._conversation = conversation
        self._bar = ChipBar()
        self._matches: list[int] = []  # indexes of blocks
        self._match_index = 0

    def compose(self) -> ComposeResult:
        yield from (self.input, self._bar)

    def on_mount(self) -> None:
        self.input.focus()
        self.on_input_changed()

    def on_input_changed(self) -> None:
        needle = self._conversation.search_text = self.input.value.lower()
        self._matches = [
            index for index, block in enumerate(self._conversation.blocks) if needle and block.contains_text(needle)
        ]
        self._match_index = 0
        self.action_step(-1)

    def on_input_submitted(self) -> None:
        self.action_step(-1)

    def action_step(self, direction: int) -> None:
        self._matches = [index for index in self._matches if index < len(self._conversation.blocks)]
        position_text = "no match" if self.input.value else ""
        if self._matches:
            self._match_index = (self._match_index + direction) % len(self._matches)
            self._conversation.go_to_match(self._matches[self._match_index])
            position_text = f"{self._match_index + 1} of {len(self._matches):,}"
        self._conversation.refresh_rows()
        keys = [("↑", "Earlier", "step(-1)"), ("↓", "Later", "step(1)"), ("esc", "Close", "close")]
        self._bar.set_chips(
            [BarChip([(position_text, "")])], [build_key_chip(key, label, action, 1) for key, label, action in keys]
        )

    def action_close(self) -> None:
        self._conversation.search_text = ""
        self._conversation.refresh_rows()
        self.screen.focus_next("PromptInput")
        self.remove()
