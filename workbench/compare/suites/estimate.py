"""Estimates what the pending runs of a suite will cost."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from workbench.compare.driver import CandidateConfig
from workbench.compare.reports.tables import format_price
from workbench.compare.suites.references import ReferenceConfig
from workbench.core.text import format_count
from workbench.core.usage import TokenUsage
from workbench.providers.pricing.prices import get_price_record
from workbench.session.budget_status import BudgetStatus, format_dollars
from workbench.storage.comparisons import MeanCost

_ASSUMED_USAGE = TokenUsage(
    input_tokens=400_000, cache_read_tokens=340_000, cache_write_tokens=60_000, output_tokens=8_000
)
_ASSUMPTION = (
    f"assuming {_ASSUMED_USAGE.input_tokens:,} input tokens a run, "
    f"{_ASSUMED_USAGE.cache_read_tokens / _ASSUMED_USAGE.input_tokens:.0%} of them cached, "
    f"and {_ASSUMED_USAGE.output_tokens:,} output tokens"
)


class CandidateEstimate(Struct, frozen=True):
    spec: str
    run_count: int
    cost_usd: float | None  # for all the runs; None if it is unpriced
    basis: str  # a phrase that says where the figure comes from


class SuiteEstimate(Struct, frozen=True):
    candidates: Sequence[CandidateEstimate]
    available_usd: float | None  # the least that a budget has left; None if there is no budget

    @property
    def priced_usd(self) -> float:
        return sum(candidate.cost_usd or 0 for candidate in self.candidates)

    def format_lines(self) -> list[str]:
        """Return the total, a line for each candidate, and a line for the budget if there is one."""
        run_count = sum(candidate.run_count for candidate in self.candidates)
        unpriced_count = sum(candidate.run_count for candidate in self.candidates if candidate.cost_usd is None)
        total = format_dollars(self.priced_usd)
        if unpriced_count:
            total = f"{total} plus {format_count(unpriced_count, 'unpriced run')}" if self.priced_usd else "unpriced"
        lines = [f"Estimated cost of {format_count(run_count, 'run')}: {total}"]
        for candidate in self.candidates:
            lines.append(f"  {candidate.spec}: {format_price(candidate.cost_usd)}, {candidate.basis}")
        if self.available_usd is not None:
            outlook = " The suite will probably stop early." if self.priced_usd > self.available_usd else ""
            lines.append(f"The budget has {format_dollars(self.available_usd)} left.{outlook}")
        return lines


def estimate_suite_cost(
    run_counts: Sequence[tuple[CandidateConfig, int]],
    mean_costs: Mapping[str, MeanCost],
    budgets: Sequence[BudgetStatus],
) -> SuiteEstimate:
    """Estimate the runs in `run_counts` from `mean_costs`, by canonical spec, or else from each model's prices."""
    candidates = []
    for config, run_count in run_counts:
        run_usd, basis = _estimate_run_cost(config, mean_costs.get(config.canonical_spec))
        cost_usd = None if run_usd is None else run_usd * run_count
        candidates.append(CandidateEstimate(config.spec, run_count, cost_usd, basis))
    available_usd = min((max(budget.balance_usd, 0) for budget in budgets), default=None)
    return SuiteEstimate(candidates, available_usd)


def _estimate_run_cost(config: CandidateConfig, mean_cost: MeanCost | None) -> tuple[float | None, str]:
    if isinstance(config, ReferenceConfig):
        return 0.0, "since it sends no request"
    if mean_cost:
        return mean_cost.usd, f"from {format_count(mean_cost.run_count, 'earlier run')} in this project"
    if config.model and (rates := get_price_record(config.model).select_rates()):
        return rates.compute_cost(_ASSUMED_USAGE), _ASSUMPTION
    return None, "since no price or earlier cost is known"
