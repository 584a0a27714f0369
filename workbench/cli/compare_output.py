"""Output of `omd-tui compare`: results on stdout as text, Markdown, HTML or JSON, and progress on stderr."""

import json
import sys

from workbench.cli.console import print_report
from workbench.compare.agents.warning import format_agent_warning
from workbench.compare.candidate import CandidateRun
from workbench.compare.comparison import Comparison
from workbench.compare.driver import CandidateConfig
from workbench.compare.reports.export import export_suite_report
from workbench.compare.reports.html import render_html_tables
from workbench.compare.reports.markdown import render_markdown_tables
from workbench.compare.reports.report import SuiteReport
from workbench.compare.reports.tables import build_detail_tables, build_verdict_table
from workbench.compare.results_table import build_check_diff_reports, build_results_report
from workbench.core.events import CallFinished, Event, Notice
from workbench.core.messages import Json
from workbench.core.redaction import mask_credentials
from workbench.session.reports.report import TableReport, escape_for_terminal


def print_comparison(comparison: Comparison, output_format: str) -> None:
    winner = comparison.winner
    if output_format.endswith("json"):
        session_fields = {"session_id": comparison.session.conversation.id}
        runs = [c.to_json() | (session_fields if c is winner else {}) for c in comparison.candidates]
        print_json_line({"type": "comparison", "runs": runs, "applied": winner.config.spec if winner else None})
        return
    answers = [TableReport(f"── {c.name}", notes=c.result.answer.strip().splitlines()) for c in comparison.candidates]
    results_report = build_results_report(comparison)
    if winner:
        results_report.notes.append(escape_for_terminal(f"Applied {winner.name}. `omd-tui undo` reverts it."))
    reports = [*answers, *build_check_diff_reports(comparison)]
    _print_tables([*(report for report in reports if report.notes), results_report], output_format)


def print_agent_warning(configs: list[CandidateConfig]) -> None:
    if warning := format_agent_warning(configs):
        print_status(warning)


def print_candidate_event(candidate: CandidateRun, event: Event) -> None:
    if isinstance(event, Notice):
        print_status(f"{candidate.name}: {event.text}")
    elif isinstance(event, CallFinished) and event.state == "denied":
        print_status(f"{candidate.name}: {event.result}")


def print_progress(candidate: CandidateRun, output_format: str) -> None:
    if candidate.is_active:
        return
    if output_format == "stream-json":
        print_json_line(candidate.to_json())
    elif sys.stderr.isatty():
        print_status(f"· {candidate.name}: {candidate.outcome}")


def print_suite_report(report: SuiteReport, output_format: str) -> None:
    if output_format.endswith("json"):
        print_json_line(report.to_json())
    elif output_format != "text":
        _print_document(export_suite_report(report, output_format))
    elif report.runs:  # the verdict comes last, where it stays on the screen
        _print_tables([*reversed(build_detail_tables(report)), build_verdict_table(report)], output_format)


def print_json_line(value: Json) -> None:
    # A single write keeps the line intact when candidates finish on different threads.
    sys.stdout.write(mask_credentials(json.dumps(value)) + "\n")
    sys.stdout.flush()


def print_status(text: str) -> None:
    sys.stderr.write(escape_for_terminal(text).rstrip() + "\n")


def _print_tables(tables: list[TableReport], output_format: str) -> None:
    if output_format == "markdown":
        _print_document(render_markdown_tables(tables))
    elif output_format == "html":
        _print_document(render_html_tables("Comparison", tables))
    else:
        for index, table in enumerate(tables):
            print(end="\n" if index else "")
            print_report(table)


def _print_document(text: str) -> None:
    sys.stdout.buffer.write(text.encode())  # the page declares UTF-8, whatever the locale is
