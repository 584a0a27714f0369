"""Splits a command's output into lines, and colours the unified diffs in it."""

import re
from collections.abc import Iterator, Sequence

from workbench.core.text import apply_carriage_returns

_HUNK_HEADER_PATTERN = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_LINE_STYLES = {"+": "success", "-": "error", " ": "", "": ""}


def split_terminal_lines(output: str) -> list[str]:
    """Split `output` into lines, applying carriage returns as a terminal would."""
    return [apply_carriage_returns(line) for line in output.rstrip("\n").split("\n")] if output else []


def iter_diff_styles(lines: Sequence[str]) -> Iterator[str]:
    """Yield a style for each of `lines`. Only the lines that a hunk header counts are coloured as changes."""
    old_count = new_count = 0
    for index, line in enumerate(lines):
        if max(old_count, new_count) > 0 and (sign := line[:1]) in _LINE_STYLES:
            old_count, new_count = old_count - (sign != "+"), new_count - (sign != "-")
            yield _LINE_STYLES[sign]
        elif header := _HUNK_HEADER_PATTERN.match(line):
            old_count, new_count = (int(count or 1) for count in header.groups())
            yield "accent"
        elif line.startswith("\\"):  # "No newline at end of file"
            yield ""
        else:
            old_count = new_count = 0
            yield "bold text" if _is_file_header(lines, index) else ""


def _is_file_header(lines: Sequence[str], index: int) -> bool:
    distance = {"--- ": 2, "+++ ": 1}.get(lines[index][:4])
    return bool(distance and index + distance < len(lines) and _HUNK_HEADER_PATTERN.match(lines[index + distance]))
