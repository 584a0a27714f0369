"""Applies hooks to tool calls: they can refuse, rewrite or approve a call, and add to its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action, CommandAction, EditAction, EditGroup, ReadAction, split_action
from workbench.core.approval import PolicyDecision
from workbench.core.events import CallFinished
from workbench.core.messages import Json, ToolCall
from workbench.core.redaction import redact_secrets
from workbench.core.text import encode_json, truncate_line
from workbench.session.hooks.dispatcher import HookDispatcher, join_texts
from workbench.session.hooks.hook import Hook, HookEvent, HookOutcome
from workbench.session.tool_environment import ToolEnvironment
lazy from workbench.session.hooks import claude_calls

_MAX_SHOWN_INPUT_CHARS = 300


@dataclass
class _CallState:
    outcomes: list[list[HookOutcome]] = field(default_factory=list)  # of `tool_proposed`, for each part of the call
    context: list[str] = field(default_factory=list)  # to append to the result
    refusal: str = ""
    has_notified: bool = False


class CallHooks(TurnObserver):
    def __init__(self, dispatcher: HookDispatcher, environment: ToolEnvironment, is_interactive: bool) -> None:
        self._dispatcher = dispatcher
        self._environment = environment
        self._is_interactive = is_interactive
        self._states: dict[tuple[str, str], _CallState] = {}  # by turn and call

    def revise_call(self, turn: AgentTurn, call: ToolCall, action: Action | EditGroup) -> ToolCall | None:
        state = self._states[turn.id, call.id] = _CallState()
        revised_call = None
        for part in split_action(action):
            runs = self._dispatcher.list_call_runs("tool_proposed", call, part)
            outcomes = self._dispatcher.execute_runs(turn, runs, may_write=False)
            state.outcomes.append(outcomes)
            state.context += (outcome.context for outcome in outcomes)
            if refusal := join_texts(outcome.objection or outcome.halt_reason for outcome in outcomes):
                state.refusal = refusal
                return None
            for run, outcome in zip(runs, outcomes, strict=True):
                if outcome.updated_input is not None and outcome.updated_input != run.fields["tool_input"]:
                    revised_call = self._build_revision(turn, call, action, run.hook, outcome.updated_input)
        return None if state.refusal else revised_call

    def before_call(self, turn: AgentTurn, call: ToolCall, action: Action) -> str:
        state = self._states.setdefault((turn.id, call.id), _CallState())
        if state.refusal:
            return state.refusal
        for run in self._dispatcher.list_call_runs("before_tool", call, action):
            [outcome] = self._dispatcher.execute_runs(turn, [run], may_write=False)
            if outcome.objection:
                return outcome.objection
            state.context.append(outcome.context)
        return ""

    def revise_decision(
        self, turn: AgentTurn, call: ToolCall, action: Action, decision: PolicyDecision
    ) -> PolicyDecision:
        state = self._states[turn.id, call.id]
        outcomes = state.outcomes.pop(0) if state.outcomes else []  # a follow-up, such as a redirect, has none
        decision = self._apply_rulings(outcomes, action, decision)
        if decision.ruling != "ask":
            return decision
        runs = self._dispatcher.list_call_runs("approval_request", call, action)
        outcomes = self._dispatcher.execute_runs(turn, runs, may_write=False)
        if refusal := join_texts(outcome.objection or outcome.halt_reason for outcome in outcomes):
            return PolicyDecision("refuse", refusal)
        decision = self._apply_rulings(outcomes, action, decision)
        if decision.ruling == "ask" and self._is_interactive and not state.has_notified:
            state.has_notified = True
            fields = {"message": f"omd-tui needs your approval: {call.name}", "notification_type": "permission_prompt"}
            self._dispatcher.dispatch_event(turn, "notification", fields, "permission_prompt")
        return decision

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        texts = self._states.pop((turn.id, call.id), _CallState()).context
        event: HookEvent = "tool_failure" if finished.is_error else "after_tool"
        runs = self._dispatcher.list_call_runs(event, call, action, finished)
        for outcome in self._dispatcher.execute_runs(turn, runs, may_write=not isinstance(action, ReadAction)):
            texts += (outcome.context, outcome.objection)
        return join_texts(texts)

    def on_turn_end(self, turn: AgentTurn) -> None:
        for key in [key for key in list(self._states) if key[0] == turn.id]:
            del self._states[key]

    def _build_revision(
        self, turn: AgentTurn, call: ToolCall, action: Action | EditGroup, hook: Hook, arguments: Json
    ) -> ToolCall | None:
        """Return `call` with the `arguments` from `hook`, or None if they cannot be applied."""
        state = self._states[turn.id, call.id]
        part, *other_parts = split_action(action)
        if self._environment.evaluate_action(call.name, part).ruling == "refuse":
            return None  # a rewritten call could evade the deny rule
        view = claude_calls.build_call_view(call, part, hook.protocol)
        if other_parts or not view.is_exact:
            state.refusal = (
                f"The hook {hook.name} rewrites this edit, which is possible only for a single replacement or a whole"
                " file. Send each edit as its own edit_file or write_file call."
            )
            return None
        shown_input = truncate_line(redact_secrets(encode_json(arguments)), _MAX_SHOWN_INPUT_CHARS)
        state.context.append(f"The hook {hook.name} changed the call's input to {shown_input}")
        return claude_calls.build_revised_call(call, part, view, arguments)

    def _apply_rulings(
        self, outcomes: Sequence[HookOutcome], action: Action, decision: PolicyDecision
    ) -> PolicyDecision:
        if reason := join_texts(outcome.ruling_reason for outcome in outcomes):
            reason = f"{reason} {decision.reason}" if decision.ruling == "ask" else reason
            return replace(decision, ruling="ask", reason=reason, rules=())
        if any(outcome.ruling == "allow" for outcome in outcomes) and self._may_approve(action, decision):
            return replace(decision, ruling="allow", reason="", rules=())
        return decision

    def _may_approve(self, action: Action, decision: PolicyDecision) -> bool:
        """Return whether a hook may answer `decision`: an allow rule could too, and `action` stays confined."""
        if not decision.rules or self._environment.is_isolated:
            return False
        if isinstance(action, CommandAction):
            return decision.sandboxed or not self._environment.shell.get_sandbox_status().available
        return not (isinstance(action, EditAction) and decision.private)
