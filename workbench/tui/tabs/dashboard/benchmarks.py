"""The dashboard's section on benchmarks: the latest one's verdict, and the most recent results."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.session.reports.report import TableReport
from workbench.storage.suites import SuiteResult, SuiteStore
from workbench.tui.render.report import CallbackBlock, build_report_blocks
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock
from workbench.tui.render.suite_result import SuiteResultBlock
from workbench.tui.tabs.dashboard.charts import render_heading
lazy from workbench.compare.reports.report import SuiteReport, build_suite_report
lazy from workbench.compare.reports.tables import build_candidate_table

_MAX_LISTED_RESULTS = 5
_COLUMNS = ["Candidate", "Passed", "Rate", "95% interval", "Per solved"]


class BenchmarkSummary(NamedTuple):
    results: list[SuiteResult]  # the latest first
    latest_report: SuiteReport


def load_benchmark_summary(store: SuiteStore, previous: BenchmarkSummary | None) -> BenchmarkSummary | None:
    """Return the summary of `store`, or None if it is empty. Reuse the report of `previous` if it is still current."""
    if not (results := store.list_results()):
        return None
    if previous and previous.results[0] == results[0]:
        return previous._replace(results=results)
    runs = list(store.load_runs(results[0].id).values())
    return BenchmarkSummary(results, build_suite_report(runs, results[0].is_fully_attempted))


def iter_benchmark_blocks(summary: BenchmarkSummary) -> Iterator[ContentBlock]:
    yield CallbackBlock(lambda width: [render_heading("Benchmarks", width - 1, "in this project; b opens the latest")])
    yield from map(SuiteResultBlock, summary.results[:_MAX_LISTED_RESULTS])
    headline = [("Latest. ", "muted"), (summary.latest_report.verdict.headline, "bold")]
    yield WrappedTextBlock(headline, gap=True)
    table = build_candidate_table(summary.latest_report)
    indexes = [table.columns.index(title) for title in _COLUMNS]
    yield from build_report_blocks(TableReport("", _COLUMNS, [[row[index] for index in indexes] for row in table.rows]))
    yield WrappedTextBlock([])
