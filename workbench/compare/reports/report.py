"""Computes a suite's report from its runs."""

from collections.abc import Sequence
from itertools import combinations
from operator import attrgetter

import msgspec
from msgspec import Struct

from workbench.compare.reports.candidates import (
    CandidateStatistics,
    TaskResults,
    compute_candidate_statistics,
    group_task_results,
)
from workbench.compare.reports.differences import PairedDifference, compare_candidates
from workbench.compare.reports.verdict import Verdict, decide_verdict
from workbench.core.messages import Json
from workbench.storage.comparisons import SuiteRunRecord


class SuiteReport(Struct, frozen=True):
    title: str
    is_complete: bool
    runs: list[SuiteRunRecord]
    results: dict[str, TaskResults]  # by spec
    candidates: list[CandidateStatistics]  # ranked
    differences: list[PairedDifference]  # of every two competing candidates, the higher ranked first
    verdict: Verdict

    @property
    def task_names(self) -> list[str]:
        return list(dict.fromkeys(run.task for run in self.runs))

    def to_json(self) -> Json:
        fields = {
            "type": "suite",
            "complete": self.is_complete,
            "winner": self.verdict.winner,
            "verdict": " ".join([self.verdict.headline, *self.verdict.details]),
            "contestants": self.candidates,
            "paired_differences": self.differences,
            "runs": self.runs,
        }
        return dict(msgspec.to_builtins(fields))


def build_suite_report(runs: Sequence[SuiteRunRecord], is_complete: bool, title: str = "Benchmark") -> SuiteReport:
    """Return the report on `runs`. `is_complete` is False while the suite has runs that it has not attempted."""
    runs_by_spec: dict[str, list[SuiteRunRecord]] = {}
    for run in runs:
        runs_by_spec.setdefault(run.spec, []).append(run)
    results = {spec: group_task_results(spec_runs) for spec, spec_runs in runs_by_spec.items()}
    candidates = [compute_candidate_statistics(runs_by_spec[spec], results[spec]) for spec in results]
    candidates.sort(key=attrgetter("rank_key"))
    competitors = [candidate for candidate in candidates if not candidate.is_reference]
    competing_results = {competitor.spec: results[competitor.spec] for competitor in competitors}
    differences = [compare_candidates(*specs, competing_results) for specs in combinations(competing_results, 2)]
    verdict = decide_verdict(competitors, differences, is_complete)
    return SuiteReport(title, is_complete, list(runs), results, candidates, differences, verdict)
