"""A suite's report as plain-text tables, from which the text, Markdown and HTML forms are rendered."""

from collections.abc import Iterator

from workbench.compare.reports.candidates import CandidateStatistics
from workbench.compare.reports.differences import PairedDifference
from workbench.compare.reports.report import SuiteReport
from workbench.compare.suites.references import NOOP, ORACLE
from workbench.core.formatting import format_cost, format_duration
from workbench.core.text import format_count, format_name_list
from workbench.session.reports.report import TableReport, escape_for_terminal

_CANDIDATE_COLUMNS = ["Candidate", "Passed", "Rate", "95% interval", "Cost", "Per solved", "Median time"]
_DIFFERENCE_COLUMNS = ["Pair", "Won-lost-tied", "Points", "95% interval", "p"]
_MAX_LISTED_TASKS = 20


def build_verdict_table(report: SuiteReport) -> TableReport:
    return TableReport(report.verdict.headline, notes=report.verdict.details)


def build_candidate_table(report: SuiteReport) -> TableReport:
    rows = list(map(_format_candidate_row, report.candidates))
    notes = [note for candidate in report.candidates for note in _iter_candidate_notes(candidate)]
    return TableReport("Candidates", _CANDIDATE_COLUMNS, rows, notes)


def build_difference_table(report: SuiteReport) -> TableReport:
    return TableReport("Paired differences", _DIFFERENCE_COLUMNS, list(map(_format_difference_row, report.differences)))


def build_task_table(report: SuiteReport) -> TableReport:
    specs = [candidate.spec for candidate in report.candidates]
    rows = [
        [task, *(_format_pass_count(report.results[spec].get(task, [])) for spec in specs)]
        for task in report.task_names
    ]
    return TableReport("Tasks", ["Task", *map(escape_for_terminal, specs)], rows, list(iter_task_notes(report)))


def build_detail_tables(report: SuiteReport) -> list[TableReport]:
    """Return the tables of `report` that have rows, the most general first."""
    tables = [build_candidate_table(report), build_difference_table(report), build_task_table(report)]
    return [table for table in tables if table.rows]


def format_price(cost_usd: float | None) -> str:
    return "unpriced" if cost_usd is None else format_cost(cost_usd)


def _format_candidate_row(candidate: CandidateStatistics) -> list[str]:
    low, high = candidate.interval
    return [
        candidate.spec,
        f"{candidate.passed}/{candidate.runs}",
        *(["-", "-"] if candidate.pass_rate is None else [f"{candidate.pass_rate:.0%}", f"{low:.0%} to {high:.0%}"]),
        format_price(candidate.total_cost_usd),
        format_price(candidate.cost_per_pass_usd) if candidate.passed else "-",
        "-" if candidate.median_seconds is None else format_duration(candidate.median_seconds),
    ]


def _iter_candidate_notes(candidate: CandidateStatistics) -> Iterator[str]:
    for run_count, description in (
        (candidate.unscored, "could not be scored, and no rate includes that"),
        (candidate.errors, "failed with an error"),
        (candidate.changed_tests, "changed tests or their settings"),
    ):
        if run_count:
            yield f"{candidate.spec}: {format_count(run_count, 'run')} {description}."


def _format_difference_row(pair: PairedDifference) -> list[str]:
    name = f"{pair.first} vs {pair.second}"
    if pair.difference is None:
        return [name, "-", "-", "-", "-"]
    return [
        name,
        f"{pair.wins}-{pair.losses}-{pair.tasks - pair.wins - pair.losses}",
        _format_points(pair.difference),
        " to ".join(map(_format_points, pair.interval)),
        "<0.001" if pair.p_value < 0.001 else f"{pair.p_value:.3f}",
    ]


def _format_points(difference: float) -> str:
    return f"{difference * 100:+z.0f}"


def _format_pass_count(repeats: list[bool]) -> str:
    return f"{sum(repeats)}/{len(repeats)}" if repeats else "-"


def iter_task_notes(report: SuiteReport) -> Iterator[str]:
    """Yield a warning for each kind of task that cannot distinguish the candidates."""
    references = {candidate.spec for candidate in report.candidates if candidate.is_reference}
    reference_runs = [run for run in report.runs if run.spec in references and run.is_scored]
    trivial_runs = [run for run in report.runs if run.check_passed_before]
    trivial_runs += [run for run in reference_runs if run.spec == NOOP and run.check_passed]
    failed_oracle_runs = [run for run in reference_runs if run.spec == ORACLE and not run.passed]
    for runs, warning in (
        (trivial_runs, "The check passed before any change, so a pass does not prove the task done"),
        (failed_oracle_runs, "The real solution did not pass, so a failure may not be the candidate's fault"),
    ):
        if tasks := list(dict.fromkeys(run.task for run in runs)):
            yield f"{warning}: {format_name_list(tasks, _MAX_LISTED_TASKS)}"
