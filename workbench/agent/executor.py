"""Executes a model's tool calls: prepares each action, evaluates the policy, requests approval and runs it."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

from msgspec.structs import replace

from workbench.agent.edit_batch import DIAGNOSTICS_TIMEOUT_S, EditBatch
from workbench.agent.observer import TurnObserver
from workbench.agent.thread_pools import run_in_parallel
from workbench.agent.tool_calls import build_approval, format_denial, format_refusal, prepare_action
from workbench.agent.turn import AgentTurn
from workbench.core.actions import (
    Action,
    ActionResult,
    CallContext,
    CommandAction,
    EditAction,
    EditGroup,
    FetchAction,
    InvokeAction,
    ReadAction,
    split_action,
)
from workbench.core.approval import Decision, PolicyDecision
from workbench.core.commands import PendingChanges
from workbench.core.diffs import FileDiff
from workbench.core.errors import Cancelled, WorkbenchError, log_traceback
from workbench.core.events import CallEndState, CallFinished, CallOutput, CallProposed, CallStarted, Notice
from workbench.core.hints import get_hints, join_text, to_plain_text, transform_segments
from workbench.core.messages import ImageAttachment, ToolCall
from workbench.core.output_limit import MAX_OUTPUT_CHARS, compute_output_limit
from workbench.core.text import replace_lone_surrogates, sanitize_text, truncate_output
from workbench.core.tool import Tool
lazy from workbench.agent.host_approvals import HostApprover
lazy from workbench.agent.trial_review import ReviewOutcome, TrialReview
lazy from workbench.workspace.checkpoints.snapshot_recording import SnapshotRecording
lazy from workbench.workspace.edit.staged_change import StagedChange

PolicyEvaluator = Callable[[str, Action], PolicyDecision]
RunnableAction = ReadAction | CommandAction | FetchAction | InvokeAction
MAX_RESULT_CHARS = MAX_OUTPUT_CHARS + 20_000  # the built-in tools truncate their own output, and add notes to it


class ToolExecutor:
    def __init__(
        self,
        tools: Sequence[Tool],
        evaluate_policy: PolicyEvaluator,
        turn: AgentTurn,
        observers: Sequence[TurnObserver] = (),
    ) -> None:
        self._observers = observers
        self._tools = {tool.name: tool for tool in tools}
        self._evaluate_policy = evaluate_policy
        self._turn = turn
        self._results: dict[str, CallFinished] = {}
        self._actions: dict[str, Action | EditGroup] = {}
        self._snapshot_recordings: dict[str, list[SnapshotRecording]] = {}  # by call id, one for each step

    def execute_calls(self, calls: Sequence[ToolCall], is_truncated: bool) -> list[CallFinished]:
        """Execute `calls` and return their results. Every call gets exactly one result, even on cancellation.

        `is_truncated` is true if the reply that contains the calls reached the output limit.
        """
        self._results, self._actions = {}, {}
        try:
            self._execute_in_order(calls, is_truncated)
        finally:
            for call in calls:
                if call.id not in self._results:
                    self._finish_call(call, "cancelled", "Cancelled by the user before it finished.")
        return [self._results[call.id] for call in calls]

    def _execute_in_order(self, calls: Sequence[ToolCall], is_truncated: bool) -> None:
        """Execute `calls`, batching reads and edits until a call that could depend on them.

        A read that follows an edit runs after the edit is written.
        """
        batch = EditBatch(self._turn, self._finish_call, self._collect_diagnostics)
        reads_before_edits: list[tuple[ToolCall, ReadAction]] = []
        reads_after_edits: list[tuple[ToolCall, ReadAction]] = []

        def flush_pending() -> None:
            self._run_parallel_reads(reads_before_edits)
            batch.approve_and_commit()
            self._run_parallel_reads(reads_after_edits)
            batch.unreported_reads.update(
                read.location.path for _, read in (*reads_before_edits, *reads_after_edits) if read.location
            )
            reads_before_edits.clear()
            reads_after_edits.clear()

        for model_call in calls:
            call, action = self._prepare_call(model_call, is_truncated)
            if isinstance(action, CommandAction | FetchAction | InvokeAction):
                flush_pending()
            if action:
                call, action = self._revise_call(call, action)
            match action:
                case EditAction() | EditGroup():
                    edits = action.edits if isinstance(action, EditGroup) else [action]
                    batch.stage_edits(call, ((edit, self._evaluate_call(call, edit)) for edit in edits))
                case ReadAction():
                    (reads_after_edits if batch.pending_edits else reads_before_edits).append((call, action))
                case CommandAction() | FetchAction() | InvokeAction():
                    if policy_decision := self._authorize_call(call, action):
                        self._run_action(call, action, policy_decision)
        flush_pending()

    def _prepare_call(self, model_call: ToolCall, is_truncated: bool) -> tuple[ToolCall, Action | EditGroup | None]:
        """Return `model_call` with any alias translated, and its action or None if it is invalid."""
        self._turn.cancel.raise_if_cancelled()
        try:
            call, action = prepare_action(model_call, self._tools, is_truncated)
        except Exception as error:
            self._finish_call(model_call, "failed", _describe_error(error))
            return model_call, None
        self._actions[call.id] = action
        self._turn.emit(CallProposed(call.id, call.name, replace_lone_surrogates(action.summary)))
        return call, action

    def _revise_call(self, call: ToolCall, action: Action | EditGroup) -> tuple[ToolCall, Action | EditGroup | None]:
        """Return `call` and `action`, or an observer's replacement. Its action is None if it is invalid."""
        for observer in self._observers:
            if revised_call := observer.revise_call(self._turn, call, action):
                try:
                    call, action = prepare_action(revised_call, self._tools, is_truncated=False)
                except Exception as error:
                    self._finish_call(call, "denied", f"The rewritten call is invalid. {_describe_error(error)}")
                    return call, None
                self._actions[call.id] = action
                summary = replace_lone_surrogates(action.summary)
                self._turn.emit(CallProposed(call.id, call.name, summary, call.arguments))
        return call, action

    def _run_parallel_reads(self, reads: Sequence[tuple[ToolCall, ReadAction]]) -> None:
        permitted = [(call, read, decision) for call, read in reads if (decision := self._authorize_call(call, read))]
        run_in_parallel([partial(self._run_action, *read) for read in permitted])

    def _evaluate_call(self, call: ToolCall, action: Action) -> PolicyDecision:
        decision = self._evaluate_policy(call.name, action)
        refusal_reasons = (observer.before_call(self._turn, call, action) for observer in self._observers)
        if decision.ruling != "refuse" and (refusal_reason := next(filter(None, refusal_reasons), "")):
            return PolicyDecision("refuse", refusal_reason)
        for observer in self._observers:
            if decision.ruling != "refuse":
                decision = observer.revise_decision(self._turn, call, action, decision)
        return decision

    def _authorize_call(self, call: ToolCall, action: RunnableAction, result_prefix: str = "") -> PolicyDecision | None:
        """Return the policy decision if `action` may run. Otherwise finish `call` as denied and return None."""
        self._turn.cancel.raise_if_cancelled()
        policy_decision = self._evaluate_call(call, action)
        if policy_decision.ruling == "refuse":
            self._finish_call(call, "denied", result_prefix + format_refusal(policy_decision))
        elif (
            policy_decision.ruling == "ask"
            and not (decision := self._turn.request_approval(build_approval(call, action, policy_decision))).approved
        ):
            self._finish_call(call, "denied", result_prefix + format_denial(decision))
        else:
            return policy_decision
        return None

    def _run_action(self, call: ToolCall, action: RunnableAction, decision: PolicyDecision) -> None:
        turn = self._turn
        turn.cancel.raise_if_cancelled()
        turn.emit(CallStarted(call.id, decision.sandboxed, decision.trial))
        host_approver = self._create_host_approver(call, action, decision)
        recorder = None if decision.read_only or decision.trial else turn.recorder
        context = CallContext(
            turn.cancel,
            lambda text: turn.emit(CallOutput(call.id, text)),
            decision.sandboxed,
            call.id,
            decision.trial,
            host_approver.authorize_host if host_approver else None,
            partial(turn.start_recording, call_ids=(call.id,)) if recorder else None,
            decision.reads_no_secret,
            compute_output_limit(metrics.context_window if (metrics := turn.history.last_metrics) else None),
            frozenset(self._tools),
            turn.request_approval,
        )
        try:
            with ExitStack() as stack:
                if recorder and isinstance(action, InvokeAction):
                    recording = stack.enter_context(recorder.record_unobserved_changes())
                    self._snapshot_recordings.setdefault(call.id, []).append(recording)
                result = action.run(context)
        except Cancelled:
            raise
        except Exception as error:
            self._finish_call(call, "failed", _describe_error(error))
            return
        outcome = ActionResult.from_result(result)
        if outcome.next_action is None or isinstance(outcome.next_action, EditAction) or turn.cancel.is_cancelled:
            self._finish_run(call, action, outcome, list(host_approver.denials) if host_approver else [])
        elif next_decision := self._authorize_call(
            call, outcome.next_action, result_prefix=outcome.text + "\n\nThe next step: "
        ):
            self._run_action(call, outcome.next_action, next_decision)

    def _create_host_approver(
        self, call: ToolCall, action: RunnableAction, decision: PolicyDecision
    ) -> HostApprover | None:
        """Return the approver of the connections of `action`, or None if it gets no network through the sandbox."""
        if isinstance(action, CommandAction) and decision.sandboxed and not decision.offline and self._turn.policy:
            return HostApprover(self._turn, self._turn.policy, call.id, action.command, decision.trial)
        return None

    def _finish_run(
        self, call: ToolCall, action: RunnableAction, outcome: ActionResult, host_denials: Sequence[str]
    ) -> None:
        """Finish `call` with the `outcome` of `action`, after the review of any changes that it has pending."""
        review = self._review_changes(call, action, outcome.pending_changes)
        state: CallEndState = "done"
        if outcome.is_error or review.has_failed:
            state = "cancelled" if self._turn.cancel.is_cancelled else "failed"
        elif review.is_denied or host_denials:
            state = "denied"
        lines = [outcome.text, *(f"[{denial}]" for denial in host_denials), *review.notes]
        if review.text_changes:
            lines.append(self._collect_diagnostics(review.text_changes, time.monotonic() + DIAGNOSTICS_TIMEOUT_S))
        text = join_text(lines, "\n")
        self._finish_call(call, state, text, (*outcome.diffs, *review.diffs), outcome.images, has_run=True)

    def _review_changes(self, call: ToolCall, action: RunnableAction, pending: PendingChanges | None) -> ReviewOutcome:
        """Review and apply a trial's `pending` changes, and discard the rest."""
        if not pending:
            return ReviewOutcome()
        with closing(pending):
            if not (policy := self._turn.policy):
                return ReviewOutcome(["[Its changes to files were discarded]"])
            review = TrialReview(policy, pending, self._turn.recorder)
            denial_reasons = (observer.before_trial_changes(self._turn) for observer in self._observers)
            if review.has_changes and (denial_reason := next(filter(None, denial_reasons), "")):
                return ReviewOutcome([f"[Its changes to files were discarded. {denial_reason}]"], is_denied=True)
            approval = review.build_approval((call.id,), action.summary)
            decision = self._turn.request_approval(approval) if approval else Decision(approved=True)
            self._turn.cancel.raise_if_cancelled()
            return review.apply_decision(decision)

    def _finish_call(
        self,
        call: ToolCall,
        state: CallEndState,
        result: str,
        diffs: tuple[FileDiff, ...] = (),
        images: tuple[ImageAttachment, ...] = (),
        has_run: bool = False,
    ) -> None:
        text = truncate_output(transform_segments(result, sanitize_text), MAX_RESULT_CHARS)
        recordings = self._snapshot_recordings.pop(call.id, ())
        snapshot_diffs = (diff for recording in recordings for diff in recording.writes.diffs)
        finished = CallFinished(call.id, state, to_plain_text(text), (*diffs, *snapshot_diffs), images, get_hints(text))
        action = self._actions.get(call.id)
        if state != "denied":  # a command can run and then have a host or its changes denied
            has_run = not finished.is_error or (state == "failed" and not isinstance(action, EditAction | EditGroup))
        if action and has_run and (observer_output := self._notify_call_end(call, action, finished)):
            text = text + "\n\n" + transform_segments(observer_output, sanitize_text)
            finished = replace(finished, result=to_plain_text(text), hints=get_hints(text))
        self._results[call.id] = finished
        self._turn.emit(finished)

    def _notify_call_end(self, call: ToolCall, action: Action | EditGroup, finished: CallFinished) -> str:
        """Call each observer's `after_call`, once for each file of an `EditGroup`, and join the returned texts."""

        def notify_observers(part: Action) -> str:
            return self._collect_observer_output(lambda observer: observer.after_call(self._turn, call, part, finished))

        parts = {part.summary: part for part in split_action(action)}
        return join_text(map(notify_observers, parts.values()), "\n\n")

    def _collect_diagnostics(self, changes: Sequence[StagedChange], deadline: float) -> str:
        return self._collect_observer_output(lambda observer: observer.after_edits(self._turn, changes, deadline))

    def _collect_observer_output(self, call_observer: Callable[[TurnObserver], str]) -> str:
        """Apply `call_observer` to each observer and join the returned texts.

        An observer's exception is not propagated, because the tool call has already run and must keep its result.
        """
        outputs = []
        for observer in self._observers:
            try:
                outputs.append(call_observer(observer))
            except Cancelled:
                continue
            except Exception as error:
                self._turn.emit(Notice(f"{type(observer).__name__} failed: {_describe_error(error)}", "warning"))
        return join_text(outputs, "\n\n")


def _describe_error(error: Exception) -> str:
    if isinstance(error, WorkbenchError):
        return str(error)
    log_traceback("A tool failed", error)
    return f"{type(error).__name__}: {error}"
