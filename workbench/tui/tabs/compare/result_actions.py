"""Actions that inspect a candidate's result and apply it to the workspace."""

import asyncio

from workbench.compare.apply import PendingMerge
from workbench.compare.candidate import CandidateRun
from workbench.compare.comparison import Comparison
from workbench.core.approval import Decision
from workbench.core.errors import WorkbenchError
from workbench.core.events import Notice
from workbench.core.text import format_count
from workbench.tui.render.command_output import split_terminal_lines
from workbench.tui.render.diff import build_diff_blocks
from workbench.tui.render.styled_text import WrappedTextBlock, build_text_blocks
from workbench.tui.screens.dialog import MessageDialog, TextDialog
from workbench.tui.screens.key_guard import NullTextInput
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.screens.review import ReviewDialog
from workbench.tui.session_view import SessionView


class ResultActions:
    """The actions on one finished `candidate`. Each method must run in a worker."""

    def __init__(self, view: SessionView, comparison: Comparison, candidate: CandidateRun) -> None:
        self._session_view, self._comparison, self._candidate = view, comparison, candidate
        self._name = comparison.get_display_name(candidate)
        if candidate.is_active:
            raise WorkbenchError(f"{self._name} has not finished. Wait, or press x to stop it.")

    async def show_diff(self) -> None:
        blocks = list(build_diff_blocks(self._candidate.diffs)) or [
            WrappedTextBlock([("It changed no files.", "muted")])
        ]
        await self._session_view.app.push_screen_wait(TextDialog(f"Changes by {self._name}", blocks))

    async def show_pairwise_diff(self) -> None:
        """Show the diff between this candidate and another finished one, which the user picks if there are several."""
        comparison = self._comparison
        others = {
            comparison.get_display_name(candidate): candidate
            for candidate in comparison.candidates
            if candidate is not self._candidate and not candidate.is_active
        }
        if not others:
            raise WorkbenchError("No other candidate has finished yet.")
        picker = PickerDialog(f"Compare {self._name} with", [PickerChoice(name, name) for name in others])
        if name := await self._session_view.app.push_screen_wait(picker) if len(others) > 1 else next(iter(others)):
            diffs = await asyncio.to_thread(comparison.diff_candidates, self._candidate, others[name])
            blocks = list(build_diff_blocks(diffs)) or [WrappedTextBlock([("Their files are the same.", "muted")])]
            await self._session_view.app.push_screen_wait(TextDialog(f"− {self._name}   + {name}", blocks))

    async def show_check_output(self) -> None:
        if not (check_result := self._candidate.check_result):
            raise WorkbenchError(f"No check has run for {self._name}.")
        blocks = build_text_blocks([[(line, "")] for line in split_terminal_lines(check_result.output)])
        result = check_result.status_text if check_result.needs_review else f"check {check_result.status_text}"
        await self._session_view.app.push_screen_wait(TextDialog(f"{self._name}: {result}", blocks))

    async def keep_candidate(self) -> None:
        """Review and apply the candidate's changes, and record it as the winner."""
        if winner := self._comparison.winner:
            raise WorkbenchError(f"You have kept {winner.name}. You can still take files from the others with t.")
        if not (self._candidate.result.answer or self._candidate.changes):
            raise WorkbenchError(f"{self._name} gave no answer, so there is nothing to keep.")
        await self._review_and_apply(f"Keep {self._name}?", as_winner=True)

    async def apply_files(self) -> None:
        """Review and apply the candidate's changes without recording a winner."""
        await self._review_and_apply(f"Take these changes from {self._name}?", as_winner=False)

    async def _review_and_apply(self, question: str, as_winner: bool) -> None:
        self._session_view.controller.require_idle()
        pending_merge = await asyncio.to_thread(PendingMerge, self._comparison, self._candidate)
        if not (pending_merge.merge_plan.diffs or as_winner):
            raise WorkbenchError(f"{self._name} has no changes that the workspace lacks.")
        if not (decision := await self._review_merge(pending_merge, question)).approved:
            return
        merge_result = await asyncio.to_thread(
            pending_merge.apply_as_winner if as_winner else pending_merge.apply_files, decision.choices
        )
        for path, reason in merge_result.failures.items():
            self._session_view.event_queue.put(Notice(f"{path} was not changed: {reason}.", "error"))
        count = len(merge_result.applied) + len(merge_result.partially_applied)
        files = f" {format_count(count, 'file')} changed; /undo reverts that." if count else ""
        failed = (
            f" {format_count(len(merge_result.failures), 'file')} could not be written."
            if merge_result.failures
            else ""
        )
        verb = "Kept" if as_winner else "Taken from"
        self._session_view.notify(f"{verb} {self._comparison.get_display_name(self._candidate)}.{files}{failed}")

    async def _review_merge(self, pending_merge: PendingMerge, question: str) -> Decision:
        if not pending_merge.merge_plan.diffs:
            message = "It has no changes to apply. Its answer will join the conversation."
            return Decision(
                await self._session_view.app.push_screen_wait(MessageDialog(question, message, confirm_label="Keep"))
                == "y"
            )
        dialog = ReviewDialog(pending_merge.approval, NullTextInput())
        dialog.heading = question
        for file in dialog.files:
            if file.diff.path in pending_merge.merge_plan.conflicts:
                file.toggle_checked()
        return await self._session_view.app.push_screen_wait(dialog) or Decision(approved=False)
