"""The hooks through which a feature extends a turn."""

from collections.abc import Sequence

from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action, EditGroup
from workbench.core.approval import PolicyDecision
from workbench.core.events import CallFinished
from workbench.core.messages import ToolCall
lazy from workbench.workspace.edit.staged_change import StagedChange


class TurnObserver:
    """Base class of turn hooks. Methods run on worker threads, concurrently during parallel reads."""

    def check_message(self, turn: AgentTurn, text: str) -> str:
        """Return a reason to withhold the prompt or steering message `text` from every model, or ""."""
        return ""

    def before_turn(self, turn: AgentTurn) -> None:
        """Handle the start of `turn`, after its prompt is in the history. May add context, such as skills."""

    def on_message(self, turn: AgentTurn, text: str) -> None:
        """Handle the user message `text`: the prompt, after every `before_turn`, and each steering message."""

    def before_request(self, turn: AgentTurn) -> None:
        """Prepare for a model request. May add context, ask the user or abort `turn`."""

    def revise_call(self, turn: AgentTurn, call: ToolCall, action: Action | EditGroup) -> ToolCall | None:
        """Return a call with the same id to evaluate and run instead of `call`, or None."""
        return None

    def before_call(self, turn: AgentTurn, call: ToolCall, action: Action) -> str:
        """Return a reason to refuse `call`, or "". Not called if the policy refuses it."""
        return ""

    def revise_decision(
        self, turn: AgentTurn, call: ToolCall, action: Action, decision: PolicyDecision
    ) -> PolicyDecision:
        """Return the decision that applies to `action`. `decision`, the policy's, is never a refusal."""
        return decision

    def before_trial_changes(self, turn: AgentTurn) -> str:
        """Return a reason to deny the changes that a trial has made, or "". This is called before their review."""
        return ""

    def after_edits(self, turn: AgentTurn, changes: Sequence[StagedChange], deadline: float) -> str:
        """Return diagnostics for the written `changes` before `deadline`, a `time.monotonic` value."""
        return ""

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        """Return text to append to the result of `call`, which has run."""
        return ""

    def continue_after_answer(self, turn: AgentTurn) -> bool:
        """Return True to send another request after the model's answer. Add the context for it first."""
        return False

    def after_turn(self, turn: AgentTurn) -> None:
        """Handle the model's final answer in `turn`."""

    def on_turn_end(self, turn: AgentTurn) -> None:
        """Clean up before `turn` ends, whether it succeeded or failed."""
