"""Exports a suite's report as JSON, Markdown or HTML."""

import json

from workbench.compare.reports.html import render_suite_html
from workbench.compare.reports.markdown import render_markdown_tables
from workbench.compare.reports.report import SuiteReport
from workbench.compare.reports.tables import build_detail_tables, build_verdict_table
from workbench.core.redaction import mask_credentials


def export_suite_report(report: SuiteReport, output_format: str) -> str:
    """Return `report` as "json", "html", or otherwise as Markdown, with credentials masked."""
    if output_format == "json":
        return mask_credentials(json.dumps(report.to_json(), indent=2)) + "\n"
    if output_format == "html":
        return render_suite_html(report)
    return render_markdown_tables([build_verdict_table(report), *build_detail_tables(report)])
