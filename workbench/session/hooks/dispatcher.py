"""Selects the hooks of an event, runs them, and delivers the parts of their outcomes that all events share."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.config.loader import Settings
from workbench.core.actions import Action
from workbench.core.events import CallFinished, ContextAdded, Notice
from workbench.core.messages import Json, ToolCall
from workbench.core.redaction import mask_credentials
from workbench.session.conversation import Conversation
from workbench.session.hooks.hook import Hook, HookEvent, HookOutcome
from workbench.session.hooks.sources import load_imported_hooks
from workbench.session.tool_environment import ToolEnvironment
lazy from workbench.session.hooks import claude_calls, own_format
lazy from workbench.session.hooks.runner import HookRun, HookRunner

_GUARD_EVENTS = ("tool_proposed", "before_tool")


class HookDispatcher:
    """The hooks of one session. In an isolated environment only guards run, because others may change the project."""

    def __init__(
        self,
        environment: ToolEnvironment,
        get_settings: Callable[[], Settings],
        get_conversation: Callable[[], Conversation],
    ) -> None:
        self._environment = environment
        self._get_settings = get_settings
        self._get_conversation = get_conversation
        self._imported_hooks: list[Hook] | None = None
        self._halt_reason = ""
        self._has_runner = False

    def reload_hooks(self) -> None:
        self._imported_hooks = None

    def list_hooks(self, event: HookEvent) -> list[Hook]:
        if self._environment.is_hermetic or (self._environment.is_isolated and event not in _GUARD_EVENTS):
            return []
        if (imported_hooks := self._imported_hooks) is None:
            imported_hooks = self._imported_hooks = load_imported_hooks(self._environment.checkout_root)
        own_hooks = own_format.translate_own_hooks(settings) if (settings := self._get_settings()).hooks else []
        return [hook for hook in (*own_hooks, *imported_hooks) if event in hook.events]

    def dispatch_event(
        self,
        turn: AgentTurn | None,
        event: HookEvent,
        fields: Json,
        subject: str = "",
        may_write: bool = False,
        own_fields: Json | None = None,
    ) -> list[HookOutcome]:
        """Run the hooks of `event` whose matcher matches `subject`, with `fields` in their stdin.

        omd-tui's own hooks receive `own_fields` instead, if it is given.
        """
        hooks = [hook for hook in self.list_hooks(event) if hook.matches_names([subject]) and not hook.conditions]
        runs = (HookRun(hook, own_fields if own_fields and hook.protocol == "omd" else fields) for hook in hooks)
        return self.execute_runs(turn, _drop_duplicates(runs), may_write)

    def list_call_runs(
        self, event: HookEvent, call: ToolCall, action: Action, finished: CallFinished | None = None
    ) -> list[HookRun]:
        """Return a run for each hook of `event` that matches `action`, which is all of `call` or one of its edits."""
        if not (hooks := self.list_hooks(event)):
            return []
        action = self._environment.to_project_action(action)
        return _drop_duplicates(filter(None, (self._build_call_run(hook, call, action, finished) for hook in hooks)))

    def execute_runs(self, turn: AgentTurn | None, runs: Sequence[HookRun], may_write: bool) -> list[HookOutcome]:
        """Execute `runs`, show their messages, and return their outcomes."""
        outcomes = self._runner.run_hooks(turn, runs, may_write) if runs else []
        for outcome in outcomes:
            self._halt_reason = self._halt_reason or outcome.halt_reason
            if turn:
                _show_messages(turn, outcome)
        return outcomes

    def deliver_async_outcomes(self, turn: AgentTurn) -> None:
        for outcome in self._runner.take_async_outcomes() if self._has_runner else ():
            _show_messages(turn, outcome)
            add_context(turn, [outcome.context])

    def raise_if_halted(self) -> None:
        if self._halt_reason:
            raise TurnAbortedError("error", self._halt_reason)

    def take_halt_reason(self) -> str:
        reason, self._halt_reason = self._halt_reason, ""
        return reason

    def close(self) -> None:
        if self._has_runner:
            self._runner.close()

    @cached_property
    def _runner(self) -> HookRunner:
        self._has_runner = True
        return HookRunner(self._environment, self._get_settings, self._get_conversation)

    def _build_call_run(
        self, hook: Hook, call: ToolCall, action: Action, finished: CallFinished | None
    ) -> HookRun | None:
        if hook.protocol == "omd":
            result = {"result": finished.result, "is_error": finished.is_error} if finished else {}
            is_match = hook.matches_names(own_format.list_call_names(call, action))
            return HookRun(hook, own_format.build_call_fields(call, action) | result) if is_match else None
        view, root = claude_calls.build_call_view(call, action, hook.protocol), self._environment.checkout_root
        if not hook.matches_names([view.name, *view.aliases]) or (finished and claude_calls.is_deletion(action)):
            return None
        if hook.conditions and not claude_calls.matches_conditions(hook.conditions, call, action, root):
            return None
        fields = {"tool_name": view.name, "tool_input": view.arguments, "tool_use_id": call.id}
        return HookRun(hook, fields | (claude_calls.build_result_fields(view, action, finished) if finished else {}))


def join_texts(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def add_context(turn: AgentTurn, texts: Iterable[str]) -> None:
    if text := join_texts(texts):
        turn.emit(ContextAdded("Hook", mask_credentials(text)))


def _show_messages(turn: AgentTurn, outcome: HookOutcome) -> None:
    if outcome.message:
        turn.emit(Notice(mask_credentials(outcome.message)))
    if outcome.warning:
        turn.emit(Notice(mask_credentials(outcome.warning), "warning"))


def _drop_duplicates(runs: Iterable[HookRun]) -> list[HookRun]:
    """Return `runs` without the imported hooks that repeat an earlier one's command, as a worktree's copy does."""
    unique_runs: dict[object, HookRun] = {}
    for run in runs:
        hook = run.hook
        key = hook.name if hook.protocol == "omd" else (hook.command, hook.directory, hook.variables.get("PLUGIN_ROOT"))
        unique_runs.setdefault(key, run)
    return list(unique_runs.values())
