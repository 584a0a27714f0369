"""Stages the edits of one reply, requests one approval for them, and reports the applied changes to the model."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from workbench.agent.tool_calls import format_denial, format_refusal
from workbench.agent.turn import AgentTurn
from workbench.core.actions import EditAction
from workbench.core.approval import Approval, Decision, PolicyDecision
from workbench.core.diffs import FileDiff
from workbench.core.errors import ToolError, WorkbenchError
from workbench.core.events import CallEndState, CallStarted, Notice
from workbench.core.hints import join_text, mark_hint
from workbench.core.messages import ToolCall
from workbench.core.text import generate_id
lazy from workbench.workspace.edit.staged_change import StagedChange
lazy from workbench.workspace.edit.staging import QUOTING_OPERATIONS, ModelCall, StagingArea

FinishCallback = Callable[[ToolCall, CallEndState, str, tuple[FileDiff, ...]], None]
type DiagnosticsCallback = Callable[[Sequence[StagedChange], float], str]
DIAGNOSTICS_TIMEOUT_S = 1.5  # for all the edits of one reply
_WRITE_LOCK = threading.Lock()  # subagents share one recorder, so `retract_edit` must follow its `record_edit`
_STATES_BY_SIGNIFICANCE: tuple[CallEndState, ...] = ("applied", "failed", "denied", "done")
_ALTERED_EDIT_MESSAGE = "The user altered this change. The result of the file's last applied edit says how."
_DROPPED_EDIT_MESSAGE = "The user dropped this edit, and kept others to the same file."
_PARTIAL_EDIT_TEMPLATE = "{path} was changed, but not as you proposed.\n{review}\nAny other hunks were applied."


class _PendingEdit(NamedTuple):
    call: ToolCall
    verdict: PolicyDecision
    report: str


class _EditOutcome(NamedTuple):
    """The result of one edit. A call with several edits has the most significant of their states."""

    state: CallEndState
    text: str
    diffs: tuple[FileDiff, ...] = ()


class EditBatch:
    def __init__(self, turn: AgentTurn, finish_call: FinishCallback, collect_diagnostics: DiagnosticsCallback) -> None:
        self._turn = turn
        self._finish_call = finish_call
        self._collect_diagnostics = collect_diagnostics
        self._diagnostics_timeout_s = DIAGNOSTICS_TIMEOUT_S
        # Files that are recorded as read, although the model has not yet received the result.
        self.unreported_reads: set[Path] = set()
        self.pending_edits: dict[Path, list[_PendingEdit]] = {}
        self._outcomes: dict[str, tuple[ToolCall, list[_EditOutcome]]] = {}  # by call id

    @cached_property
    def _staging_area(self) -> StagingArea:
        return StagingArea()

    def stage_edits(self, call: ToolCall, evaluated_edits: Iterable[tuple[EditAction, PolicyDecision]]) -> None:
        """Stage all the edits of `call`, or else none and finish `call`."""
        edits = []
        for edit, decision in evaluated_edits:
            if decision.ruling == "refuse":
                self._finish_call(call, "denied", format_refusal(decision), ())
                return
            edits.append((edit, decision))
        model_call = ModelCall(call.id, self._turn.history.get_context_ids())
        try:
            with self._staging_area.stage_atomically():
                reports = [self._stage_edit(model_call, edit, decision) for edit, decision in edits]
        except ToolError as error:
            scope_note = "None of the call's edits was applied." if len(edits) > 1 else ""
            self._finish_call(call, "failed", join_text([str(error), scope_note], "\n"), ())
            return
        for (edit, decision), report in zip(edits, reports, strict=True):
            self.pending_edits.setdefault(edit.location.path, []).append(_PendingEdit(call, decision, report))

    def approve_and_commit(self) -> None:
        """Request approval for the staged files that require it, and write the approved changes."""
        if not self.pending_edits:
            return
        changes = {change.location.path: change for change in self._staging_area.list_pending_changes()}
        for path, edits in self.pending_edits.items():
            if path not in changes:
                self._add_outcome(edits, "done", "Nothing changed: the file already reads that way.")
        groups = self._group_changes(changes.values())
        reviewed_groups = [group for group in groups if _filter_ask_decisions(self._list_edits(group))]
        decision = Decision(approved=True)
        if reviewed_changes := [change for group in reviewed_groups for change in group]:
            decision = self._turn.request_approval(self._build_approval(reviewed_changes))
        self._turn.cancel.raise_if_cancelled()
        applied: list[StagedChange] = []
        for group in groups:
            is_reviewed = group in reviewed_groups
            applied += (written := self._apply_group(group, decision if is_reviewed else Decision(approved=True)))
            for change in written:
                if change.warning and not is_reviewed:
                    self._turn.emit(Notice(change.warning, "warning"))
        diagnostics = self._run_diagnostics(applied) if applied else ""
        for change in applied:
            self._report_applied_change(change, diagnostics if change is applied[-1] else "")
        self._finish_calls()
        self.pending_edits = {}
        self._staging_area.discard_pending()

    def _stage_edit(self, call: ModelCall, edit: EditAction, decision: PolicyDecision) -> str:
        try:
            if edit.location.path in self.unreported_reads and not isinstance(edit.operation, QUOTING_OPERATIONS):
                message = "Not run: you have not yet seen what this reply read from the file. Send it again."
                raise ToolError(mark_hint(message, "Not run: the model has not read the file yet."))
            return self._staging_area.stage_edit(edit, call)
        except ToolError:
            if not decision.private:
                raise
        advice = mark_hint(" Read the file first, which the user must approve.")
        raise ToolError(f"The edit does not fit {edit.location.label}." + advice)

    def _list_edits(self, changes: Iterable[StagedChange]) -> list[_PendingEdit]:
        return [edit for change in changes for edit in self.pending_edits[change.location.path]]

    def _group_changes(self, changes: Iterable[StagedChange]) -> list[list[StagedChange]]:
        """Partition `changes` so that the files of one call, which are written all or nothing, are in one group."""
        groups: list[tuple[set[str], list[StagedChange]]] = []
        for change in changes:
            call_ids, members = {edit.call.id for edit in self._list_edits([change])}, [change]
            for group in [group for group in groups if not call_ids.isdisjoint(group[0])]:
                groups.remove(group)
                call_ids, members = call_ids | group[0], [*group[1], *members]
            groups.append((call_ids, members))
        return [members for _, members in groups]

    def _build_approval(self, changes: Sequence[StagedChange]) -> Approval:
        edits = self._list_edits(changes)
        ask_decisions = _filter_ask_decisions(edits)
        reasons = dict.fromkeys(verdict.reason for verdict in ask_decisions)
        rules = dict.fromkeys(rule for verdict in ask_decisions for rule in verdict.rules)
        return Approval(
            generate_id(),
            "edit",
            call_ids=tuple(dict.fromkeys(edit.call.id for edit in edits)),
            verdict=PolicyDecision("ask", " ".join(list(reasons)[:5]), rules=tuple(rules)),
            diffs=tuple(change.diff for change in changes),
            warnings=tuple(change.warning for change in changes if change.warning),
        )

    def _apply_group(self, changes: Sequence[StagedChange], decision: Decision) -> list[StagedChange]:
        """Write the hunks of `changes` that `decision` approves, and return the applied changes."""
        choices = {change.location.path: decision.choices.get(change.diff.path, (True,)) for change in changes}
        rejected_paths = {path for path in choices if not decision.approved or set(choices[path]) == {False}}
        accepted = []
        for change in changes:
            if rejected_paths.isdisjoint([change.location.path, change.move_target]):
                accepted.append(change)
            elif rejected_paths == choices.keys():
                self._add_outcome(self._list_edits([change]), "denied", format_denial(decision))
            else:
                self._add_outcome(self._list_edits([change]), "denied", f"The user left {change.diff.path} as it was.")
        for call_id in dict.fromkeys(edit.call.id for edit in self._list_edits(accepted)):
            self._turn.emit(CallStarted(call_id))
        try:
            applied = [change.apply_hunk_choices(choices[change.location.path]) for change in accepted]
            self._commit_changes(applied)
        except WorkbenchError as error:
            self._add_outcome(self._list_edits(accepted), "failed", str(error))
            return []
        return applied

    def _run_diagnostics(self, applied: Sequence[StagedChange]) -> str:
        deadline = time.monotonic() + self._diagnostics_timeout_s
        diagnostics = self._collect_diagnostics(applied, deadline)
        self._diagnostics_timeout_s = deadline - time.monotonic()
        return diagnostics

    def _report_applied_change(self, change: StagedChange, diagnostics: str) -> None:
        edits = self._list_edits([change])
        *earlier, last = [edit for index, edit in enumerate(edits) if index not in change.dropped_edit_indexes] or edits
        self._add_outcome([edit for edit in edits if edit not in (*earlier, last)], "denied", _DROPPED_EDIT_MESSAGE)
        for edit in earlier:
            self._add_outcome([edit], "applied", _ALTERED_EDIT_MESSAGE if change.review_feedback else edit.report)
        report = (
            _PARTIAL_EDIT_TEMPLATE.format(path=change.diff.path, review=change.review_feedback)
            if change.review_feedback
            else last.report
        )
        report = f"{report} {change.warning}".strip()
        self._add_outcome([last], "applied", f"{report}\n\n{diagnostics}".strip(), (change.diff,))

    def _commit_changes(self, changes: Sequence[StagedChange]) -> None:
        """Write `changes` to disk, recording them first so that they can be undone if the process is killed."""
        recorder = self._turn.recorder
        with _WRITE_LOCK, ExitStack() as on_failure:
            if recorder:
                recorder.record_edit(*changes)
                on_failure.callback(recorder.retract_edit, *changes)
            self._staging_area.commit_change(*changes)
            on_failure.pop_all()

    def _add_outcome(
        self, edits: Iterable[_PendingEdit], state: CallEndState, text: str, diffs: tuple[FileDiff, ...] = ()
    ) -> None:
        for edit in edits:
            self._outcomes.setdefault(edit.call.id, (edit.call, []))[1].append(_EditOutcome(state, text, diffs))

    def _finish_calls(self) -> None:
        outcomes_by_call, self._outcomes = self._outcomes, {}
        for call, outcomes in outcomes_by_call.values():
            state = min((outcome.state for outcome in outcomes), key=_STATES_BY_SIGNIFICANCE.index)
            text = join_text(dict.fromkeys(outcome.text for outcome in outcomes), "\n")
            self._finish_call(call, state, text, tuple(diff for outcome in outcomes for diff in outcome.diffs))


def _filter_ask_decisions(edits: Sequence[_PendingEdit]) -> list[PolicyDecision]:
    return [edit.verdict for edit in edits if edit.verdict.ruling == "ask"]
