"""Applies the client's one budget to the model requests of a worker, and records their usage."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field

from msgspec.structs import replace

from workbench.agent.history import MessageHistory
from workbench.agent.turn import AgentTurn
from workbench.compare.cluster.messages import (
    AdmissionReleased,
    AdmissionRequested,
    BudgetMessage,
    BudgetStatusRequested,
    UsageReported,
)
from workbench.compare.shared_context import ComparisonContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, report_error
from workbench.core.events import Event, EventEmitter, RequestFinished
from workbench.core.usage import RequestMetrics
from workbench.system.threads import run_in_daemon_thread


@dataclass
class _Admission:
    query: AdmissionRequested
    cancel: CancelToken = field(default_factory=CancelToken)
    reservation: ExitStack = field(default_factory=ExitStack)
    decision: Future[None] = field(init=False)
    charge: EventEmitter | None = None  # set when the request is admitted
    has_usage: bool = False

    def finish_decision(self) -> None:
        """Stop waiting for the budget, and block until `charge` is final."""
        self.cancel.cancel()
        wait([self.decision])


class BudgetServer:
    """Handles the budget messages of one worker, on one thread. `send_answer` takes a query's ID and its answer."""

    def __init__(self, context: ComparisonContext, send_answer: Callable[[str, object], object]) -> None:
        self._context, self._send_answer = context, send_answer
        self._admissions: dict[str, _Admission] = {}
        self._peak_costs: dict[str, float] = {}  # of one request, by model spec

    def handle_message(self, message: BudgetMessage) -> None:
        """Apply `message`. It does not wait for the budget, because a later message may release a reservation."""
        match message:
            case AdmissionRequested():
                admission = self._admissions[message.query_id] = _Admission(message)
                admission.decision = run_in_daemon_thread(self._decide_admission, admission)
            case UsageReported():
                event = replace(message.event, at=time.time())  # budgets select by this clock, not the worker's
                self._charge_request(self._admissions.get(message.query_id), event)
            case AdmissionReleased():
                admission = self._admissions.pop(message.query_id)
                admission.finish_decision()
                admission.reservation.close()
            case BudgetStatusRequested():
                self._send_answer(message.query_id, list(self._context.budget.iter_statuses()))

    def close(self) -> None:
        """Charge an estimate for each request in flight, which the provider bills although its reply is lost."""
        for admission in self._admissions.values():
            admission.finish_decision()
        while self._admissions:
            _, admission = self._admissions.popitem()
            with admission.reservation:
                if admission.charge and not admission.has_usage:
                    admission.charge(self._estimate_lost_request(admission.query))

    def _decide_admission(self, admission: _Admission) -> None:
        query, cancel, denial = admission.query, admission.cancel, ""
        approver = self._context.session.request_approval
        turn = AgentTurn("", MessageHistory(), lambda _: None, approver, cancel, is_subagent=query.is_subagent)
        try:
            self._context.budget.before_turn(turn)
            if guard := turn.spending_guard:
                admission.charge = admission.reservation.enter_context(guard(query.estimate, self._save_usage, cancel))
            else:
                admission.charge = self._save_usage
        except Cancelled:
            return
        except Exception as error:
            denial = report_error(error)
        self._send_answer(query.query_id, denial)

    def _charge_request(self, admission: _Admission | None, event: RequestFinished) -> None:
        if not (admission and admission.charge):  # an agent that is exempt from the budget
            self._save_usage(event)
            return
        if cost_usd := event.meter.cost_usd:
            spec = admission.query.estimate.spec
            self._peak_costs[spec] = max(cost_usd, self._peak_costs.get(spec, 0.0))
        admission.has_usage = True
        admission.charge(event)

    def _save_usage(self, event: Event) -> None:
        if isinstance(event, RequestFinished):
            self._context.record_usage(event)

    def _estimate_lost_request(self, query: AdmissionRequested) -> RequestFinished:
        """Return the end of a request that cost as much as its model's most expensive one, or else its estimate."""
        estimate = query.estimate
        provider, _, model = estimate.spec.partition("/")
        cost_usd = self._peak_costs.get(estimate.spec, estimate.usd)
        meter = RequestMetrics(provider, model, cost_usd=cost_usd, estimated=True)
        return RequestFinished(query.query_id, "cancelled", meter, purpose=estimate.purpose)
