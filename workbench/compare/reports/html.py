"""Renders a report as one self-contained HTML page."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

from workbench.compare.reports.plot import render_plot
from workbench.compare.reports.report import SuiteReport
from workbench.compare.reports.tables import build_detail_tables, build_verdict_table
from workbench.core.text import format_count
from workbench.session.export.page import render_page
from workbench.session.reports.report import TableReport, escape_for_terminal

_METHOD_NOTE = (
    "Rates and intervals are computed over tasks. Each pair is compared on the tasks that both ran, in percentage "
    "points, with an exact permutation test whose p-value is corrected for the number of candidates."
)


def render_suite_html(report: SuiteReport) -> str:
    counts = [(len(report.task_names), "task"), (len(report.candidates), "candidate"), (len(report.runs), "run")]
    sections = [
        _render_table(build_verdict_table(report), "verdict winner" if report.verdict.winner else "verdict"),
        render_plot(report.candidates),
        *map(_render_table, build_detail_tables(report)),
        f'<p class="note">{_METHOD_NOTE}</p>',
    ]
    return _render_report_page(report.title, " · ".join(format_count(*count) for count in counts), sections)


def render_html_tables(title: str, tables: Iterable[TableReport]) -> str:
    return _render_report_page(title, "", map(_render_table, tables))


def _render_report_page(title: str, metadata: str, sections: Iterable[str]) -> str:
    style = files(__package__).joinpath("report.css").read_text()
    return render_page(escape_for_terminal(title), metadata, sections, style)


def _render_table(table: TableReport, class_name: str = "details") -> str:
    rows = [_render_row("th", table.columns), *(_render_row("td", row) for row in table.rows)]
    body = f"<table>{''.join(rows)}</table>" if table.rows else ""
    notes = "".join(f"<p>{escape(note)}</p>" for note in table.notes)
    return f'<section class="{class_name}"><h2>{escape(table.title)}</h2>{body}{notes}</section>'


def _render_row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"
