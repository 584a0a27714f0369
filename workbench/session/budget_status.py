"""The amount that has been spent against each spending limit."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from workbench.config.schema import BudgetSettings
from workbench.core.formatting import format_cost
from workbench.session.ledger import Ledger
from workbench.storage.usage import get_start_of_today

_EPSILON_USD = 1e-9  # in floating point, 0.7 + 0.1 is less than 0.8


class BudgetLimit(NamedTuple):
    """A limit of `usd` on spending after `since`, in one conversation or, if its id is None, in all."""

    scope: str
    usd: float
    conversation_id: str | None
    since: float


class BudgetStatus(NamedTuple):
    """The amount that has been spent against one limit."""

    limit: BudgetLimit
    spent_usd: float
    limit_usd: float  # exceeds `limit.usd` after the user has approved more spending
    has_unpriced_requests: bool  # if True, the real total is higher than `spent_usd`
    database_error: str = ""

    @property
    def balance_usd(self) -> float:
        return self.limit_usd - self.spent_usd

    @property
    def spent_fraction(self) -> float:
        return self.spent_usd / self.limit_usd if self.limit_usd else 1.0

    @property
    def is_exhausted(self) -> bool:
        return not self.has_sufficient_balance(0.0)

    def has_sufficient_balance(self, fixed_usd: float, reserved_usd: float = 0.0) -> bool:
        """Return whether the balance, less `reserved_usd`, covers a request that costs `fixed_usd`.

        A fixed price must fit in full. A per-token request, with `fixed_usd` 0, needs only a positive balance.
        """
        balance_usd = self.balance_usd - reserved_usd
        return balance_usd >= fixed_usd - _EPSILON_USD if fixed_usd else balance_usd > _EPSILON_USD

    @property
    def status_message(self) -> str:
        subject = "Today" if self.limit.scope == "day" else f"This {self.limit.scope}"
        return (
            f"{subject} has cost {format_dollars(self.spent_usd)}, and its budget is {format_dollars(self.limit_usd)}."
        )


def format_dollars(usd: float) -> str:
    return format_cost(usd) if usd else "$0"


def iter_budget_statuses(
    limits: BudgetSettings,
    ledger: Ledger,
    conversation_id: str,
    run_since: float,
    raised_limits: Mapping[BudgetLimit, float],
) -> Iterator[BudgetStatus]:
    """Yield the status of each limit that `limits` sets, with the increases in `raised_limits` applied."""
    for scope, usd, scope_id, since in (
        ("run", limits.run_usd, conversation_id, run_since),
        ("conversation", limits.conversation_usd, conversation_id, 0.0),
        ("day", limits.day_usd, None, get_start_of_today()),
    ):
        if usd is not None:
            limit, spending = BudgetLimit(scope, usd, scope_id, since), ledger.get_spending(scope_id, since)
            yield BudgetStatus(
                limit, spending.usd, raised_limits.get(limit, usd), spending.unpriced, spending.database_error
            )
