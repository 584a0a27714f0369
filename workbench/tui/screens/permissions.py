"""The dialog that shows the permission mode, sandbox status and rules, and removes rules."""

from collections.abc import Iterator, Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from workbench.config.values import SettingValue
from workbench.core.approval import PermissionMode
from workbench.policy.policy import PermissionPolicy
from workbench.session.permissions import PermissionManager, SourcedRule
from workbench.tui.error_handling import notify_on_error
from workbench.tui.render.styled_text import ContentBlock, ScreenRow, StyledSpan, WrappedTextBlock, wrap_spans
from workbench.tui.screens.confirm import ConfirmDialog
from workbench.tui.screens.dialog import ModalDialog
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip
from workbench.tui.widgets.cursor_view import MarkerCursorView
from workbench.workspace.sandbox.spec import SandboxStatus

_EDIT_DESCRIPTIONS = {
    PermissionMode.PLAN: "Reads run. Edits are refused.",
    PermissionMode.ASK: "Reads run. Edits ask.",
    PermissionMode.EDITS: "Reads and edits in the workspace run.",
    PermissionMode.AUTO: "Reads and edits in the workspace run.",
}
_TRIAL_DESCRIPTIONS = {
    PermissionMode.PLAN: "Commands run as trials without a network, and their changes are discarded.",
    PermissionMode.ASK: "Commands run as trials, and you review their changes. New hosts ask.",
    PermissionMode.EDITS: "Commands run as trials, and changes that an edit could make are applied. New hosts ask.",
    PermissionMode.AUTO: "Commands run live in the sandbox. New hosts ask.",
}
_RULE_STYLES = {"allow": "success", "ask": "warning", "deny": "error"}
_ORIGIN_LABELS = {
    "conversation": "“always”, for this conversation",
    "project": "“always”, for this project",
    "repository": "the settings of a parent directory",
    "command line": "a flag, for this launch",
}
_NO_RULES_MESSAGE = (
    "There are no rules. Press a in an approval, pass --allow, or list them under `permissions` in settings."
)


class RuleRow(ContentBlock):
    is_selectable = True

    def __init__(self, rule: SourcedRule) -> None:
        self.rule = rule

    def render_rows(self, width: int) -> list[ScreenRow]:
        rule, margin = self.rule, (" ", "")
        kind = (f"{rule.kind:<7}", _RULE_STYLES[rule.kind])
        hanging = [margin, (" " * 7, "")]
        problem: list[StyledSpan] = [(f"Not enforced, because {rule.problem}.", "warning")]
        return [
            *wrap_spans([(rule.text, "bold")], width, [margin, kind], hanging_gutter=hanging),
            *wrap_spans([(_format_origin(rule), "muted")], width, hanging, hanging_gutter=hanging),
            *(wrap_spans(problem, width, hanging, hanging_gutter=hanging) if rule.problem else ()),
        ]


class PermissionsScreen(ModalDialog[None]):
    BINDINGS = [Binding("d,delete", "remove", show=False)]

    def __init__(
        self, permissions: PermissionManager, sandbox: SandboxStatus, untrusted_settings: Sequence[SettingValue]
    ) -> None:
        super().__init__("Permissions")
        self._permissions = permissions
        self._sandbox, self._untrusted_settings = sandbox, untrusted_settings
        self._mode_shown = permissions.policy.mode
        self.view = MarkerCursorView()

    def compose_content(self) -> ComposeResult:
        yield self.view.wrap_in_frame(classes="body fitted")

    def build_buttons(self) -> Sequence[BarChip]:
        remove = [build_key_chip("d", "Remove", "screen.remove"), build_key_chip("↑/↓", "Rules", rank=1)]
        return [*remove * bool(self._permissions.rules), *super().build_buttons()]

    def on_mount(self) -> None:
        self._show_rules()

    def on_idle(self) -> None:
        if self._mode_shown != self._permissions.policy.mode:  # Shift+Tab works here too
            self._show_rules()

    def action_remove(self) -> None:
        if isinstance(entry := self.view.current_block, RuleRow):
            self.run_worker(self._confirm_and_remove_rule(entry.rule))

    async def _confirm_and_remove_rule(self, rule: SourcedRule) -> None:
        effect = f"It is deleted from {rule.file}." if rule.file else "It stops applying at once."
        blocks = [WrappedTextBlock([(rule.text, "bold")], [(effect, "")])]
        title = f"Remove this {rule.kind} rule?"
        with notify_on_error(self):
            rule.require_removable()
            dialog = ConfirmDialog(title, blocks, [("y", "Remove")], lambda _: self._permissions.remove_rule(rule))
            await dialog.add_class("small").wait_for_choice()
        self._show_rules()

    def _show_rules(self) -> None:
        self._mode_shown = self._permissions.policy.mode
        rules: list[ContentBlock] = [RuleRow(rule) for rule in self._permissions.rules]
        heading = WrappedTextBlock(
            [(" Rules", "bold accent"), ("  Deny overrides ask, and ask overrides allow.", "muted")], gap=True
        )
        empty = WrappedTextBlock([(_NO_RULES_MESSAGE, "muted")], bullet=(" ", ""))
        details = _build_status_blocks(self._permissions.policy, self._sandbox, self._untrusted_settings)
        self.view.set_blocks([*details, heading, *(rules or [empty])], keep_position=True)
        self.button_bar.set_chips(self.build_buttons())
        self.fit_to_content()


def _format_origin(rule: SourcedRule) -> str:
    if rule.is_imported:
        return f"{rule.origin}, read-only: {rule.file}"
    if rule.kind == "ask" and not rule.file:
        return f"--ask, or {_ORIGIN_LABELS[rule.origin]}"
    return str(rule.file) if rule.file else _ORIGIN_LABELS[rule.origin]


def _describe_commands(mode: PermissionMode, sandbox: SandboxStatus) -> str:
    if sandbox.supports_trials:
        return _TRIAL_DESCRIPTIONS[mode]
    if sandbox.available and mode == PermissionMode.AUTO:
        return "Commands run in the sandbox, without a network."
    return f"Commands that are not read-only {'are refused' if mode == PermissionMode.PLAN else 'ask'}."


def _build_status_line(name: str, state: StyledSpan, detail: str) -> WrappedTextBlock:
    return WrappedTextBlock([state, (f"  {detail}", "muted")], bullet=(f" {name:<9}", "bold accent"))


def _build_status_blocks(
    policy: PermissionPolicy, sandbox: SandboxStatus, untrusted_settings: Sequence[SettingValue]
) -> Iterator[ContentBlock]:
    if skipped := policy.skip_permissions:
        yield _build_status_line(
            "Mode", ("never asks", "bold error"), f"Only deny rules and plan mode refuse. Now: {policy.mode}."
        )
    else:
        yield _build_status_line(
            "Mode",
            (policy.mode, "bold"),
            f"{_EDIT_DESCRIPTIONS[policy.mode]} {_describe_commands(policy.mode, sandbox)}",
        )
    availability = "on" if sandbox.available else "none"
    state = "not used" if skipped else availability
    yield _build_status_line(
        "Sandbox", (state, "bold" if sandbox.available and not skipped else "bold warning"), sandbox.detail
    )
    if untrusted_settings:
        names = ", ".join(entry.dotted_key for entry in untrusted_settings)
        yield _build_status_line(
            "Project", ("settings held back", "bold warning"), f"Until you run `omd-tui trust`: {names}"
        )
    else:
        yield _build_status_line("Project", ("no settings held back", "bold"), "")
