"""Builds the timeline's steps, with their states and durations, from events."""

import time

from msgspec.structs import replace

from workbench.core import events
from workbench.core.approval import Approval
from workbench.core.events import AGENT_PURPOSE
from workbench.core.messages import AssistantMessage
from workbench.core.text import truncate_line
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.tui.render.timeline import TimelineRow
from workbench.tui.state.steps import CallStep, CommandIsolation, RequestStep, StepState, TimelineStep, TurnStep

_END_STATES: dict[str, StepState] = {"error": "failed", "cancelled": "cancelled"}
_PROGRESS_EVENT_TYPES = (events.RequestStarted, events.RequestFinished, events.CallFinished)


class TimelineState:
    """The turns, model requests and tool calls of a conversation, updated by `apply_event`."""

    def __init__(self) -> None:
        self.rows: list[TimelineRow] = []
        self.progress_count = 0  # monotonic; an increase means that cost or files may have changed
        self.pending_approvals: dict[str, Approval] = {}
        self._created_at = time.time()
        self._replayed_approval_ids: set[str] = set()
        self.clear()

    def clear(self) -> None:
        self.rows.clear()
        self.turns: list[TurnStep] = []
        self.context_metrics: RequestMetrics | None = None  # the latest measurement of context window usage
        self.reply_calls: list[CallStep] = []  # the tool calls of the latest reply, in order
        self.task_list_call: CallStep | None = None  # the call that set the task list
        self._calls: dict[tuple[str, str], CallStep] = {}  # unfinished calls, by (parent, call id)
        self._requests: dict[str, RequestStep] = {}
        self._command_calls: dict[str, CallStep] = {}  # by call id; a job can end long after its call
        self._finished_callers: dict[str, CallStep] = {}  # by call id; a background subagent outlasts its call

    @property
    def is_running(self) -> bool:
        return bool(self.turns) and not self.turns[-1].is_finished

    @property
    def is_command_running(self) -> bool:
        return any(step.isolation and step.state == "running" for step in self._calls.values())

    def list_unanswered_approvals(self) -> list[Approval]:
        """Return the pending approvals, except those replayed from an earlier launch."""
        return [approval for id, approval in self.pending_approvals.items() if id not in self._replayed_approval_ids]

    def apply_event(self, event: events.Event) -> None:
        self.progress_count += isinstance(event, _PROGRESS_EVENT_TYPES)
        match event:
            case events.CallDelta():
                self._get_or_add_reply_call(event.index, event.name).add_arguments(event.arguments)
            case events.CallOutput():
                self._calls[event.parent, event.call_id].add_output(event.text)
            case events.TurnStarted():
                self._drop_replayed_approvals()
                number, summary = len(self.turns) + 1, truncate_line(event.prompt, 200)
                self.turns.append(
                    TurnStep(id=event.id, number=number, prompt=event.prompt, summary=summary, is_internal=event.chore)
                )
                self._add_step(self.turns[-1]).set_state("running", event.at)
            case events.RequestStarted():
                self._start_request(event)
            case events.RequestFinished():
                self._finish_request(event)
            case events.CallProposed():
                self._propose_call(event)
            case events.ApprovalRequested():
                self.pending_approvals[event.approval.id] = event.approval
                if event.at < self._created_at:
                    self._replayed_approval_ids.add(event.approval.id)
                self._update_approval_steps(event.approval, event)
            case events.ApprovalDecided() if event.id in self.pending_approvals:
                self._update_approval_steps(self.pending_approvals.pop(event.id), event)
            case events.CallStarted():
                self._start_call(event)
            case events.JobFinished() if event.call_id in self._command_calls:
                self._command_calls[event.call_id].set_job_end(event)
            case events.CallFinished():
                self._finish_call(event)
            case events.Compacted() | events.OutputMasked() if self.context_metrics:
                self.context_metrics = replace(self.context_metrics, usage=TokenUsage(event.tokens_after))
            case events.TurnFinished():
                self._finish_turn(event)
            case events.ConversationRewound():
                self._rewind_to_turn(event.turn_id)

    def _add_step(self, step: TimelineStep, parent: str = "") -> TimelineStep:
        """Add a row for `step` and return the step. A subagent's steps are grouped below the call `parent`."""
        row_index = len(self.rows)
        if parent:
            step.is_nested, caller = True, self._get_caller(parent)
            row_index = next(index for index in reversed(range(row_index)) if self.rows[index].step is caller) + 1
            while row_index < len(self.rows) and self.rows[row_index].step.is_nested:
                row_index += 1
        self.rows.insert(row_index, TimelineRow(step))
        return step

    def _get_caller(self, call_id: str) -> CallStep:
        return self._calls.get(("", call_id)) or self._finished_callers[call_id]

    def _get_or_add_reply_call(self, index: int, name: str) -> CallStep:
        while len(self.reply_calls) <= index:
            self.reply_calls.append(CallStep(name=name))
            self._add_step(self.reply_calls[-1])
        step = self.reply_calls[index]
        step.name = name or step.name
        return step

    def _start_request(self, event: events.RequestStarted) -> None:
        self._requests[event.id] = RequestStep(purpose=event.purpose, provider=event.provider, model=event.model)
        self._add_step(self._requests[event.id], event.parent).set_state("running", event.at)
        if event.purpose == AGENT_PURPOSE and not event.parent:
            self.reply_calls = []

    def _finish_request(self, event: events.RequestFinished) -> None:
        step = self._requests.pop(event.id, None) or RequestStep(purpose=event.purpose, provider="", model="")
        message = event.message or AssistantMessage(())
        step.meter = event.meter
        step.note = event.error or ("" if event.purpose == AGENT_PURPOSE else truncate_line(message.text, 400))
        step.set_state(_END_STATES.get(event.stop, "done"), event.at)
        if self.is_running:
            self.turns[-1].request_metrics.append(event.meter)
        if event.parent:
            self._get_caller(event.parent).add_request_metrics(event.meter)
            for call in message.calls:
                self._calls[event.parent, call.id] = CallStep(name=call.name, arguments=call.arguments)
                self._add_step(self._calls[event.parent, call.id], event.parent)
        elif event.purpose == AGENT_PURPOSE:
            self.context_metrics = event.meter if event.meter.usage.input_tokens else self.context_metrics
            self._match_calls(message, event.at)

    def _match_calls(self, message: AssistantMessage, at: float) -> None:
        for index, call in enumerate(message.calls):
            self._calls["", call.id] = self._get_or_add_reply_call(index, call.name)
            self._calls["", call.id].arguments = call.arguments
        for unfinished in self.reply_calls[len(message.calls) :]:
            unfinished.set_state("cancelled", at)
        del self.reply_calls[len(message.calls) :]

    def _propose_call(self, event: events.CallProposed) -> None:
        if (
            event.parent,
            event.call_id,
        ) not in self._calls:  # a shell command that the user ran, so not part of a reply
            self.reply_calls = []
            self._calls["", event.call_id] = self._get_or_add_reply_call(0, event.name)
        step = self._calls[event.parent, event.call_id]
        step.name, step.summary, step.arguments = event.name, event.summary, event.arguments or step.arguments
        step.set_state("proposed", event.at)

    def _start_call(self, event: events.CallStarted) -> None:
        step = self._calls[event.parent, event.call_id]
        step.has_started = True
        if step.verb == "run":
            sandboxed_isolation: CommandIsolation = "trial" if event.trial else "live"
            step.isolation = sandboxed_isolation if event.sandboxed else "outside"
            self._command_calls[event.call_id] = step
        step.set_state("running", event.at)

    def _update_approval_steps(self, approval: Approval, event: events.Event) -> None:
        """Update the states of the turn and the calls of `approval`. For a job's approval, they may have finished."""
        if self.is_running:
            self.turns[-1].set_state("waiting" if self.pending_approvals else "running", event.at)
        for call_id in approval.call_ids:
            if not (step := self._calls.get((event.parent, call_id))):
                continue
            step.diffs = tuple(diff for diff in approval.diffs if step.has_started or diff.path == step.summary)
            if any(call_id in pending.call_ids for pending in self.pending_approvals.values()):
                step.set_state("waiting", event.at)
            else:
                step.set_state("running" if step.has_started else "proposed", event.at)

    def _finish_call(self, event: events.CallFinished) -> None:
        step = self._calls.pop((event.parent, event.call_id))
        step.output, step.images = event.display_text, event.images
        if event.state != "denied":  # a denied edit still shows what was proposed
            step.diffs = event.diffs
        step.set_state(event.state, event.at)
        self.turns[-1].diffs += event.diffs
        if step.verb == "agent":
            self._finished_callers[event.call_id] = step
        if step.verb == "tasks" and event.state == "done":
            self.task_list_call = step

    def _finish_turn(self, event: events.TurnFinished) -> None:
        """End the current turn, and cancel steps that have no finish event because the process was killed."""
        for step in (*self._requests.values(), *self._calls.values()):
            step.set_state("cancelled", event.at)
        self._requests.clear()
        self._calls.clear()
        self._drop_replayed_approvals()
        self.turns[-1].set_state(_END_STATES.get(event.reason, "done"), event.at)

    def _drop_replayed_approvals(self) -> None:
        """Forget the approvals that a killed process left open. A running job's approval outlives its turn."""
        self.pending_approvals = {approval.id: approval for approval in self.list_unanswered_approvals()}
        self._replayed_approval_ids.clear()

    def _rewind_to_turn(self, turn_id: str) -> None:
        turn = next(turn for turn in self.turns if turn.id == turn_id)
        del self.rows[next(index for index, row in enumerate(self.rows) if row.step is turn) :]
        del self.turns[turn.number - 1 :]
        self.task_list_call = None
        requests = (row.step for row in reversed(self.rows) if isinstance(row.step, RequestStep))
        self.context_metrics = next(
            (step.meter for step in requests if step.purpose == AGENT_PURPOSE and not step.is_nested), None
        )
