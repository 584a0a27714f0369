"""Runs hooks at the start and end of a conversation, a prompt, a subagent, a compaction and a turn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial

from workbench.agent.turn import AgentTurn
from workbench.config.loader import Settings
from workbench.core.errors import ConfigError
from workbench.core.events import Compacted, ContextAdded, Notice, TurnStarted
from workbench.core.messages import AssistantMessage, Json, ToolResult
from workbench.core.redaction import mask_credentials, redact_secrets
from workbench.session.conversation import Conversation
from workbench.session.extensions.extension import SessionExtension
from workbench.session.hooks.call_hooks import CallHooks
from workbench.session.hooks.dispatcher import HookDispatcher, add_context, join_texts
from workbench.session.hooks.hook import HookEvent
from workbench.session.tool_environment import ToolEnvironment
lazy from workbench.session.hooks.own_format import iter_hook_errors

MAX_CONTINUATIONS = 100  # in one turn
MAX_IDLE_CONTINUATIONS = 8  # in a row, with no tool call between them
_START_CONTEXT_LABEL = "Start hook"


@dataclass
class _TurnState:
    pending_context: list[str] = field(default_factory=list)
    continuation_count: int = 0
    idle_count: int = 0


class HooksExtension(CallHooks, SessionExtension):
    """Runs omd-tui's own hooks and those of Claude Code, Codex and plugins."""

    def __init__(
        self,
        environment: ToolEnvironment,
        get_settings: Callable[[], Settings],
        get_conversation: Callable[[], Conversation],
        list_tool_names: Callable[[], list[str]],
        is_interactive: bool,
        dispatcher: HookDispatcher | None = None,
    ) -> None:
        """Create the extension. With `dispatcher`, only the hooks that it lists run."""
        self._should_check_names = not (dispatcher or environment.is_isolated)  # an isolated one lacks some tools
        dispatcher = dispatcher or HookDispatcher(environment, get_settings, get_conversation)
        super().__init__(dispatcher, environment, is_interactive)
        self._get_settings = get_settings
        self._list_tool_names = list_tool_names
        self._turn_states: dict[str, _TurnState] = {}
        self._start_source = ""  # "startup", "resume" or "clear", from the first prompt on
        self.new_conversation_source = "startup"  # "clear" if /clear opened the conversation
        self._start_context = ""
        self._should_run_start_hooks = True
        if get_settings().hooks and (error := next(iter_hook_errors(get_settings()), None)):
            raise ConfigError(error)

    def on_trust_change(self) -> None:
        previous_hooks = self._dispatcher.list_hooks("conversation_start")
        self._dispatcher.reload_hooks()
        self._should_run_start_hooks |= self._dispatcher.list_hooks("conversation_start") != previous_hooks

    def check_message(self, turn: AgentTurn, text: str) -> str:
        if turn.is_subagent:
            outcomes = self._dispatcher.dispatch_event(turn, "subagent_start", {}, turn.agent_type)
            self._get_state(turn).pending_context += (outcome.context for outcome in outcomes)
            return ""
        if self._should_run_start_hooks:
            earlier_turns = (event for event in turn.history.events if isinstance(event, TurnStarted))
            is_resumed = any(event.id != turn.id and not event.chore for event in earlier_turns)
            self._start_source = self._start_source or ("resume" if is_resumed else self.new_conversation_source)
            self._run_start_hooks(turn, self._start_source)
            self._should_run_start_hooks = False
        outcomes = self._dispatcher.dispatch_event(turn, "prompt_submit", {"prompt": text})
        if not (refusal := join_texts(outcome.objection for outcome in outcomes)):
            self._get_state(turn).pending_context += (outcome.context for outcome in outcomes)
        return refusal

    def before_turn(self, turn: AgentTurn) -> None:
        if not turn.is_subagent:
            self.attach_compaction_hooks(turn, "auto")
        if self._should_check_names and self._get_settings().hooks:
            self._should_check_names = False
            self._warn_about_unknown_tools(turn)

    def attach_compaction_hooks(self, turn: AgentTurn, trigger: str, focus: str = "") -> None:
        """Run hooks around each compaction in `turn`. `trigger` is "auto" or "manual"."""
        fields = {"trigger": trigger, "custom_instructions": focus}
        turn.on_compaction = partial(self._run_compaction_hooks, turn, fields)

    def before_request(self, turn: AgentTurn) -> None:
        self._dispatcher.raise_if_halted()
        state = self._get_state(turn)
        if not turn.is_subagent:
            self._add_start_context(turn)
            self._dispatcher.deliver_async_outcomes(turn)
        if turn.history.messages and isinstance(turn.history.messages[-1], ToolResult):
            state.idle_count = 0
        add_context(turn, state.pending_context)
        state.pending_context.clear()

    def continue_after_answer(self, turn: AgentTurn) -> bool:
        state, answer = self._get_state(turn), _get_answer(turn)
        event: HookEvent = "subagent_stop" if turn.is_subagent else "stop"
        is_continued = state.continuation_count > 0
        fields = {"stop_hook_active": is_continued, "last_assistant_message": answer}
        own_fields = {"prompt": turn.prompt, "answer": answer, "is_continued": is_continued}
        outcomes = self._dispatcher.dispatch_event(turn, event, fields, turn.agent_type, True, own_fields)
        if halt_reason := self._dispatcher.take_halt_reason():
            turn.emit(Notice(halt_reason))
            return False
        if not (feedback := join_texts(text for outcome in outcomes for text in (outcome.objection, outcome.context))):
            return False
        if state.idle_count >= MAX_IDLE_CONTINUATIONS or state.continuation_count >= MAX_CONTINUATIONS:
            message = f"The turn ends after a hook continued it {state.continuation_count} times. {feedback}"
            turn.emit(Notice(mask_credentials(message), "warning"))
            return False
        state.continuation_count += 1
        state.idle_count += 1
        turn.emit(ContextAdded("Stop hook", mask_credentials(feedback), "continues the turn"))
        return True

    def on_turn_end(self, turn: AgentTurn) -> None:
        super().on_turn_end(turn)
        self._turn_states.pop(turn.id, None)
        if turn.is_subagent:
            return
        self._dispatcher.take_halt_reason()
        if not turn.cancel.is_cancelled:
            fields = {"prompt": turn.prompt, "answer": _get_answer(turn)}
            outcomes = self._dispatcher.dispatch_event(turn, "turn_end", fields, may_write=True)
            if objections := join_texts(outcome.objection for outcome in outcomes):
                turn.emit(Notice(mask_credentials(objections)))

    def close(self) -> None:
        try:
            if self._start_source:
                self._dispatcher.dispatch_event(None, "conversation_end", {"reason": "other"}, "other")
        finally:
            self._dispatcher.close()

    def _get_state(self, turn: AgentTurn) -> _TurnState:
        return self._turn_states.setdefault(turn.id, _TurnState())

    def _run_start_hooks(self, turn: AgentTurn, source: str) -> None:
        own_fields = {"source": "startup" if source == "clear" else source}
        outcomes = self._dispatcher.dispatch_event(
            turn, "conversation_start", {"source": source}, source, own_fields=own_fields
        )
        context = redact_secrets(mask_credentials(join_texts(outcome.context for outcome in outcomes)))
        self._start_context = context or self._start_context
        if objections := join_texts(outcome.objection for outcome in outcomes):
            turn.emit(Notice(mask_credentials(objections), "warning"))

    def _add_start_context(self, turn: AgentTurn) -> None:
        """Add the output of the start hooks unless the history has it. A rewind or a failed turn removes it."""
        if self._start_context and turn.history.persistent_context.get(_START_CONTEXT_LABEL) != self._start_context:
            turn.emit(ContextAdded(_START_CONTEXT_LABEL, self._start_context, lasting=True))

    def _run_compaction_hooks(self, turn: AgentTurn, fields: Json, compaction: Compacted | None) -> None:
        if not compaction:
            self._dispatcher.dispatch_event(turn, "before_compaction", fields, fields["trigger"])
            return
        fields = fields | {"compact_summary": compaction.summary}
        self._dispatcher.dispatch_event(turn, "after_compaction", fields, fields["trigger"])
        if self._start_source:
            self._run_start_hooks(turn, "compact")
            self._add_start_context(turn)

    def _warn_about_unknown_tools(self, turn: AgentTurn) -> None:
        """Warn about tool patterns that match no tool, because a hook with a misspelled pattern never runs."""
        tools = self._list_tool_names()
        for name, hook in self._get_settings().hooks.items():
            if unknown := [pattern for pattern in hook.tools if not any(fnmatchcase(tool, pattern) for tool in tools)]:
                turn.emit(Notice(f"hooks.{name}: no tool is named {', '.join(unknown)}. See /tools.", "warning"))


def _get_answer(turn: AgentTurn) -> str | None:
    last_message = turn.history.messages[-1]
    return last_message.text if isinstance(last_message, AssistantMessage) else None
