"""The difference between two candidates' pass rates on the tasks that both ran."""

from statistics import fmean

from msgspec import Struct

from workbench.compare.reports.candidates import TaskResults
from workbench.compare.reports.inference import compute_difference_interval, compute_sign_flip_p_value

SIGNIFICANCE_LEVEL = 0.05


class PairedDifference(Struct, frozen=True):
    """The pass rate of `first` minus that of `second`. The field names are JSON keys."""

    first: str
    second: str
    tasks: int  # the number of shared tasks
    wins: int  # the number of tasks that `first` passed more often
    losses: int
    difference: float | None  # None if no task is shared
    interval: tuple[float, float]
    p_value: float  # corrected for the number of candidates
    is_significant: bool  # whether the data show that `first` is better


def compare_candidates(first: str, second: str, results: dict[str, TaskResults]) -> PairedDifference:
    """Compare the specs `first` and `second`. `results` has the results of every competing candidate, by spec.

    A task contributes the same number of repeats for both, because only then is the difference of two equal candidates
    symmetric, as the test requires. Any candidate could have ranked first, so the p-value is multiplied by their count
    (Bonferroni). Among equal candidates, the probability that any beats all others is thus at most SIGNIFICANCE_LEVEL.
    """
    differences_by_task = [
        [passed - other_passed for passed, other_passed in zip(repeats, results[second][task], strict=False)]
        for task, repeats in results[first].items()
        if task in results[second]
    ]
    rate_differences = list(map(fmean, differences_by_task))
    p_value = min(compute_sign_flip_p_value(list(map(sum, differences_by_task))) * len(results), 1.0)
    interval = compute_difference_interval(rate_differences)
    return PairedDifference(
        first=first,
        second=second,
        tasks=len(rate_differences),
        wins=sum(difference > 0 for difference in rate_differences),
        losses=sum(difference < 0 for difference in rate_differences),
        difference=fmean(rate_differences) if rate_differences else None,
        interval=interval,
        p_value=p_value,
        is_significant=p_value <= SIGNIFICANCE_LEVEL and interval[0] > 0,
    )
