"""The dialog that asks whether a sandboxed command may connect to a host."""

from collections.abc import Sequence

from textual.app import ComposeResult

from workbench.core.approval import Approval, ApprovalScope, Decision
from workbench.tui.render.styled_text import WrappedTextBlock
from workbench.tui.screens.approval import ApprovalDialog
from workbench.tui.screens.key_guard import TextInput
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip


class HostApprovalDialog(ApprovalDialog):
    DECISION_KEYS = {
        "y": "approve",
        "n": "close",
        "a": "allow_in_scope('conversation')",
        "p": "allow_in_scope('project')",
    }

    def __init__(self, approval: Approval, text_input: TextInput) -> None:
        block = WrappedTextBlock([(approval.subject, "bold")], [(approval.verdict.reason, "muted")])
        super().__init__(approval, text_input, BlockView([block]))

    def compose_notes(self) -> ComposeResult:
        """Return nothing, because the reason is below the host."""
        return ()

    def build_buttons(self) -> Sequence[BarChip]:
        scope_chips = [
            build_key_chip("a", "This conversation", "screen.allow_in_scope('conversation')"),
            build_key_chip("p", "This project", "screen.allow_in_scope('project')", 1),
        ]
        return [
            build_key_chip("y", "Once", "screen.approve", style="success"),
            *(scope_chips if self.approval.verdict.rules else []),
            build_key_chip("n", "Deny", "screen.close", style="error"),
        ]

    def action_allow_in_scope(self, scope: ApprovalScope) -> None:
        if rules := self.approval.verdict.rules:
            self.close(Decision(approved=True, rules=rules, scope=scope))
