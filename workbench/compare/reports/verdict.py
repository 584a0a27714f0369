"""Decides whether a suite has a winner, and states what its data show."""

import math
from collections.abc import Iterator, Sequence

from msgspec import Struct

from workbench.compare.reports.candidates import CandidateStatistics
from workbench.compare.reports.differences import SIGNIFICANCE_LEVEL, PairedDifference
from workbench.core.formatting import format_cost
from workbench.core.text import format_count


class Verdict(Struct, frozen=True):
    winner: str | None  # a spec
    headline: str
    details: list[str] = []


def decide_verdict(
    competitors: Sequence[CandidateStatistics], differences: Sequence[PairedDifference], is_complete: bool
) -> Verdict:
    """Return the verdict on the ranked `competitors`. The first wins if it is significantly better than every other.

    An unfinished suite has no winner, because testing again after each run would raise the false positive rate.
    """
    if not competitors:
        return Verdict(None, "No winner: no model or agent has a result.")
    leader, *others = competitors
    if not others:
        return Verdict(None, f"No winner: {leader.spec} has no competitor.", [_describe_pass_rate(leader)])
    pairs = [pair for pair in differences if pair.first == leader.spec]
    details = [*map(_describe_difference, pairs), *_describe_costs(competitors)]
    if not is_complete:
        return Verdict(None, "No winner yet: the suite is unfinished.", details)
    if all(pair.is_significant for pair in pairs):
        return Verdict(leader.spec, f"Winner: {leader.spec}. It solves more tasks than every other candidate.", details)
    min_task_count = math.ceil(math.log2(len(competitors) / SIGNIFICANCE_LEVEL))
    if leader.tasks < min_task_count:
        details.append(f"A winner among {len(competitors)} candidates needs at least {min_task_count} tasks.")
    undecided = " or ".join(pair.second for pair in pairs if not pair.is_significant)
    return Verdict(None, f"No winner: the data do not show that {leader.spec} is better than {undecided}.", details)


def _describe_pass_rate(candidate: CandidateStatistics) -> str:
    if candidate.pass_rate is None:
        return f"No run of {candidate.spec} was scored."
    low, high = candidate.interval
    return f"Its pass rate is {candidate.pass_rate:.0%}, with a 95% interval of {low:.0%} to {high:.0%}."


def _describe_difference(pair: PairedDifference) -> str:
    if not pair.tasks:
        return f"{pair.first} and {pair.second} have no scored task in common."
    tasks = format_count(pair.tasks, "task")
    if not (pair.wins or pair.losses):
        return f"{pair.first} and {pair.second} had the same results on {tasks}."
    conclusion = "Chance is unlikely to explain that." if pair.is_significant else "That could be chance."
    return f"{pair.first} beat {pair.second} on {pair.wins} of {tasks} and lost on {pair.losses}. {conclusion}"


def _describe_costs(competitors: Sequence[CandidateStatistics]) -> Iterator[str]:
    costs = {item.spec: item.cost_per_pass_usd for item in competitors if item.cost_per_pass_usd is not None}
    if len(set(costs.values())) > 1:
        ranked_costs = (f"{spec} {format_cost(costs[spec])}" for spec in sorted(costs, key=costs.__getitem__))
        yield f"Cost per solved task, lowest first: {', '.join(ranked_costs)}."
    if unpriced := [item.spec for item in competitors if item.runs and item.cost_per_run_usd is None]:
        yield f"Unpriced, so not compared by cost: {', '.join(unpriced)}."
