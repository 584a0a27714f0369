"""Console output and confirmation prompts. Nothing is wrapped or truncated, so output can be searched and piped."""

import json
import sys
from typing import Any

lazy from rich.cells import cell_len

from workbench.core.text import escape_control_characters
from workbench.session.reports.report import TableReport
lazy from workbench.core.diffs import Hunk

MAX_COLUMN_WIDTH = 60  # a longer cell shifts only its own row instead of widening the column


def print_report(report: TableReport) -> int:
    """Print `report` and return the exit status: 0 if `report.is_ok`, else 1."""
    blocks = [[report.title], _format_table([report.columns, *report.rows]) if report.rows else [], report.notes]
    print("\n\n".join("\n".join(lines) for lines in blocks if lines))
    return 0 if report.is_ok else 1


def print_json(value: Any) -> int:
    """Print `value` as indented JSON and return the exit status 0."""
    print(json.dumps(value, indent=2))
    return 0


def print_lines(*lines: str) -> None:
    """Print `lines` with control characters escaped. That includes newlines, because a file name may contain one."""
    print("\n".join(escape_control_characters(line).replace("\n", r"\n") for line in lines))


def format_hunk_lines(hunk: Hunk) -> list[str]:
    return [f"@@ line {hunk.old_start}", *(line.removesuffix("\n").removesuffix("\r") for line in hunk.lines)]


def ask_confirmation(question: str) -> bool:
    """Ask the yes/no `question`. Return True without asking if stdin is not a terminal."""
    if not sys.stdin.isatty():
        return True
    print(f"{question} [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _format_table(rows: list[list[str]]) -> list[str]:
    widths = [min(max(map(cell_len, column)), MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return ["  ".join(row).rstrip() for row in padded]
