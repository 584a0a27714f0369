"""The dialog for reviewing and editing allow rules before they are added."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.core.approval import ApprovalScope, Decision
from workbench.policy.rules import parse_rule
from workbench.tui.error_handling import notify_on_error
from workbench.tui.internals.rendering import CachedThemeTextArea
from workbench.tui.render.styled_text import WrappedTextBlock, escape_unprintable
from workbench.tui.screens.dialog import AutoHeightView, ModalDialog
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip


class AllowRuleDialog(ModalDialog[Decision]):
    BINDINGS = [
        Binding("enter", "accept('conversation')", show=False, priority=True),
        Binding("ctrl+s", "accept('project')", show=False),
    ]

    def __init__(self, rules: Sequence[str]) -> None:
        super().__init__("Always allow", classes="small")
        self._rules = CachedThemeTextArea(
            "\n".join(map(escape_unprintable, rules)), compact=True, highlight_cursor_line=False
        )
        self._rules.cursor_blink = False
        self._rules.move_cursor(self._rules.document.end)

    def compose_content(self) -> ComposeResult:
        yield AutoHeightView(
            [
                WrappedTextBlock(
                    [("Calls that match will run without asking. You can edit this; * stands for anything.", "")]
                )
            ]
        )
        yield self._rules

    def build_buttons(self) -> Sequence[BarChip]:
        return [
            build_key_chip("enter", "This conversation", "screen.accept('conversation')"),
            build_key_chip("ctrl+s", "This project", "screen.accept('project')"),
            build_key_chip("esc", "Cancel", "screen.close", 1),
        ]

    def action_accept(self, scope: ApprovalScope) -> None:
        rules = tuple(filter(None, map(str.strip, self._rules.text.split("\n"))))
        with notify_on_error(self):
            for rule in rules:
                parse_rule(rule)
            self.close(Decision(approved=True, rules=rules, scope=scope))
