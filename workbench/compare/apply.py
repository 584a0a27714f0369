"""Applying a candidate's changes to the workspace and, for the winner, adding its turns to the conversation."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from workbench.compare.candidate import CandidateRun
from workbench.compare.comparison import Comparison
from workbench.compare.model_driver import strip_reasoning
from workbench.core import events
from workbench.core.approval import Approval, PolicyDecision
from workbench.core.diffs import HunkChoice
from workbench.core.text import format_name_list, generate_id, replace_lone_surrogates, sanitize_text
from workbench.workspace.merge_plan import MergePlan, MergeResult

_MAX_LISTED_PATHS = 30
_MAX_DIFF_CHARS = 4_000


class PendingMerge:
    """A candidate's changes merged with the current workspace, but not yet written."""

    def __init__(self, comparison: Comparison, candidate: CandidateRun) -> None:
        self._comparison, self._candidate = comparison, candidate
        self._session = session = comparison.session
        self.merge_plan = MergePlan(
            session.root, candidate.changes.values(), session.tool_environment.policy.should_hide_path
        )

    @property
    def approval(self) -> Approval:
        warnings = [f"{path} is deselected: {reason}." for path, reason in self.merge_plan.conflicts.items()]
        if changed_tests := self._candidate.changed_tests:
            warnings.append(f"It changed tests or their settings: {_format_paths(changed_tests)}.")
        if (check_result := self._candidate.check_result) and (check_result.needs_review or not check_result.passed):
            warnings.append(f"Check: {check_result.status_text}.")
        if not self._candidate.completed:
            warnings.append(f"It did not finish: {self._candidate.outcome}.")
        return Approval(
            generate_id(), "edit", verdict=PolicyDecision("ask"), diffs=self.merge_plan.diffs, warnings=tuple(warnings)
        )

    def apply_as_winner(self, choices: Mapping[str, Sequence[HunkChoice]]) -> MergeResult:
        """Apply the hunks selected in `choices`, add the candidate's turns to the conversation, and end the
        comparison.
        """
        conversation = self._session.conversation
        turns = list(_iter_adopted_events(self._candidate.events))
        last_turn = next(event for event in reversed(turns) if isinstance(event, events.TurnStarted))
        merge_result, warning = self._apply_merge(choices, last_turn.id, last_turn.prompt)
        for event in turns:
            conversation.add_event(event)
        self._comparison.select_winner(self._candidate)
        if self._candidate.changes:
            self._notify_model(
                "Kept", "The work above was done in a copy of the project, and the user chose it.", merge_result
            )
        self._emit_warning(warning)
        return merge_result

    def apply_files(self, choices: Mapping[str, Sequence[HunkChoice]]) -> MergeResult:
        """Apply the hunks selected in `choices` without selecting a winner or adding the candidate's turns."""
        merge_result, warning = self._apply_merge(
            choices, generate_id(), f"Files from a comparison: {self._comparison.prompts[0]}"
        )
        if merge_result.applied or merge_result.partially_applied:
            applied_result = MergeResult(merge_result.applied, merge_result.partially_applied)
            self._notify_model(
                "Files taken", "The user took changes that another agent made in a copy of the project.", applied_result
            )
        self._emit_warning(warning)
        return merge_result

    def _apply_merge(
        self, choices: Mapping[str, Sequence[HunkChoice]], turn_id: str, title: str
    ) -> tuple[MergeResult, str]:
        recorder = self._session.journal.create_turn_recorder(self._session.conversation.id, turn_id, title)
        return self.merge_plan.apply(choices, recorder), recorder.warning

    def _notify_model(self, label: str, introduction: str, merge_result: MergeResult) -> None:
        source = f"from {self._comparison.get_display_name(self._candidate)}"
        self._session.conversation.add_event(
            events.ContextAdded(f"{label} {source}", _format_merge_summary(introduction, merge_result))
        )

    def _emit_warning(self, warning: str) -> None:
        if warning:
            self._session.conversation.add_event(events.Notice(warning, "warning"))


def _iter_adopted_events(turns: Sequence[events.Event]) -> Iterator[events.Event]:
    """Yield the events of `turns` to add to the conversation.

    Approvals are omitted because they are already decided, and compaction and masking because they apply to a
    different history.
    """
    for event in turns:
        if isinstance(event, events.RequestFinished) and event.message:
            yield replace(event, message=strip_reasoning(event.message))
        elif not isinstance(
            event, events.ApprovalRequested | events.ApprovalDecided | events.Compacted | events.OutputMasked
        ):
            yield event


def _format_merge_summary(introduction: str, merge_result: MergeResult) -> str:
    lines = [introduction]
    if merge_result.applied:
        lines.append(f"Applied to the project in full: {_format_paths(merge_result.applied)}.")
    for path, diff in list(merge_result.partially_applied.items())[:_MAX_LISTED_PATHS]:
        changed = "".join(line for hunk in diff.hunks for line in hunk.lines)[:_MAX_DIFF_CHARS]
        lines.append(
            f"{path} was merged with the user's edits or partly applied. These changes were applied:\n{changed}"
        )
    if merge_result.declined:
        lines.append(f"The user left out the changes to: {_format_paths(merge_result.declined)}.")
    lines += [
        f"{path} was not changed: {reason}." for path, reason in list(merge_result.failures.items())[:_MAX_LISTED_PATHS]
    ]
    return sanitize_text("\n".join([*lines, "Read a file again before you edit it."]))


def _format_paths(paths: Sequence[str]) -> str:
    return replace_lone_surrogates(format_name_list(paths, _MAX_LISTED_PATHS))
