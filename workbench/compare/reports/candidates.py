"""The pass rate, confidence interval and costs of one candidate in a suite."""

import math
from collections.abc import Iterable, Sequence
from operator import attrgetter
from statistics import fmean, median

from msgspec import Struct

from workbench.compare.reports.inference import compute_wilson_interval
from workbench.compare.suites.references import REFERENCE_SPECS
from workbench.session.run_result import sum_costs
from workbench.storage.comparisons import SuiteRunRecord

type TaskResults = dict[str, list[bool]]  # whether each scored repeat passed, by task name


class CandidateStatistics(Struct, frozen=True):
    """One candidate's results. The field names are JSON keys. A cost is None if any run that it covers is unpriced."""

    spec: str
    is_reference: bool  # oracle and noop check the suite, and do not compete
    tasks: int  # the number of tasks that have a scored run
    runs: int  # the number of scored runs
    unscored: int
    passed: int
    pass_rate: float | None  # the mean over tasks; None if no run was scored
    interval: tuple[float, float]
    errors: int
    changed_tests: int
    total_cost_usd: float | None  # the only field that includes unscored runs
    cost_per_run_usd: float | None
    cost_per_pass_usd: float | None  # includes the cost of failed runs; None if no run passed
    median_seconds: float | None

    @property
    def rank_key(self) -> tuple[bool, float, float]:
        """The sort key: references last, then the highest pass rate, then the lowest cost."""
        cost_usd = math.inf if self.cost_per_run_usd is None else self.cost_per_run_usd
        return self.is_reference, math.inf if self.pass_rate is None else -self.pass_rate, cost_usd


def group_task_results(runs: Iterable[SuiteRunRecord]) -> TaskResults:
    """Return the results of the scored `runs` of one candidate, in repeat order."""
    results: TaskResults = {}
    for run in sorted(runs, key=attrgetter("repeat")):
        if run.is_scored:
            results.setdefault(run.task, []).append(run.passed)
    return results


def compute_candidate_statistics(runs: Sequence[SuiteRunRecord], results: TaskResults) -> CandidateStatistics:
    """Return the statistics of one candidate's `runs`, whose grouped results are `results`."""
    scored_runs = [run for run in runs if run.is_scored]
    task_rates = list(map(fmean, results.values()))
    pass_count = sum(run.passed for run in scored_runs)
    scored_cost_usd = sum_costs([run.cost_usd for run in scored_runs])
    return CandidateStatistics(
        spec=runs[0].spec,
        is_reference=runs[0].spec.strip().lower() in REFERENCE_SPECS,
        tasks=len(results),
        runs=len(scored_runs),
        unscored=len(runs) - len(scored_runs),
        passed=pass_count,
        pass_rate=fmean(task_rates) if results else None,
        interval=compute_wilson_interval(sum(task_rates), len(results)) if results else (0.0, 1.0),
        errors=sum(bool(run.error) for run in scored_runs),
        changed_tests=sum(bool(run.tests_changed) for run in scored_runs),
        total_cost_usd=sum_costs([run.cost_usd for run in runs]),
        cost_per_run_usd=_divide_cost(scored_cost_usd, len(scored_runs)),
        cost_per_pass_usd=_divide_cost(scored_cost_usd, pass_count),
        median_seconds=median(run.seconds for run in scored_runs) if scored_runs else None,
    )


def _divide_cost(cost_usd: float | None, count: int) -> float | None:
    return cost_usd / count if count and cost_usd is not None else None
