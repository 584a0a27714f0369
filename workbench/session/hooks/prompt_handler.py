"""Asks a model the question of a `prompt` hook."""

from copy import replace

import msgspec

from workbench.agent.summary_prompt import format_transcript
from workbench.agent.turn import AgentTurn
from workbench.config.loader import Settings
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ToolError
from workbench.core.messages import UserMessage
from workbench.core.redaction import redact_secrets
from workbench.core.request import ModelRequest
from workbench.core.text import sanitize_text, truncate_line, truncate_middle
from workbench.providers.client import Client
from workbench.session.hooks.hook import Hook, PromptHandler
from workbench.session.subagents.models import resolve_subagent_model
from workbench.system.threads import call_on_timeout
from workbench.system.user_script import ScriptResult

_MAX_INPUT_CHARS = 30_000  # of the event, and of the transcript
_DEFAULT_MODEL = "haiku"
_SYSTEM_PROMPT = (
    "You evaluate a hook of a coding agent. Reply with one JSON object and nothing else: "
    '{"ok": true} if the agent may proceed, or {"ok": false, "reason": "..."} with what it must do differently.'
)


class _Verdict(msgspec.Struct):
    ok: bool
    reason: str | None = None


def ask_model(hook: Hook, handler: PromptHandler, event_json: str, turn: AgentTurn, settings: Settings) -> ScriptResult:
    """Return the verdict as a script would give it. It can object, but it never approves a call."""
    assert turn.model
    model = resolve_subagent_model(settings, turn.model, handler.model or _DEFAULT_MODEL, may_switch_provider=False)
    message = UserMessage(_build_question(hook, handler.prompt, event_json, turn))
    request = ModelRequest(_SYSTEM_PROMPT, [message], purpose="hook", spending_guard=turn.spending_guard)
    cancel = CancelToken()
    try:
        with (
            call_on_timeout(hook.timeout_s, cancel.cancel),
            Client(replace(model, web_search=False)) as client,
            turn.cancel.register_callback(cancel.cancel),
        ):
            answer = client.send_request(request, turn.emit_if_persistent, cancel).message.text
    except Cancelled:
        turn.cancel.raise_if_cancelled()
        return ScriptResult(None, "", "")
    try:
        verdict = msgspec.json.decode(answer[answer.find("{") : answer.rfind("}") + 1], type=_Verdict)
    except msgspec.DecodeError:
        raise ToolError(f"The model's answer has no `ok` field: {truncate_line(answer, 200)}") from None
    return ScriptResult(0, "", "") if verdict.ok else ScriptResult(2, "", verdict.reason or "")


def _build_question(hook: Hook, prompt: str, event_json: str, turn: AgentTurn) -> str:
    template = prompt if "$ARGUMENTS" in prompt else f"{prompt}\n\n$ARGUMENTS"
    question = template.replace("$ARGUMENTS", truncate_middle(redact_secrets(event_json), _MAX_INPUT_CHARS))
    if {"stop", "subagent_stop"} & {*hook.events}:
        transcript = format_transcript(turn.history.messages, _MAX_INPUT_CHARS)
        question = f"<conversation>\n{transcript}\n</conversation>\n\n{question}"
    return sanitize_text(question)
