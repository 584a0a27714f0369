"""The results of a comparison, as plain-text tables and notes."""

from workbench.compare.candidate import CandidateRun
from workbench.compare.checker import OWN_SCRIPT, OWN_TESTS, WEAKENED
from workbench.compare.comparison import Comparison
from workbench.core.formatting import format_compact_number, format_duration, format_total_cost
from workbench.core.text import format_name_list, truncate_line, truncate_output
from workbench.session.reports.report import TableReport

RESULT_COLUMNS = ["Candidate", "Result", "Files", "Lines", "Calls", "Errors", "First token", "Time", "Tokens", "Cost"]
_MAX_PATCH_LENGTH = 20_000
_NO_BEST = "No best: no candidate finished, changed files and passed the original check without weakening it."
_REVIEW_REASONS = {
    OWN_TESTS: "it changed only the tests",
    OWN_SCRIPT: "it changed only files that are part of the check",
    WEAKENED: "it passes the original check, but its version of the check tests less",
}


def format_token_usage(candidate: CandidateRun) -> str:
    usage = candidate.result.usage
    return f"↑{format_compact_number(usage.input_tokens)} ↓{format_compact_number(usage.output_tokens)}"


def format_metrics(candidate: CandidateRun) -> list[str]:
    """Return the cells of the row for `candidate` that follow the Result column."""
    diffs, first_token_s = candidate.diffs, candidate.first_token_s
    lines = f"+{sum(diff.added for diff in diffs):,} −{sum(diff.removed for diff in diffs):,}"
    return [
        *(["-", "-"] if candidate.phase == "running" else [f"{len(diffs):,}", lines]),
        str(candidate.call_count),
        str(candidate.call_error_count),
        "-" if first_token_s is None else format_duration(first_token_s),
        format_duration(candidate.elapsed_s),
        format_token_usage(candidate),
        format_total_cost(candidate.result.meters).removeprefix("cost ") or "-",
    ]


def format_test_change_warning(candidate: CandidateRun) -> str:
    return (
        f"changed tests or their settings: {format_name_list(candidate.changed_tests, 3)}"
        if candidate.changed_tests
        else ""
    )


def explain_review(candidate: CandidateRun) -> str:
    """Return the reason why the user must review the changes of `candidate` to the check, or "" if there is none."""
    if not (check_result := candidate.check_result) or not check_result.needs_review:
        return ""
    reason = _REVIEW_REASONS[check_result.status_text] if check_result.passed else "it fails the original check"
    return f"{reason}, so review its diff"


def describe_baseline(comparison: Comparison) -> str:
    """Return a warning if the check passed or did not finish on the unmodified project and a candidate passed, else
    "".
    """
    if not (baseline := comparison.baseline) or not any(candidate.has_passed for candidate in comparison.candidates):
        return ""
    if baseline.passed is None:
        return "The check did not finish on the unmodified project."
    if not baseline.passed:
        return ""
    if all(candidate.has_passed for candidate in comparison.candidates if candidate.completed and candidate.changes):
        return "The check passed before any change, so it cannot tell the candidates apart."
    return "The check passed before any change, so a pass does not prove the task done."


def build_check_diff_reports(comparison: Comparison) -> list[TableReport]:
    """Return a report for each candidate that needs review, with the diff of its changes to the check."""
    reports = []
    for candidate in comparison.candidates:
        if candidate.check_result and candidate.check_result.needs_review:
            patch = truncate_output(candidate.format_patch(candidate.changed_tests), _MAX_PATCH_LENGTH)
            title = f"── {comparison.get_display_name(candidate)}: changes to the check"
            reports.append(TableReport(title, notes=patch.expandtabs(4).splitlines()))
    return reports


def build_results_report(comparison: Comparison) -> TableReport:
    rows, notes = [], []
    for candidate in comparison.candidates:
        name = comparison.get_display_name(candidate)
        rows.append([name, candidate.outcome, *format_metrics(candidate)])
        messages = (
            format_test_change_warning(candidate),
            explain_review(candidate),
            truncate_line(candidate.error_message, 300),
        )
        notes += [f"{name}: {message}" for message in messages if message]
    if comparison.check:
        best = comparison.best_candidate
        notes += filter(None, [describe_baseline(comparison)])
        notes.append(f"Best: {comparison.get_display_name(best)}" if best else _NO_BEST)
    return TableReport(
        f"Check: {comparison.check.command}" if comparison.check else "No check", RESULT_COLUMNS, rows, notes
    )
