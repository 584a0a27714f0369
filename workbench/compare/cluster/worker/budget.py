"""A worker's budget, which leaves every decision and all accounting to the client."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.compare.cluster.messages import (
    AdmissionReleased,
    AdmissionRequested,
    BudgetStatusRequested,
    UsageReported,
)
from workbench.compare.cluster.worker.mailbox import Mailbox
from workbench.compare.driver import CandidateConfig
from workbench.compare.shared_context import ComparisonContext
from workbench.core.cancellation import CancelToken
from workbench.core.events import Event, EventEmitter, RequestFinished
from workbench.core.request import CostEstimate
from workbench.core.text import generate_id
from workbench.session.budget import BudgetEnforcer
from workbench.session.budget_status import BudgetStatus
from workbench.session.session import Session


class RemoteBudget(BudgetEnforcer):
    """Sends no model request until the client has admitted it, so spending stops when the client is unreachable."""

    def __init__(self, session: Session, mailbox: Mailbox, cancel: CancelToken) -> None:
        super().__init__(session.settings.budget, session.ledger, session.conversation.id, [], 0.0)
        self._mailbox, self._cancel = mailbox, cancel
        self._reported_ids: set[str] = set()

    def iter_statuses(self) -> Iterator[BudgetStatus]:
        yield from self._mailbox.query_client(BudgetStatusRequested(generate_id()), self._cancel)

    def before_turn(self, turn: AgentTurn) -> None:
        turn.spending_guard = partial(self._guard_request, turn)

    def report_usage(self, event: RequestFinished, query_id: str = "") -> None:
        """Send the usage of `event` to the client, unless it has been sent."""
        if event.id not in self._reported_ids:
            self._reported_ids.add(event.id)
            self._mailbox.post_message(UsageReported(replace(event, message=None), query_id))

    @contextmanager
    def _guard_request(
        self, turn: AgentTurn, estimate: CostEstimate, emit: EventEmitter, cancel: CancelToken
    ) -> Iterator[EventEmitter]:
        query = AdmissionRequested(generate_id(), estimate, turn.is_subagent)

        def report_and_emit(event: Event) -> None:
            if isinstance(event, RequestFinished):
                self.report_usage(event, query.query_id)
            emit(event)

        try:
            if denial := self._mailbox.query_client(query, cancel):
                raise TurnAbortedError("budget", denial)
            yield report_and_emit
        finally:
            self._mailbox.post_message(AdmissionReleased(query.query_id))


class WorkerContext(ComparisonContext):
    """A context whose usage is recorded in the client's database, and not in the worker's."""

    budget: RemoteBudget

    def __init__(self, session: Session, configs: Sequence[CandidateConfig], budget: RemoteBudget) -> None:
        super().__init__(session, configs)
        self.budget = budget

    def record_usage(self, event: RequestFinished) -> None:
        self.budget.report_usage(event)
