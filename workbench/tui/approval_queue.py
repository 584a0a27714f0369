"""Opens a dialog for each pending approval of the window: one at a time, and never while the user is typing."""

import math
import time
from collections.abc import Callable, Sequence

from textual.timer import Timer
from textual.widget import Widget

from workbench.core.approval import Decision
from workbench.core.text import truncate_line
from workbench.tui.screens.key_guard import TYPING_PAUSE_S, NullTextInput, TextInput
from workbench.tui.session_view import SessionView
from workbench.tui.view_state import PendingApproval, list_pending_approvals
lazy from workbench.tui.screens.approval import ApprovalDialog
lazy from workbench.tui.screens.form import FormDialog
lazy from workbench.tui.screens.host_approval import HostApprovalDialog
lazy from workbench.tui.screens.question import QuestionDialog
lazy from workbench.tui.screens.review import ReviewDialog
lazy from workbench.tui.screens.worktree_offer import WorktreeOfferDialog

_HIDDEN_VIEW_PAUSE_FACTOR = 2  # a hidden view's dialog is unexpected, so it waits for a longer pause in typing
_MAX_TITLE_CHARS = 28


class ApprovalQueue:
    """The pending approvals of all `views` and of their comparisons' candidates.

    Those of the active view come first, and the others follow in their order of arrival.
    """

    def __init__(self, owner: Widget, views: Sequence[SessionView], get_active_view: Callable[[], SessionView]) -> None:
        self.last_key_time = -math.inf  # of the latest key press outside a dialog
        self._owner = owner
        self._views = views
        self._get_active_view = get_active_view
        self._pending: dict[str, PendingApproval] = {}  # by id, in order of arrival
        self._dialog: ApprovalDialog | QuestionDialog | FormDialog | None = None
        self._answered_ids: set[str] = set()
        self._postponed_ids: set[str] = set()  # these open only while their own view is displayed
        self._retry_timer: Timer | None = None

    @property
    def is_dialog_on_top(self) -> bool:
        return self._dialog is not None and self._dialog is self._owner.app.screen

    def sync_dialog(self) -> None:
        """Close a dialog whose approval is no longer pending, and open the next if the user is not typing."""
        current = {pending.approval.id: pending for view in self._views for pending in list_pending_approvals(view)}
        self._pending = {id: current[id] for id in self._pending | current if id in current}
        self._answered_ids &= current.keys()
        self._postponed_ids &= current.keys()
        if self._dialog and self._dialog.approval.id not in current:  # the turn or the command has ended
            self._remove_dialog()
        if self._dialog or not (pending := self._find_next_approval()):
            return
        text_input = self._get_focused_input()
        delay_s = self._get_delay_s(pending, text_input)
        if delay_s <= 0 and len(self._owner.app.screen_stack) == 1:  # never cover a dialog that the user opened
            self._open_dialog(pending, text_input)
        elif not self._retry_timer:
            self._retry_timer = self._owner.set_timer(min(max(delay_s, 0.3), 1), self._retry_sync)

    def postpone_dialog(self) -> None:
        """Close the open dialog unanswered. No approval that is pending now opens over another view afterwards."""
        if self._dialog:
            self._postponed_ids |= self._pending.keys()
            self._remove_dialog()

    def _find_next_approval(self) -> PendingApproval | None:
        active_view = self._get_active_view()
        candidates = [
            pending
            for id, pending in self._pending.items()
            if id not in self._answered_ids and (pending.view is active_view or id not in self._postponed_ids)
        ]
        return min(candidates, key=lambda pending: pending.view is not active_view, default=None)

    def _get_delay_s(self, pending: PendingApproval, text_input: TextInput) -> float:
        """Return the time until `pending` may open. A hidden view's approval also waits until the draft is empty."""
        if pending.view is self._get_active_view():
            last_typed_at = self.last_key_time if isinstance(text_input, NullTextInput) else text_input.last_typed_at
            return last_typed_at + TYPING_PAUSE_S - time.monotonic()
        if text_input.text:
            return math.inf
        return self.last_key_time + TYPING_PAUSE_S * _HIDDEN_VIEW_PAUSE_FACTOR - time.monotonic()

    def _get_focused_input(self) -> TextInput:
        """Return the input that would receive a typed letter, or a null input on a tab where letters are commands."""
        view, focused = self._get_active_view(), self._owner.app.focused
        if isinstance(focused, Widget) and view in focused.ancestors and isinstance(focused, TextInput):
            return focused
        return view.work_tab.prompt if view.work_tab.display else NullTextInput()

    def _retry_sync(self) -> None:
        self._retry_timer = None
        self.sync_dialog()

    def _remove_dialog(self) -> None:
        app = self._owner.app
        while self._dialog in app.screen_stack:
            app.pop_screen()
        self._dialog = None

    def _open_dialog(self, pending: PendingApproval, text_input: TextInput) -> None:
        approval, session = pending.approval, pending.view.controller.session

        def submit_decision(decision: Decision | None) -> None:
            self._dialog = None
            self._answered_ids.add(approval.id)
            assert session
            session.approvals.submit_decision(approval.id, decision or Decision(approved=False))
            self.sync_dialog()

        if approval.kind == "question":
            self._dialog = QuestionDialog(approval)
        elif approval.kind == "form":
            self._dialog = FormDialog(approval)
        elif approval.kind == "worktree":
            self._dialog = WorktreeOfferDialog(
                approval, text_input, lambda: pending.view.run_command("worktrees", "move")
            )
        else:
            dialog_type = {"edit": ReviewDialog, "host": HostApprovalDialog}.get(approval.kind, ApprovalDialog)
            self._dialog = dialog_type(approval, text_input)
        self._dialog.heading = self._format_heading(self._dialog.heading, pending)
        # The dialog's result goes to the message loop that is active now, which must outlive any one view.
        self._owner.call_next(self._push_dialog, self._dialog, submit_decision)

    def _push_dialog(
        self, dialog: ApprovalDialog | QuestionDialog | FormDialog, callback: Callable[[Decision | None], None]
    ) -> None:
        if dialog is self._dialog:
            self._owner.app.push_screen(dialog, callback)

    def _format_heading(self, heading: str, pending: PendingApproval) -> str:
        """Return `heading` with the names of the conversation and the candidate, where there are several."""
        view, approval, candidate = pending
        if candidate:
            name, owner = candidate.name, "The benchmark"
            if view.comparison and candidate in view.comparison.candidates:
                name, owner = view.comparison.get_display_name(candidate), "The comparison"
            name = owner if approval.kind == "budget" else name
            is_checking = candidate.phase == "checking"
            heading = f"Run the check on the code of {name}?" if is_checking else f"{name}: {heading}"
        elif len(self._views) == 1 and not view.work_tab.display:
            heading = f"Work: {heading}"
        if len(self._views) == 1:
            return heading
        return f"#{view.number} {truncate_line(view.title, _MAX_TITLE_CHARS)} · {heading}"
