"""The status bar's values that are slow to read. They are loaded on a worker thread, never while drawing a frame."""

import asyncio
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from textual.widget import Widget

from workbench.core.usage import RequestMetrics
from workbench.providers.pricing.prices import get_price_record
from workbench.session.budget_status import BudgetStatus, format_dollars, iter_budget_statuses
from workbench.session.reports.usage import format_spend
from workbench.session.session import Session
from workbench.storage.database import StorageError
from workbench.storage.usage import UsageTotals, summarize_usage
from workbench.system.git import read_current_branch
from workbench.tui.refresh import BackgroundLoader
from workbench.tui.state.timeline import TimelineState
lazy from workbench.compare.candidate import CandidateRun


class StatusMetrics(NamedTuple):
    """The usage, budget, context and branch values that the status bars show."""

    totals: UsageTotals = UsageTotals()  # of the conversation, including its comparisons' candidates
    budget_statuses: tuple[BudgetStatus, ...] = ()
    context_tokens: int | None = None  # the part of the context window in use
    context_window: int | None = None
    branch: str = ""

    @property
    def cost_text(self) -> str:
        return {"-": "", "unknown": "cost unknown"}.get(text := format_spend(self.totals), text)


class StatusMetricsCache:
    """The latest `StatusMetrics` of `session`. A worker of `owner` reloads them and then calls `on_change`."""

    def __init__(
        self,
        owner: Widget,
        session: Session,
        timeline_state: TimelineState,
        list_candidates: Callable[[], list[CandidateRun]],
        on_change: Callable[[], None],
    ) -> None:
        self._owner = owner
        self._session = session
        self._timeline_state = timeline_state
        self._list_candidates = list_candidates
        self._on_change = on_change
        self._metrics = StatusMetrics()
        self._reloader = BackgroundLoader(owner, self._get_cache_key, self._load_metrics)

    def get_metrics(self) -> StatusMetrics:
        """Return the cached metrics at once, and start a reload if they are stale."""
        self._reloader.reload_if_stale()
        return self._metrics

    def invalidate(self) -> None:
        self._reloader.invalidate()

    def _get_cache_key(self) -> Hashable:
        session, candidates = self._session, self._list_candidates()
        return (
            self._timeline_state.progress_count,
            self._timeline_state.context_metrics,
            tuple((len(candidate.result.meters), candidate.phase) for candidate in candidates),
            (session.conversation, session.client, session.settings.budget, date.today()),
            self._owner.app.app_focus,  # the user may have switched branches in another window
        )

    async def _load_metrics(self) -> None:
        with suppress(StorageError):  # the conversation already reports a database failure
            self._metrics = await asyncio.to_thread(
                read_status_metrics, self._session, self._timeline_state.context_metrics
            )
        self._on_change()


def read_status_metrics(session: Session, context: RequestMetrics | None) -> StatusMetrics:
    """Read the metrics of `session`, whose latest request is `context`. This blocks on the database."""
    return StatusMetrics(
        summarize_usage(session.database, "conversation", session.conversation.id).total,
        read_budget_statuses(session),
        context.usage.input_tokens + context.usage.output_tokens if context else None,
        get_context_window(session, context) if context else None,
        read_current_branch(session.root),
    )


def read_budget_statuses(session: Session) -> tuple[BudgetStatus, ...]:
    since, raised_limits = (session.budget.since, session.budget.raised_limits) if session.budget else (time.time(), {})
    return tuple(
        iter_budget_statuses(session.settings.budget, session.ledger, session.conversation.id, since, raised_limits)
    )


def get_context_window(session: Session, context: RequestMetrics | None) -> int | None:
    """Return the context window of the session's current model, in tokens, or None if it is unknown.

    If `context` is a request to the same model, its value takes precedence, since the server may have reported it.
    """
    if not session.client:
        return context.context_window if context else None
    model = session.client.model
    if context and (context.provider, context.model) == (model.provider, model.name):
        return context.context_window
    return get_price_record(model).context_window


def format_budget_usage(budget_status: BudgetStatus) -> str:
    spent = format_dollars(budget_status.spent_usd)
    if budget_status.has_unpriced_requests:
        spent = f"{spent} + unknown" if budget_status.spent_usd else "unknown"
    return f"{spent} of {format_dollars(budget_status.limit_usd)}"
