"""The dialog that asks the user to approve an action."""

from collections.abc import Sequence

from msgspec.structs import replace
from textual import events
from textual.app import ComposeResult

from workbench.core.approval import Approval, Decision
from workbench.tui.render.explanation import ExplanationBlock
from workbench.tui.render.markdown_stream import build_markdown_blocks
from workbench.tui.render.styled_text import (
    ContentBlock,
    StyledSpan,
    WrappedTextBlock,
    build_text_blocks,
    split_span_lines,
    style_ranges,
)
from workbench.tui.render.syntax_highlighting import highlight_lines
from workbench.tui.screens.allow_rule_dialog import AllowRuleDialog
from workbench.tui.screens.dialog import AutoHeightView, InputDialog, ModalDialog, TextDialog
from workbench.tui.screens.key_guard import TextInput, TypeaheadGuard
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip

_LABELS_BY_KIND = {
    "command": ("Run this command?", "Run"),
    "read": ("Let the model read this?", "Read"),
    "fetch": ("Send this request?", "Send"),
    "host": ("Allow connections to this host?", "Once"),
    "invoke": ("Call this tool?", "Call"),
    "budget": ("Continue spending?", "Continue"),
    "worktree": ("Use a worktree?", "Edit here"),
    "edit": ("Apply this change?", "Apply"),
}


class ApprovalDialog(ModalDialog[Decision]):
    DECISION_KEYS = {"y": "approve", "n": "close", "f": "deny_with_note", "a": "allow_always", "w": "explain"}
    NAVIGATION_KEYS = {"j": "move(1)", "k": "move(-1)"}

    def __init__(self, approval: Approval, text_input: TextInput, view: BlockView | None = None) -> None:
        super().__init__(_LABELS_BY_KIND[approval.kind][0], classes=f"approval {approval.kind}")
        self.approval = approval
        self.view = view or BlockView(_build_subject_blocks(approval))
        self._text_input = text_input
        self._actions = self.DECISION_KEYS | self.NAVIGATION_KEYS
        self._guard = TypeaheadGuard(self, text_input, self._actions, self.NAVIGATION_KEYS, self._run_key_action)

    def compose_content(self) -> ComposeResult:
        yield from self.compose_explanation()
        yield from self.compose_notes()
        yield self.view.wrap_in_frame(classes="body fitted")

    def compose_explanation(self) -> ComposeResult:
        """Yield the start of the model's explanation, which the dialog would otherwise cover."""
        if self.approval.explanation:
            yield AutoHeightView([ExplanationBlock(self.approval.explanation, max(self.app.size.height // 8, 2))])

    def compose_notes(self) -> ComposeResult:
        reason = self.approval.verdict.reason
        warnings = dict.fromkeys(
            reason if warning.rstrip(".") in reason else warning for warning in self.approval.warnings
        )
        lines = [[(f"! {warning}", "bold warning")] for warning in warnings]
        if reason and reason not in warnings:
            is_unsandboxed = self.approval.kind == "command" and not self.approval.verdict.sandboxed
            lines.append([(reason, "warning" if is_unsandboxed else "muted")])
        if lines:
            yield AutoHeightView([WrappedTextBlock(*lines)])

    def build_buttons(self) -> Sequence[BarChip]:
        return [
            build_key_chip("y", _LABELS_BY_KIND[self.approval.kind][1], "screen.approve", style="success"),
            build_key_chip("n", "Deny", "screen.close", style="error"),
            *([build_key_chip("f", "Deny with note", "screen.deny_with_note", 4)] if self.approval.call_ids else []),
            *([build_key_chip("a", "Always", "screen.allow_always", 3)] if self.approval.verdict.rules else []),
        ]

    def build_decision(self) -> Decision:
        return Decision(approved=True)

    def on_mount(self) -> None:
        self.view.focus()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._text_input.paste_text(event.text)

    def on_key(self, event: events.Key) -> None:
        if self._guard.process_key(event):
            event.stop()
            event.prevent_default()

    def action_approve(self) -> None:
        self.close(self.build_decision())

    def action_close(self) -> None:
        self.close(Decision(approved=False))

    def action_explain(self) -> None:
        if self.approval.explanation:
            self.app.push_screen(
                TextDialog("The model's explanation", build_markdown_blocks(self.approval.explanation))
            )

    def action_move(self, direction: int) -> None:
        self.view.action_step(direction)

    def action_deny_with_note(self) -> None:
        def deny_with_note(note: str | None) -> None:
            if note is not None:
                self.close(Decision(approved=False, message=f"The user says: {note}" if note.strip() else ""))

        self.app.push_screen(
            InputDialog("Deny with a note", "What should the model do instead?", "Deny"), deny_with_note
        )

    def action_allow_always(self) -> None:
        def approve_with_rules(decision: Decision | None) -> None:
            if decision:
                self.close(replace(self.build_decision(), rules=decision.rules, scope=decision.scope))

        if self.approval.verdict.rules:
            self.app.push_screen(AllowRuleDialog(self.approval.verdict.rules), approve_with_rules)
        else:
            self.notify("No allow rule can cover this action. It needs approval every time.")

    def _run_key_action(self, key: str) -> None:
        self.call_next(self.run_action, self._actions[key])


def _build_subject_blocks(approval: Approval) -> list[ContentBlock]:
    lines = highlight_lines(approval.subject.split("\n"), "bash" if approval.kind == "command" else "")
    spans: list[StyledSpan] = [span for line in lines for span in (*line, ("\n", ""))][:-1]
    return build_text_blocks(
        split_span_lines(style_ranges(spans, sorted(approval.verdict.marks), "bold underline warning"))
    )
