"""Applies a budget to an agent, whose requests omd-tui cannot delay or block."""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.agent.turn import AgentTurn, TurnAbortedError
from workbench.compare.agents.process import AgentProgram
from workbench.core.events import AGENT_PURPOSE, EventEmitter
from workbench.core.request import CostEstimate
from workbench.session.budget import BudgetEnforcer

_MINIMUM_COST_USD = 1e-6  # a budget admits a request whose estimate is 0 without any check


class AgentSpending:
    """Counts each turn of `program` as one paid request of `budget`, and ends the turn at the limit."""

    def __init__(self, program: AgentProgram, budget: BudgetEnforcer) -> None:
        self._program, self._budget = program, budget
        definition = program.definition
        self._is_exempt = definition.allow_unpriced and not definition.reports_cost

    @contextmanager
    def admit_turn(self, turn: AgentTurn) -> Iterator[EventEmitter]:
        """Block until the budget admits `turn`, and yield the emitter that records its charges."""
        if not self._is_exempt:
            self._budget.before_turn(turn)
        if not turn.spending_guard:
            yield turn.emit
            return
        estimate = CostEstimate(f"{self._program.name}/{self._program.model}", AGENT_PURPOSE, _MINIMUM_COST_USD)
        with turn.spending_guard(estimate, turn.emit, turn.cancel) as emit:
            yield emit

    def compute_balance_usd(self) -> float | None:
        """Return the amount that remains under the tightest limit, or None if there is no limit."""
        balances = [status.balance_usd for status in self._budget.iter_statuses()]
        return max(min(balances), _MINIMUM_COST_USD) if balances else None

    def ensure_priced(self, has_unpriced_usage: bool) -> None:
        """Raise `TurnAbortedError` if there is a limit, and usage that cannot be counted towards it."""
        if has_unpriced_usage and not self._program.definition.allow_unpriced and any(self._budget.iter_statuses()):
            raise TurnAbortedError("budget", f"Stopped. {format_unpriced_error(self._program.name)}")

    def ensure_balance(self) -> None:
        """Raise `TurnAbortedError` if a limit is reached."""
        for status in () if self._is_exempt else self._budget.iter_statuses():
            if status.is_exhausted:
                raise TurnAbortedError("budget", f"Stopped. {status.status_message}")


def format_unpriced_error(name: str) -> str:
    return (
        "The budget cannot be enforced, because the agent reports no cost. "
        f"To run it without counting its cost, set agents.{name}.allow_unpriced to true."
    )
