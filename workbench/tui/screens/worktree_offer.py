"""The dialog that offers a worktree to a conversation that is about to edit a checkout that another one uses."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult

from workbench.core.approval import Approval
from workbench.tui.render.styled_text import WrappedTextBlock
from workbench.tui.screens.approval import ApprovalDialog
from workbench.tui.screens.key_guard import TextInput
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip

_EXPLANATION = (
    "A worktree gives this conversation files of its own, starting from your last commit. "
    "You review and merge its work afterwards, with /worktrees."
)


class WorktreeOfferDialog(ApprovalDialog):
    """It stays open during `move_conversation`, which cancels the turn and so withdraws the approval."""

    DECISION_KEYS = {"w": "move_conversation", "y": "approve", "n": "close"}

    def __init__(self, approval: Approval, text_input: TextInput, move_conversation: Callable[[], None]) -> None:
        blocks = [
            WrappedTextBlock([(approval.subject, "")]),
            WrappedTextBlock([(_EXPLANATION, "muted")], gap=True),
        ]
        super().__init__(approval, text_input, BlockView(blocks))
        self._move_conversation = move_conversation

    def compose_notes(self) -> ComposeResult:
        return ()

    def build_buttons(self) -> Sequence[BarChip]:
        return [
            build_key_chip("w", "Use a worktree", "screen.move_conversation", style="success"),
            build_key_chip("y", "Edit here", "screen.approve"),
            build_key_chip("n", "Deny", "screen.close", style="error"),
        ]

    def action_move_conversation(self) -> None:
        self._move_conversation()
