"""`omd-tui usage`: prints token usage and cost as a table, JSON or CSV."""

import argparse
import csv
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

from workbench.cli.console import print_json, print_report
from workbench.session.reports.report import escape_for_terminal
from workbench.session.reports.usage import (
    RECORD_FIELDS,
    UsageGrouping,
    build_totals_record,
    build_usage_records,
    build_usage_report,
)
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase
from workbench.storage.usage import UsagePeriod, UsageSummary, summarize_usage


def configure_parser(parser: argparse.ArgumentParser) -> None:
    scope_group = parser.add_mutually_exclusive_group()
    scope_group.add_argument("--period", choices=["today", "7d", "30d", "all"], default="all", help="default: all")
    scope_group.add_argument(
        "--conversation", metavar="ID", help="one conversation, by id or name, instead of a period"
    )
    parser.add_argument(
        "--by", choices=get_args(UsageGrouping), default="model", help="how to group rows; default: model"
    )
    format_group = parser.add_mutually_exclusive_group()
    format_group.add_argument("--json", action="store_true", help="print the total and all three groupings as JSON")
    format_group.add_argument("--csv", action="store_true", help="print the rows for a spreadsheet")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    period: UsagePeriod = "conversation" if arguments.conversation else arguments.period
    with closing(ConversationDatabase()) as database:
        summary = summarize_usage(database, period, escape_for_terminal(arguments.conversation or ""))
        if (
            arguments.conversation and not summary.total.requests
        ):  # tried as an id first: a deleted conversation keeps its usage
            summary = summarize_usage(
                database, period, ConversationStore(database).find_record(arguments.conversation, root).id
            )
    if arguments.json:
        groups = {f"{group_by}s": build_usage_records(summary, group_by) for group_by in get_args(UsageGrouping)}
        return print_json({"period": period, "total": build_totals_record(summary.total), **groups})
    if arguments.csv:
        return _print_csv(summary, arguments.by)
    return print_report(build_usage_report(summary, period, arguments.by))


def _print_csv(summary: UsageSummary, group_by: UsageGrouping) -> int:
    # Text is always quoted, so that a spreadsheet that splits at semicolons finds no new cell inside it.
    writer = csv.DictWriter(sys.stdout, RECORD_FIELDS[group_by], lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(
        {name: _escape_csv_cell(value) for name, value in record.items()}
        for record in build_usage_records(summary, group_by)
    )
    return 0


def _escape_csv_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = escape_for_terminal(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
