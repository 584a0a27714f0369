"""Reads the lines of a search's matches, with their context lines."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from workbench.core.redaction import redact_secrets
from workbench.system.text_file import escape_undecodable_bytes
from workbench.workspace.search.grep_worker import iter_lines

MAX_LINE_CHARS = 240
_MAX_SECRET_LINES = 60  # of a private key, whose lines are recognized by the header above them


class MatchRow(NamedTuple):
    line: int
    text: str
    is_match: bool  # False for a context line


def iter_match_rows(path: Path, columns: Mapping[int, int], before: int, after: int) -> Iterator[MatchRow]:
    """Yield the matching lines of `path`, each with `before` and `after` context lines.

    `columns` has the UTF-8 byte offset of the first match in each matching line, by line number.
    """
    numbers = {number for line in columns for number in range(max(line - before, 1), line + after + 1)}
    previous_lines = deque[str](maxlen=_MAX_SECRET_LINES)
    with closing(iter_lines(path)) as lines:
        for number, line in enumerate(islice(lines, max(numbers)), 1):
            if number in numbers:
                previous_text = "\n".join([*previous_lines, ""])
                yield MatchRow(number, _cut_line(line, columns.get(number, 0), previous_text), number in columns)
            previous_lines.append(line[:MAX_LINE_CHARS])


def _cut_line(line: str, byte_offset: int, previous_text: str) -> str:
    """Return `line`, or the part of it around `byte_offset` if it is longer than `MAX_LINE_CHARS`."""
    index = len(line.encode("utf-8", "replace")[:byte_offset].decode("utf-8", "ignore"))
    start = max(min(index - MAX_LINE_CHARS // 3, len(line) - MAX_LINE_CHARS), 0)
    end, offset = min(start + MAX_LINE_CHARS, len(line)), len(previous_text)
    text = escape_undecodable_bytes(redact_secrets(previous_text + line, offset + start, offset + end))
    return "[…] " * (start > 0) + text + " […]" * (end < len(line))
