"""The agent loop: sends a request, executes the reply's tool calls, and repeats until the model answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from workbench.agent.compaction import HistoryCompactor
from workbench.agent.executor import PolicyEvaluator, ToolExecutor
from workbench.agent.masking import CostOptimizer
from workbench.agent.observer import TurnObserver
from workbench.agent.repetition import RepetitionDetector
from workbench.agent.system_prompt import TURN_LIMIT_PROMPT
from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.core.errors import Cancelled, WorkbenchError, report_error
from workbench.core.events import (
    CallFinished,
    ContextAdded,
    Event,
    Notice,
    RequestFinished,
    Retrying,
    SteeringMessageSent,
    TurnEndReason,
    TurnFinished,
    TurnStarted,
)
from workbench.core.redaction import mask_credentials
from workbench.core.request import ModelReply, ModelRequest, ToolSpec
from workbench.core.tool import Tool
from workbench.providers.client import Client
from workbench.providers.retry_policy import compute_backoff_s

_MAX_EMPTY_REPLIES = 3


@dataclass
class AgentLoop:
    client: Client
    tools: Sequence[Tool]
    evaluate_policy: PolicyEvaluator
    system_prompt: str = ""
    max_turns: int = 2000
    tool_choice: str = "auto"
    cache_key: str | None = None
    observers: Sequence[TurnObserver] = ()

    def run(self, turn: AgentTurn) -> TurnFinished:
        """Run `turn` until the model answers or the turn is aborted, and return its `TurnFinished` event."""
        turn.model = self.client.model
        return run_turn(turn, self._run_with_observers)

    def _run_with_observers(self, turn: AgentTurn) -> TurnEndReason:
        try:
            if refusal := self._check_message(turn, turn.prompt):
                raise TurnAbortedError("error", refusal)
            for observer in self.observers:
                observer.before_turn(turn)
            self._notify_message(turn, turn.prompt)
            reason = self._run_requests(turn)
            for observer in self.observers:
                observer.after_turn(turn)
            return reason
        finally:
            for observer in self.observers:
                observer.on_turn_end(turn)

    def _check_message(self, turn: AgentTurn, message: str) -> str:
        return next(filter(None, (observer.check_message(turn, message) for observer in self.observers)), "")

    def _notify_message(self, turn: AgentTurn, message: str) -> None:
        for observer in self.observers:
            observer.on_message(turn, message)

    def _run_requests(self, turn: AgentTurn) -> TurnEndReason:
        repetition = RepetitionDetector()
        for request_number in range(1, self.max_turns):
            # A `tool_choice` that forces a call applies to the first request only, or the model could never answer.
            reply = self._send_request(
                turn, self.tool_choice if request_number == 1 or self.tool_choice == "none" else "auto"
            )
            if not reply.message.calls or reply.stop == "refusal" or self.tool_choice == "none":
                reason = _resolve_end_reason(turn, reply)
                if reason == "end_turn" and any(observer.continue_after_answer(turn) for observer in self.observers):
                    continue
                return reason
            tools = [*self.tools, *self._list_recall_tools(turn)]
            executor = ToolExecutor(tools, self.evaluate_policy, turn, [repetition, *self.observers])
            results = executor.execute_calls(reply.message.calls, is_truncated=reply.stop == "max_tokens")
            repetition.check_results(turn, reply.message.calls, results)
        if self.max_turns == 1:
            return _resolve_end_reason(turn, self._send_request(turn, "none"))
        turn.emit(ContextAdded("Turn limit", TURN_LIMIT_PROMPT, is_hint=True))
        _resolve_end_reason(turn, self._send_request(turn, "none"))
        return "max_turns"

    def _list_recall_tools(self, turn: AgentTurn) -> list[Tool]:
        """Return the tool that recalls masked output, once there is any."""
        return [turn.history.recall_tool] if self.tools and turn.history.masked_results else []

    @cached_property
    def _tool_specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self.tools]

    def _build_base_request(self, turn: AgentTurn, tool_choice: str) -> ModelRequest:
        tools = [*self._tool_specs, *(tool.spec for tool in self._list_recall_tools(turn))]
        return ModelRequest(self.system_prompt, (), tools, tool_choice, cache_key=self.cache_key)

    def _send_request(self, turn: AgentTurn, tool_choice: str) -> ModelReply:
        turn.cancel.raise_if_cancelled()
        while turn.steering_queue:  # every call has its result now, so a user message may follow
            message = turn.steering_queue.popleft()
            if refusal := self._check_message(turn, message):
                turn.emit(Notice(mask_credentials(refusal), "warning"))
                continue
            turn.emit(SteeringMessageSent(message))
            self._notify_message(turn, message)
        for observer in self.observers:
            observer.before_request(turn)
        cache_plan = CostOptimizer(self.client, turn, self._build_base_request(turn, tool_choice)).optimize_request()
        base_request = replace(self._build_base_request(turn, tool_choice), cache_plan=cache_plan)
        return _send_until_nonempty(HistoryCompactor(self.client, turn, base_request), turn)


def _send_until_nonempty(compactor: HistoryCompactor, turn: AgentTurn) -> ModelReply:
    """Send the history again while the reply has neither text nor a call, up to `_MAX_EMPTY_REPLIES` replies."""
    reply = compactor.send_with_compaction()
    for attempt in range(2, _MAX_EMPTY_REPLIES + 1):
        if reply.stop != "end_turn" or reply.message.text.strip():
            break
        delay_s = compute_backoff_s(attempt - 1)
        turn.emit(Retrying("The model sent an empty reply.", attempt, _MAX_EMPTY_REPLIES, delay_s))
        turn.cancel.sleep(delay_s)
        reply = compactor.send_with_compaction()
    return reply


def run_turn(turn: AgentTurn, body: Callable[[AgentTurn], TurnEndReason], is_internal: bool = False) -> TurnFinished:
    """Run `body` for `turn` and emit exactly one `TurnFinished`, even if `body` raises.

    If `is_internal` is true, the turn's prompt is not sent to the model.
    """
    start_index = len(turn.history.events)
    turn.emit(TurnStarted(turn.id, turn.prompt, is_internal))
    reason: TurnEndReason
    try:
        reason, error_message = body(turn), ""
    except Cancelled:
        reason, error_message = "cancelled", ""
    except Exception as error:
        turn.failure = error
        reason = error.reason if isinstance(error, TurnAbortedError) else "error"
        error_message = report_error(error)
    if turn.recorder and not turn.is_subagent:
        turn.recorder.finish_turn()
    if turn.recorder and turn.recorder.warning:
        turn.emit(Notice(turn.recorder.warning, "warning"))
    has_progress = any(map(_is_progress_event, turn.history.events[start_index:]))
    finished = TurnFinished(reason, mask_credentials(error_message), withdrawn=bool(error_message) and not has_progress)
    turn.emit(finished)
    return finished


def _is_progress_event(event: Event) -> bool:
    return isinstance(event, SteeringMessageSent) or (
        isinstance(event, RequestFinished) and bool(event.message and event.message.parts)
    )


def _resolve_end_reason(turn: AgentTurn, reply: ModelReply) -> TurnEndReason:
    cause = "the reply ended in a refusal" if reply.stop == "refusal" else "no tools were allowed in this reply"
    for call in reply.message.calls:  # some servers ignore `tool_choice: none`
        turn.emit(CallFinished(call.id, "cancelled", f"Not run: {cause}."))
    if reply.stop in ("max_tokens", "refusal"):
        return reply.stop
    if reply.message.text.strip():
        return "end_turn"
    if reply.message.calls:
        raise TurnAbortedError(
            "max_turns", "The model called a tool where it had to answer. Raise --max-turns, or send a message."
        )
    raise WorkbenchError("The model sent an empty reply. Send the message again, or try another model.")
