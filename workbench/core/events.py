"""Conversation events. The UI, the message history, JSON output and storage are all derived from them."""

import time
from collections.abc import Callable
from typing import ClassVar, Literal

from msgspec import Struct, field

from workbench.core.approval import Approval
from workbench.core.diffs import FileDiff
from workbench.core.hints import HintRange, remove_hints
from workbench.core.messages import AssistantMessage, ImageAttachment
from workbench.core.review import ReviewFinding
from workbench.core.usage import RequestMetrics

AGENT_PURPOSE = "agent"

StopReason = Literal["end_turn", "tool_use", "max_tokens", "refusal", "cancelled", "error"]
CallEndState = Literal["done", "applied", "denied", "failed", "cancelled"]
TurnEndReason = Literal["end_turn", "max_turns", "max_tokens", "refusal", "budget", "stuck", "cancelled", "error"]


INCOMPLETE_TURN_MESSAGES: dict[TurnEndReason, str] = {
    "max_tokens": "The answer reached the output limit and was cut off. Raise max_output_tokens.",
    "refusal": "The model declined to answer.",
}


class _BaseEvent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    is_persistent: ClassVar[bool] = True
    at: float = field(default_factory=time.time)
    parent: str = ""  # for a subagent's event, the delegating call's ID; billed and shown, but not in the history


class _TransientEvent(_BaseEvent, frozen=True):
    """An event that is displayed but not stored, because a later persistent event repeats its content."""

    is_persistent: ClassVar[bool] = False


class TurnStarted(_BaseEvent, frozen=True, tag="turn_started"):
    id: str
    prompt: str
    chore: bool = False  # an internal turn, such as /compact, whose prompt is not sent to the model


class SteeringMessageSent(_BaseEvent, frozen=True, tag="steered"):
    """A message that the user sent while the turn ran."""

    text: str


class ContextAdded(_BaseEvent, frozen=True, tag="context_added"):
    """Generated text that the model receives as a user message, such as a skill or an undo notice."""

    label: str
    text: str
    reason: str = ""  # such as "pinned"
    lasting: bool = False  # applies until it is superseded, so compaction preserves it
    images: tuple[ImageAttachment, ...] = ()
    is_hint: bool = False  # advice for the model, which the transcript omits


class Compacted(_BaseEvent, frozen=True, tag="compacted"):
    """The history sent to the model was compacted. The transcript and the database keep every message."""

    kept: int  # the number of most recent messages that are kept
    longest_kept: int  # the maximum characters of each kept tool result
    summary: str = ""  # replaces the earlier messages; if empty, only their tool output is truncated
    tokens_before: int = 0
    tokens_after: int = 0


class OutputMasked(_BaseEvent, frozen=True, tag="output_masked"):
    """Old tool results were replaced with placeholders for the model. The transcript and the database keep them."""

    call_ids: tuple[str, ...]  # the latest first
    drops_reasoning: bool  # whether the reasoning after them is omitted, because its signature covers them
    tokens_before: int
    tokens_after: int


class RequestStarted(_BaseEvent, frozen=True, tag="request_started"):
    """One attempt at a request. Each is followed by exactly one `RequestFinished`."""

    id: str
    provider: str
    model: str
    purpose: str = AGENT_PURPOSE


class TextDelta(_TransientEvent, frozen=True, tag="text_delta"):
    text: str


class ReasoningDelta(_TransientEvent, frozen=True, tag="reasoning_delta"):
    text: str


class CallDelta(_TransientEvent, frozen=True, tag="call_delta"):
    index: int  # the call's position among the calls of this reply
    name: str
    arguments: str  # the next chunk of the JSON text


class RequestFinished(_BaseEvent, frozen=True, tag="request_finished"):
    id: str
    stop: StopReason
    meter: RequestMetrics
    message: AssistantMessage | None = None  # what arrived, if cancelled; None after an error
    error: str = ""
    purpose: str = AGENT_PURPOSE


class Retrying(_BaseEvent, frozen=True, tag="retrying"):
    reason: str
    attempt: int  # the number of the next attempt
    attempts: int
    delay_s: float


class CallProposed(_BaseEvent, frozen=True, tag="call_proposed"):
    call_id: str
    name: str  # of the tool that runs, even if the model called it by an alias
    summary: str
    arguments: str = ""  # set if they were translated from the model's spelling


class ApprovalRequested(_BaseEvent, frozen=True, tag="approval_requested"):
    approval: Approval


class ApprovalDecided(_BaseEvent, frozen=True, tag="approval_decided"):
    id: str
    approved: bool


class CallStarted(_BaseEvent, frozen=True, tag="call_started"):
    call_id: str
    sandboxed: bool = False
    trial: bool = False


class CallOutput(_TransientEvent, frozen=True, tag="call_output"):
    call_id: str
    text: str


class CallFinished(_BaseEvent, frozen=True, tag="call_finished"):
    call_id: str
    state: CallEndState
    result: str  # the text sent to the model
    diffs: tuple[FileDiff, ...] = ()  # the applied changes; a file's diff goes with the last call that edited it
    images: tuple[ImageAttachment, ...] = ()
    hints: tuple[HintRange, ...] = ()  # the parts of `result` that only the model receives

    @property
    def display_text(self) -> str:
        """The result as it is shown to the user."""
        return remove_hints(self.result, self.hints)

    @property
    def is_error(self) -> bool:
        return self.state not in ("done", "applied")


class JobFinished(_TransientEvent, frozen=True, tag="job_finished"):
    """The background job that the call `call_id` started has ended. It can arrive between turns."""

    job_id: int
    call_id: str
    command: str
    exit_status: int | None  # None if the job was stopped


class PortForwarded(_TransientEvent, frozen=True, tag="port_forwarded"):
    """A server that listens on `port` in the sandbox is reachable at the user's 127.0.0.1:`host_port`."""

    port: int
    host_port: int


class ReviewFinished(_BaseEvent, frozen=True, tag="review_finished"):
    """The model has reviewed a diff. `target` is the argument with which `/diff` shows that diff."""

    target: str
    summary: str
    findings: tuple[ReviewFinding, ...] = ()


class Notice(_BaseEvent, frozen=True, tag="notice"):
    """A message that is shown to the user and not sent to the model."""

    text: str
    level: Literal["info", "warning", "error"] = "info"


class TurnFinished(_BaseEvent, frozen=True, tag="turn_finished"):
    reason: TurnEndReason
    error: str = ""
    withdrawn: bool = False  # failed before any reply, so the prompt moves from the history back to the input


class ConversationRewound(_BaseEvent, frozen=True, tag="rewound"):
    """The conversation was rewound to just before the turn `turn_id`."""

    turn_id: str


Event = (
    TurnStarted
    | SteeringMessageSent
    | Compacted
    | OutputMasked
    | ContextAdded
    | RequestStarted
    | TextDelta
    | ReasoningDelta
    | CallDelta
    | RequestFinished
    | Retrying
    | CallProposed
    | ApprovalRequested
    | ApprovalDecided
    | CallStarted
    | CallOutput
    | CallFinished
    | JobFinished
    | PortForwarded
    | ReviewFinished
    | Notice
    | TurnFinished
    | ConversationRewound
)
EventEmitter = Callable[[Event], None]
