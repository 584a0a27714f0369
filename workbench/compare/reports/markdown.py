"""Renders tables as Markdown, in which no cell, title or note is interpreted as markup."""

import re
from collections.abc import Iterable

from workbench.session.reports.report import TableReport

_INLINE_MARKUP_PATTERN = re.compile(r"[\\`*_\[\]<>|&#~]|:(?=//)|(?<=www)\.")  # includes GitHub's automatic links
_LIST_MARKER_PATTERN = re.compile(r"^(\d*)([-+.)])")


def render_markdown_tables(tables: Iterable[TableReport]) -> str:
    return "\n\n".join(map(_render_table, tables)) + "\n"


def _render_table(table: TableReport) -> str:
    rows = [table.columns, ["---"] * len(table.columns), *table.rows] if table.rows else []
    body = "\n".join(f"| {' | '.join(map(_escape_inline_markup, row))} |" for row in rows)
    notes = (_LIST_MARKER_PATTERN.sub(r"\1\\\2", _escape_inline_markup(note.strip())) for note in table.notes)
    return "\n\n".join(filter(None, [f"### {_escape_inline_markup(table.title)}", body, *notes]))


def _escape_inline_markup(text: str) -> str:
    return _INLINE_MARKUP_PATTERN.sub(r"\\\g<0>", text)
