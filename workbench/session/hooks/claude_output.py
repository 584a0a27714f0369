"""Interprets the stdout of a hook in Claude Code's format that exited with status 0."""

from typing import Literal

import msgspec
from msgspec import Struct

from workbench.core.messages import Json
from workbench.session.hooks.hook import Hook, HookOutcome

_PLAIN_CONTEXT_EVENTS = ("SessionStart", "UserPromptSubmit")


class _ApprovalAnswer(Struct, rename="camel"):
    behavior: Literal["allow", "deny"] | None = None
    message: str | None = None
    updated_input: Json | None = None
    interrupt: bool = False


class _EventOutput(Struct, rename="camel"):
    additional_context: str | None = None
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    updated_input: Json | None = None
    decision: _ApprovalAnswer | None = None


class _Output(Struct, rename="camel"):
    should_continue: bool | None = msgspec.field(default=None, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: str | None = None
    reason: str | None = None
    hook_specific_output: _EventOutput | None = None


def parse_output(hook: Hook, stdout: str) -> HookOutcome:
    """Return the outcome that `stdout` requests. Raise `ValueError` if it is a JSON object with an invalid field."""

    def attribute_text(verb: str, text: str | None) -> str:
        return f"The hook {hook.name} {verb}: {text}" if text else ""

    try:
        document = msgspec.json.decode(stdout, type=dict)
    except msgspec.DecodeError, RecursionError:
        return HookOutcome(context=attribute_text("says", stdout) if hook.event_name in _PLAIN_CONTEXT_EVENTS else "")
    output = msgspec.convert(document, _Output)
    specific = output.hook_specific_output or _EventOutput()
    answer = specific.decision or _ApprovalAnswer()
    verdict = specific.permission_decision or answer.behavior or output.decision
    reason = specific.permission_decision_reason or answer.message or output.reason or "it gave no reason."
    ruling: Literal["", "allow", "ask"] = ""
    if verdict in ("ask", "defer"):
        ruling = "ask"
    elif verdict in ("allow", "approve") and not answer.updated_input:  # it approved another input than the call's
        ruling = "allow"
    should_halt = output.should_continue is False or answer.interrupt
    return HookOutcome(
        context=attribute_text("says", specific.additional_context),
        message=attribute_text("says", output.system_message),
        warning=attribute_text("returned fields that omd-tui does not use", ", ".join(_list_unused_fields(document))),
        objection=attribute_text("objects", reason) if verdict in ("deny", "block") else "",
        ruling=ruling,
        ruling_reason=attribute_text("requires approval", reason) if ruling == "ask" else "",
        updated_input=specific.updated_input,
        halt_reason=attribute_text("ended the turn", output.stop_reason or reason) if should_halt else "",
    )


def _list_unused_fields(document: Json) -> list[str]:
    """Return the names of the event-specific fields in the validated `document` that have a value but no effect."""
    specific = document.get("hookSpecificOutput") or {}
    used_names = {"hookEventName", *_EventOutput.__struct_encode_fields__, *_ApprovalAnswer.__struct_encode_fields__}
    fields = specific | (specific.get("decision") or {})
    return [name for name, value in fields.items() if value and name not in used_names]
