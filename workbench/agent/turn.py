"""The state of one turn: a prompt and all the requests and tool calls that answer it."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from workbench.agent.history import MessageHistory
from workbench.core.approval import Approval, Approver, Decision, PolicyDecision
from workbench.core.cancellation import CancelToken
from workbench.core.commands import CommandRecording, RecordingRequest
from workbench.core.errors import WorkbenchError
from workbench.core.events import (
    ApprovalDecided,
    ApprovalRequested,
    CallDelta,
    Compacted,
    Event,
    EventEmitter,
    TurnEndReason,
)
from workbench.core.messages import AssistantMessage
from workbench.core.request import SpendingGuard
from workbench.core.text import generate_id

if TYPE_CHECKING:  # `dataclass` evaluates annotations, which would trigger a lazy import
    from workbench.policy.policy import PermissionPolicy
    from workbench.providers.model import Model
    from workbench.workspace.checkpoints.recorder import TurnRecorder


class TurnAbortedError(WorkbenchError):
    """Ends the turn with `reason`, such as an exhausted budget, rather than with "error"."""

    def __init__(self, reason: TurnEndReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class AgentTurn:
    prompt: str
    history: MessageHistory
    listener: EventEmitter
    approver: Approver
    cancel: CancelToken = field(default_factory=CancelToken)
    id: str = field(default_factory=generate_id)
    recorder: TurnRecorder | None = None
    steering_queue: deque[str] = field(default_factory=deque)  # what the user has sent since the last request
    is_subagent: bool = False  # if true, a model wrote the prompt
    subagent_name: str = ""  # of the subagent's definition
    model: Model | None = None  # set by `AgentLoop.run`
    spending_guard: SpendingGuard | None = None  # set by a budget, for every paid request of the turn
    # Set by the tool environment. Without it, a sandboxed command has no network and a trial's changes are discarded.
    policy: PermissionPolicy | None = None
    on_call_streamed: Callable[[str], None] | None = None  # takes a tool's name, for each chunk of a call's arguments
    on_compaction: Callable[[Compacted | None], None] = lambda _: None  # takes None before, and the event after
    failure: Exception | None = None  # the exception that ended the turn, for library callers
    _emit_lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def agent_type(self) -> str:
        """The name by which hooks match a subagent."""
        return self.subagent_name or "general-purpose"

    def emit(self, event: Event) -> None:
        with self._emit_lock:  # parallel reads emit concurrently, and all listeners must see the same order
            self.history.apply_event(event)
            self.listener(event)
        if self.on_call_streamed and isinstance(event, CallDelta):
            self.on_call_streamed(event.name)

    def emit_if_persistent(self, event: Event) -> None:
        """Emit `event` unless it is a streaming delta. Use this for requests whose text is not displayed."""
        if event.is_persistent:
            self.emit(event)

    def start_recording(self, request: RecordingRequest, call_ids: tuple[str, ...] = ()) -> CommandRecording:
        """Start to record a command with `recorder`. The user is asked before it destroys what cannot be kept."""

        def confirm_loss(reason: str, cancel: CancelToken) -> bool:
            verdict = PolicyDecision("ask", reason, sandboxed=request.sandboxed)
            approval = Approval(generate_id(), "command", call_ids, request.command, verdict)
            return self.request_approval(approval, cancel).approved

        assert self.recorder
        return self.recorder.start_recording(request, confirm_loss)

    def request_approval(self, approval: Approval, cancel: CancelToken | None = None) -> Decision:
        """Ask the user about `approval`. `cancel`, which defaults to the turn's token, withdraws the question."""
        approval = replace(approval, explanation=self._find_explanation(approval.call_ids))
        self.emit(ApprovalRequested(approval))
        decision = Decision(approved=False)
        try:
            decision = self.approver(approval, cancel or self.cancel)
        finally:
            self.emit(ApprovalDecided(approval.id, decision.approved))
        return decision

    def _find_explanation(self, call_ids: tuple[str, ...]) -> str:
        """Return the text of the latest reply if it made one of `call_ids`, or an empty string."""
        replies = (message for message in reversed(self.history.messages) if isinstance(message, AssistantMessage))
        reply = next(replies, None)
        return reply.text.strip() if reply and any(call.id in call_ids for call in reply.calls) else ""
