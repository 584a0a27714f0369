"""Checks a trial's changes against the policy, asks the user about them, and applies the accepted ones."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from msgspec.structs import replace

from workbench.core.approval import Approval, Decision, PermissionMode, PolicyDecision
from workbench.core.commands import FileType, PendingChanges
from workbench.core.diffs import DiffExcerpt, FileDiff, HunkChoice
from workbench.core.errors import ToolError, WorkbenchError
from workbench.core.hints import mark_hint
from workbench.core.text import format_name_list, generate_id
from workbench.workspace.edit.staged_change import StagedChange
lazy from workbench.agent.review_entries import EntryBuilder, ReviewEntry
lazy from workbench.policy.policy import PermissionPolicy
lazy from workbench.workspace.changes.apply import apply_change
lazy from workbench.workspace.changes.content_store import MEMORY_STORE
lazy from workbench.workspace.checkpoints.recorder import TurnRecorder

_MAX_LISTED_PATHS = 20
_CONFLICT_REASON = "Someone else changed these after the command started."


@dataclass
class ReviewOutcome:
    """What a review applied, and the report for the model."""

    notes: list[str] = field(default_factory=list)
    diffs: list[FileDiff] = field(default_factory=list)
    text_changes: list[StagedChange] = field(default_factory=list)  # for diagnostics
    is_denied: bool = False  # the user or a rule denied some of the changes
    has_failed: bool = False  # some accepted changes could not be written


class TrialReview:
    """The review of `pending`, which the caller closes. With `always_asks`, the permission mode decides nothing."""

    def __init__(
        self,
        policy: PermissionPolicy,
        pending: PendingChanges,
        recorder: TurnRecorder | None,
        always_asks: bool = False,
    ) -> None:
        self._policy, self._pending, self._recorder, self._always_asks = policy, pending, recorder, always_asks
        self._unapplied_labels: dict[str, list[str]] = defaultdict(list)  # by reason
        self._outcome = ReviewOutcome()
        builder = EntryBuilder(policy.workspace)
        self._all_entries = builder.build_entries(pending.read_write_set())
        self._implied_directories = builder.implied_directories
        self._entries: list[ReviewEntry] = []  # those that may be applied
        if policy.mode == PermissionMode.PLAN and not always_asks:
            self._skip_entries(self._all_entries, "Plan mode discards a command's changes.")
        else:
            self._entries = self._drop_conflicts(self._evaluate_entries(self._all_entries))

    @property
    def has_changes(self) -> bool:
        """Whether the trial changed any path that may be applied."""
        return bool(self._entries)

    def build_approval(self, call_ids: tuple[str, ...] = (), command: str = "") -> Approval | None:
        """Return the question about the changes that `command` made, or None if none needs approval."""
        if not (entries := [entry for entry in self._entries if entry.verdict.ruling == "ask"]):
            return None
        # A reason that no rule can remove, such as a protected path, comes first.
        verdicts = sorted((entry.verdict for entry in entries), key=lambda verdict: bool(verdict.rules))
        reasons = list(dict.fromkeys(verdict.reason for verdict in verdicts if verdict.reason))
        rules = dict.fromkeys(rule for verdict in verdicts for rule in verdict.rules) if verdicts[0].rules else ()
        verdict = PolicyDecision("ask", " ".join(reasons[:5]), rules=tuple(rules), sandboxed=True, trial=True)
        diffs = tuple(entry.diff for entry in entries)
        return Approval(generate_id(), "edit", call_ids, command, verdict, diffs)

    def apply_decision(self, decision: Decision) -> ReviewOutcome:
        """Apply the changes that the policy allows or `decision` accepts."""
        self._apply_entries(self._drop_blocked_entries(list(self._select_entries(decision)), self._all_entries))
        outcome = self._outcome
        outcome.diffs = list(map(DiffExcerpt().limit_diff, outcome.diffs))
        applied = [f"{diff.path} ({diff.status})" for diff in outcome.diffs]
        outcome.notes[:0] = [
            *(
                [mark_hint(f"[Applied to the project: {format_name_list(applied, _MAX_LISTED_PATHS)}]")]
                if applied
                else []
            ),
            *(
                f"[Not applied: {format_name_list(labels, _MAX_LISTED_PATHS)}. {reason}]"
                for reason, labels in self._unapplied_labels.items()
            ),
        ]
        return outcome

    def _evaluate_entries(self, entries: Sequence[ReviewEntry]) -> list[ReviewEntry]:
        """Set the verdict of each of `entries`, and return those that the policy does not refuse."""
        verdicts = self._policy.evaluate_edits([entry.location for entry in entries])
        permitted = []
        for entry, verdict in zip(entries, verdicts, strict=True):
            entry.verdict = self._policy.find_edit_refusal(change.path for change in entry.changes) or verdict
            if entry.verdict.ruling == "refuse":
                self._skip_entries([entry], entry.verdict.reason)
                self._outcome.is_denied = True
                continue
            if self._always_asks and (verdict.ruling == "allow" or verdict.rules):
                entry.verdict = replace(verdict, ruling="ask", reason="", rules=())
            elif entry.question and (verdict.ruling == "allow" or verdict.rules):
                entry.verdict = replace(verdict, ruling="ask", reason=entry.question, rules=())
            permitted.append(entry)
        return permitted

    def _drop_conflicts(self, entries: Sequence[ReviewEntry]) -> list[ReviewEntry]:
        return [entry for entry in entries if not self._report_conflict(entry)]

    def _report_conflict(self, entry: ReviewEntry) -> bool:
        """Return whether someone else changed a path of `entry`, and if so report it as not applied."""
        if has_conflict := bool(self._pending.find_conflicts(entry.changes)):
            self._skip_entries([entry], _CONFLICT_REASON)
            self._outcome.has_failed = True
        return has_conflict

    def _select_entries(self, decision: Decision) -> Iterator[tuple[ReviewEntry, Sequence[HunkChoice]]]:
        """Yield each accepted entry with its hunk choices."""
        for entry in self._entries:
            choices = decision.choices.get(entry.diff.path, (True,))
            if entry.verdict.ruling == "allow":
                yield entry, (True,)
            elif not decision.approved:
                self._skip_entries([entry], f"Denied. {decision.message or 'The user gave no reason.'}")
                self._outcome.is_denied = True
            elif all(choice is False for choice in choices):
                self._skip_entries([entry], "The user dropped these changes.")
            else:
                yield entry, choices

    def _drop_blocked_entries(
        self, accepted: Sequence[tuple[ReviewEntry, Sequence[HunkChoice]]], all_entries: Sequence[ReviewEntry]
    ) -> Iterator[tuple[ReviewEntry, Sequence[HunkChoice]]]:
        """Yield `accepted`, without the entries that need another of `all_entries` to change a path's file type."""
        kept_paths = {entry.location.path for entry in all_entries} - {entry.location.path for entry, _ in accepted}
        kept_files = {path for path in kept_paths if os.path.lexists(path) and not path.is_dir(follow_symlinks=False)}
        kept_parents = {parent for path in kept_paths for parent in path.parents}
        for entry, choices in accepted:
            path, after = entry.location.path, entry.changes[0].after
            replaces_directory = path in kept_parents and after and after.type != FileType.DIRECTORY
            if replaces_directory or not kept_files.isdisjoint(path.parents):
                self._skip_entries([entry], "These depend on a change that was not applied.")
            else:
                yield entry, choices

    def _apply_entries(self, accepted: Iterable[tuple[ReviewEntry, Sequence[HunkChoice]]]) -> None:
        whole_entries = []
        for entry, choices in accepted:
            if self._report_conflict(entry):  # the user may have saved it during the review
                continue
            if entry.text_change and not all(choice is True for choice in choices):
                self._apply_hunks(entry, entry.text_change, choices)
            else:
                whole_entries.append(entry)
        if whole_entries:
            self._apply_whole_entries(whole_entries)

    def _apply_whole_entries(self, entries: Sequence[ReviewEntry]) -> None:
        ancestors = {parent for entry in entries for parent in entry.location.path.parents}
        changes = [
            *(change for change in self._implied_directories if change.path in ancestors),
            *(change for entry in entries for change in entry.changes),
        ]
        try:
            with self._recorder.record_trial(changes) if self._recorder else nullcontext():
                self._pending.apply_changes(changes)
        except ToolError as error:
            self._outcome.notes.append(f"[{error}]")
            self._outcome.has_failed = True
            return
        self._outcome.diffs += [entry.diff for entry in entries]
        self._outcome.text_changes += [entry.text_change for entry in entries if entry.text_change]

    def _apply_hunks(self, entry: ReviewEntry, change: StagedChange, choices: Sequence[HunkChoice]) -> None:
        """Write the part of `change` that `choices` accept, as an edit."""
        recorder = self._recorder
        try:
            change = change.apply_hunk_choices(choices)
            if recorder:
                recorder.record_edit(change)
            apply_change(entry.location.path, change.file_change, MEMORY_STORE)
        except (OSError, WorkbenchError) as error:
            if recorder and isinstance(error, OSError):
                recorder.retract_edit(change)
            self._skip_entries([entry], f"Cannot write it: {error}")
            self._outcome.has_failed = True
            return
        self._outcome.diffs.append(change.diff)
        self._outcome.text_changes.append(change)
        if change.review_feedback:
            feedback = "" if entry.verdict.private else f"\n{change.review_feedback}"
            self._outcome.notes.append(f"{change.diff.path} was changed, but not as the command left it.{feedback}")

    def _skip_entries(self, entries: Iterable[ReviewEntry], reason: str) -> None:
        self._unapplied_labels[reason] += [entry.diff.path for entry in entries]
