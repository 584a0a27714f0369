"""Spending limits, enforced on each attempt at a paid request."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.config.schema import BudgetSettings
from workbench.core.approval import Approval, PolicyDecision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError
from workbench.core.events import Event, EventEmitter, RequestFinished
from workbench.core.formatting import format_cost
from workbench.core.request import CostEstimate
from workbench.core.text import generate_id
from workbench.providers.model import Model
from workbench.providers.pricing.prices import TokenRates, get_price_record
from workbench.session.budget_status import BudgetLimit, BudgetStatus, iter_budget_statuses
from workbench.session.ledger import Ledger, Reservation

_DEFAULT_INCREMENT_USD = 0.10


class _BudgetApprovalGate:
    """Serializes the budget approvals of one run's agents, so that one decision applies to all of them."""

    def __init__(self) -> None:
        self.denied_topics: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def hold_lock(self, cancel: CancelToken) -> Iterator[None]:
        while not self._lock.acquire(timeout=0.05):
            cancel.raise_if_cancelled()
        try:
            cancel.raise_if_cancelled()
            yield
        finally:
            self._lock.release()

    def request_approval(self, turn: AgentTurn, topic: str, message: str, continuation_note: str) -> None:
        """Ask the user whether to continue. Raise `TurnAbortedError` if they deny it, or already denied `topic`."""
        approval = Approval(
            generate_id(), "budget", subject=f"{message}\n{continuation_note}", verdict=PolicyDecision("ask")
        )
        if topic in self.denied_topics or not turn.request_approval(approval).approved:
            self.denied_topics.add(topic)
            raise TurnAbortedError("budget", f"Stopped. {message}")


class BudgetEnforcer(TurnObserver):
    """Enforces `limits` for the run that started at `since`.

    `models` are those that the run bills. Approvals that were granted under `previous` still apply.
    """

    def __init__(
        self,
        limits: BudgetSettings,
        ledger: Ledger,
        conversation_id: str,
        models: Sequence[Model],
        since: float,
        previous: BudgetEnforcer | None = None,
    ) -> None:
        self.since = since
        self.raised_limits: dict[BudgetLimit, float] = previous.raised_limits if previous else {}
        # The models that the user has allowed to run without a price.
        self._waived_models: set[str] = previous._waived_models if previous else set()
        # The limits that the user has allowed to be enforced without the database.
        self._unshared_limits: set[BudgetLimit] = previous._unshared_limits if previous else set()
        same_run = previous if previous and previous.since == since else None
        self._gate: _BudgetApprovalGate = same_run._gate if same_run else _BudgetApprovalGate()
        # The highest cost of a completed request in this run, by `Reservation.request_kind`.
        self._peak_costs: dict[tuple[str, str, bool], float] = same_run._peak_costs if same_run else {}
        self._limits = limits
        self._ledger = ledger
        self._conversation_id = conversation_id
        self._models = models

    def iter_statuses(self) -> Iterator[BudgetStatus]:
        return iter_budget_statuses(self._limits, self._ledger, self._conversation_id, self.since, self.raised_limits)

    def require_prices(self) -> None:
        """Raise `ConfigError` if a limit is set and a model has no price. Call it before a non-interactive run."""
        if unpriced := self._list_unpriced_models():
            raise ConfigError(_format_missing_price_error(unpriced))

    def check_message(self, turn: AgentTurn, text: str) -> str:
        """Guard `turn` already, because a hook may send a request to check `text`."""
        self._attach_guard(turn)
        return ""

    def before_turn(self, turn: AgentTurn) -> None:
        if self._limits != BudgetSettings():
            self._attach_guard(turn)
            self.enforce_limits(turn)

    def _attach_guard(self, turn: AgentTurn) -> None:
        if self._limits != BudgetSettings():
            turn.spending_guard = partial(self._guard_request, turn)

    def enforce_limits(self, turn: AgentTurn) -> None:
        """Ask for approval if a model has no price or a limit is reached, and abort `turn` if it is denied."""
        with self._gate.hold_lock(turn.cancel):
            self._check_prices(turn, self._list_unpriced_models())
            if not self._are_models_free():
                self._check_spending(turn)

    def clear_denials(self) -> None:
        self._gate.denied_topics.clear()

    @contextmanager
    def _guard_request(
        self, turn: AgentTurn, estimate: CostEstimate, emit: EventEmitter, cancel: CancelToken
    ) -> Iterator[EventEmitter]:
        """Reserve the cost of one request for the duration of the block, and yield an emitter that records the
        charge.
        """
        request_kind = estimate.spec, estimate.purpose, turn.is_subagent
        reservation = Reservation(self._conversation_id, 0.0, request_kind)

        def record_and_emit(event: Event) -> None:
            if isinstance(event, RequestFinished) and (usd := event.meter.cost_usd) is not None:
                with self._ledger.lock:
                    self._ledger.record_charge(self._conversation_id, event.at, usd)
                    if event.stop not in ("error", "cancelled"):
                        self._peak_costs[request_kind] = max(usd, self._peak_costs.get(request_kind, 0.0))
            emit(event)

        if estimate.usd == 0:
            yield record_and_emit
            return
        self._wait_for_reservation(turn, estimate, reservation, cancel)
        try:
            yield record_and_emit
        finally:
            self._ledger.release_reservation(reservation)

    def _wait_for_reservation(
        self, turn: AgentTurn, estimate: CostEstimate, reservation: Reservation, cancel: CancelToken
    ) -> None:
        """Block until `reservation` fits within every limit, then add it to the ledger.

        Only recorded spending causes an approval or aborts `turn`. Other reservations only delay the request.
        """
        fixed_usd = 0.0 if estimate.per_token else estimate.usd or 0.0
        while True:
            with self._gate.hold_lock(cancel):
                if estimate.usd is None and estimate.spec not in self._waived_models:
                    self._check_prices(turn, [estimate.spec], estimate.per_token)
                self._check_spending(turn, fixed_usd)
            with self._ledger.lock:
                statuses = list(self.iter_statuses())
                if not all(status.has_sufficient_balance(fixed_usd) for status in statuses):
                    continue  # a request finished after the check above
                if not self._find_blockers(statuses, estimate, reservation, fixed_usd):
                    reservation.usd = self._get_reservation_usd(estimate, reservation)
                    self._ledger.add_reservation(reservation)
                    return
                released = self._ledger.create_release_event()
            with cancel.register_callback(released.set):
                released.wait()

    def _find_blockers(
        self, statuses: list[BudgetStatus], estimate: CostEstimate, reservation: Reservation, fixed_usd: float
    ) -> list[Reservation]:
        """Return the in-flight reservations that `reservation` must wait for.

        A conversation's first request of a kind runs without its others of that kind, because only its result shows
        their cost.
        """
        in_flight = self._ledger.reservations
        for status in statuses:
            in_scope = [other for other in in_flight if status.limit.conversation_id in (None, other.conversation_id)]
            if not status.has_sufficient_balance(fixed_usd, reserved_usd=sum(other.usd for other in in_scope)):
                return [other for other in in_scope if other.usd]
        if estimate.usd and estimate.per_token and reservation.request_kind not in self._peak_costs:
            own_requests = (other for other in in_flight if other.conversation_id == reservation.conversation_id)
            return [other for other in own_requests if other.request_kind == reservation.request_kind]
        return []

    def _get_reservation_usd(self, estimate: CostEstimate, reservation: Reservation) -> float:
        if not estimate.per_token:
            return estimate.usd or 0.0
        return max(estimate.usd or 0.0, self._peak_costs.get(reservation.request_kind, estimate.maximum_usd))

    def _check_prices(self, turn: AgentTurn, unpriced: list[str], per_token: bool = True) -> None:
        if unpriced:
            message = _format_missing_price_error(unpriced, per_token)
            self._gate.request_approval(turn, message, message, "If you continue, its cost is not counted.")
            self._waived_models.update(unpriced)

    def _check_spending(self, turn: AgentTurn, fixed_usd: float = 0.0) -> None:
        statuses = list(self.iter_statuses())
        self._check_database(turn, statuses)
        if exceeded := [status for status in statuses if not status.has_sufficient_balance(fixed_usd)]:
            increment_usd = max(fixed_usd, min(status.limit.usd or _DEFAULT_INCREMENT_USD for status in exceeded))
            continuation_note = (
                f"If you continue, up to {format_cost(increment_usd)} more is spent before you are asked again."
            )
            message = " ".join(status.status_message for status in exceeded)
            message += f" The next request costs {format_cost(fixed_usd)}." if fixed_usd else ""
            topic = "spending" if any(status.is_exhausted for status in exceeded) else f"spending {fixed_usd}"
            self._gate.request_approval(turn, topic, message, continuation_note)
            self.raised_limits.update({status.limit: status.spent_usd + increment_usd for status in exceeded})

    def _check_database(self, turn: AgentTurn, statuses: list[BudgetStatus]) -> None:
        """Ask for approval if a conversation or day limit cannot be read from the database.

        Those limits span processes, and without the database each process could spend the full amount.
        """
        for status in statuses:
            limit = status.limit
            if status.database_error and limit.scope != "run" and limit not in self._unshared_limits:
                message = f"budget.{limit.scope}_usd cannot be enforced without the database. {status.database_error}"
                continuation_note = (
                    "If you continue, spending is counted in memory, where other windows and later runs cannot see it."
                )
                self._gate.request_approval(turn, "database", message, continuation_note)
                self._unshared_limits.update(other.limit for other in statuses)

    @cached_property
    def _rates_by_model(self) -> dict[str, TokenRates | None]:
        return {model.spec: get_price_record(model).select_rates() for model in self._models}

    def _list_unpriced_models(self) -> list[str]:
        if self._limits == BudgetSettings():
            return []  # this avoids loading the price list
        return [
            spec for spec, rates in self._rates_by_model.items() if rates is None and spec not in self._waived_models
        ]

    def _are_models_free(self) -> bool:
        return all(rates and not (rates.input or rates.output) for rates in self._rates_by_model.values())


def _format_missing_price_error(specs: list[str], per_token: bool = True) -> str:
    settings = " and ".join(f"prices.{spec}" for spec in specs)
    price = "{input: USD, output: USD}, per million tokens" if per_token else "{per_request: USD}"
    return f"The budget cannot be enforced: no price is known for {' or '.join(specs)}. Set {settings} to {price}."
