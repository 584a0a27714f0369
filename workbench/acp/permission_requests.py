"""Converts an approval into an ACP permission request."""

from pathlib import Path

from acp import schema

from workbench.acp.updates import build_call_key, build_text_content, iter_diff_content
from workbench.core.approval import Approval, Decision
from workbench.core.events import ApprovalRequested
from workbench.core.text import truncate_line
from workbench.session.reports.report import escape_for_terminal

_ANSWER_IN_CHAT_MESSAGE = "I would rather type my answer. End your turn by asking me the question."


class PermissionRequest:
    """The options and tool call of one ACP permission request. A batch of edits is attached to its last call."""

    def __init__(self, request: ApprovalRequested, root: Path) -> None:
        approval = request.approval
        self.options: list[schema.PermissionOption] = []
        self.decisions: dict[str, Decision] = {}
        self._add_options(approval)
        subject = "\n".join(map(escape_for_terminal, approval.subject.split("\n")))
        notes = "\n\n".join(filter(None, [subject, approval.verdict.reason, *approval.warnings]))
        self.tool_call = schema.ToolCallUpdate(
            tool_call_id=build_call_key(request, (approval.call_ids or [approval.id])[-1]),
            title=truncate_line(
                subject or f"Edit {', '.join(escape_for_terminal(diff.path) for diff in approval.diffs)}", 200
            ),
            content=[*build_text_content(notes), *iter_diff_content(approval.diffs, root)],
        )

    def _add_options(self, approval: Approval) -> None:
        if approval.kind == "question":
            for number, answer in enumerate(approval.options, 1):
                self._add_option(f"answer-{number}", answer, "allow_once", Decision(True, answer))
            self._add_option("chat", "Answer in the chat", "allow_once", Decision(True, _ANSWER_IN_CHAT_MESSAGE))
            self._add_option("reject", "Skip", "reject_once", Decision(False))
            return
        if approval.fields:
            self._add_option("reject", "Decline", "reject_once", Decision(False, "An editor cannot show its fields."))
            return
        self._add_option("once", "Allow", "allow_once", Decision(True))
        if rules := approval.verdict.rules:
            name = f"Allow {', '.join(rules)} in this conversation"
            self._add_option("always", name, "allow_always", Decision(True, rules=rules))
        self._add_option("reject", "Reject", "reject_once", Decision(False))

    def _add_option(self, option_id: str, name: str, kind: schema.PermissionOptionKind, decision: Decision) -> None:
        self.options.append(schema.PermissionOption(option_id=option_id, name=escape_for_terminal(name), kind=kind))
        self.decisions[option_id] = decision
