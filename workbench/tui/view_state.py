"""Derives the state of a view: whether it waits for an approval, is running or can be closed."""

from typing import Literal, NamedTuple

from workbench.core.approval import Approval
from workbench.tui.session_view import SessionView
lazy from workbench.compare.candidate import CandidateRun

type ViewState = Literal["new", "running", "waiting", "done", "failed", "cancelled"]


class PendingApproval(NamedTuple):
    view: SessionView
    approval: Approval
    # None if the conversation itself requested the approval. Quoted, so that it does not trigger the lazy import.
    candidate: "CandidateRun | None" = None  # noqa: UP037


def list_pending_approvals(view: SessionView) -> list[PendingApproval]:
    """Return the pending approvals of the conversation in `view` and of its candidates."""
    timeline = view.transcript.timeline
    is_busy = view.controller.is_busy
    approvals = timeline.pending_approvals.values() if is_busy else timeline.list_unanswered_approvals()
    return [
        *(PendingApproval(view, approval) for approval in approvals),
        *(PendingApproval(view, approval, run) for run in view.list_candidates() if (approval := run.pending_approval)),
    ]


def get_view_state(view: SessionView) -> ViewState:
    if list_pending_approvals(view):
        return "waiting"
    if view.controller.is_running or view.is_comparing or view.benchmark_job:
        return "running"
    if not (turns := view.transcript.timeline.turns):
        return "new"
    last_state = turns[-1].state
    return last_state if last_state in ("failed", "cancelled") else "done"


def is_disposable(view: SessionView) -> bool:
    """Return whether closing `view` would lose nothing that /load does not restore."""
    controller = view.controller
    has_activity = controller.is_running or controller.running_job_count or not view.metrics_cache
    has_unsaved_state = view.draft or view.comparison or controller.private_builds or view.quit_warnings
    return not (has_activity or has_unsaved_state or view.has_unread_result)
