"""Lazily computes the line numbers and old/new pairing of a hunk's lines."""

import re
from bisect import bisect_right
from operator import attrgetter, itemgetter
from typing import NamedTuple

from workbench.core.diffs import Hunk

_LINE_RUN_PATTERN = re.compile(r"( +)|(?=[-+])(-*)(\+*)")


class DiffLine(NamedTuple):
    sign: str
    old_number: int | None
    new_number: int | None
    text: str  # includes the line ending
    counterpart: str | None = None  # the line that it replaces, or that replaces it


DiffLinePair = tuple[DiffLine | None, DiffLine | None]


class _LineRun(NamedTuple):
    """A run of unchanged lines, or of removed lines and the added lines that follow them."""

    first_line: int
    first_pair: int
    old_number: int
    new_number: int
    old_indexes: range  # indexes into `Hunk.lines`
    new_indexes: range


class HunkLineIndex:
    """Random access to a hunk's lines, by unified index or by side-by-side row."""

    def __init__(self, hunk: Hunk) -> None:
        self._lines = hunk.lines
        self._runs: list[_LineRun] = []
        self.pair_count = 0
        old_number, new_number = hunk.old_start, hunk.new_start
        for run in _LINE_RUN_PATTERN.finditer("".join(map(itemgetter(0), hunk.lines))):
            old_indexes, new_indexes = (range(*run.span(1 if run[1] else group)) for group in (2, 3))
            self._runs.append(_LineRun(run.start(), self.pair_count, old_number, new_number, old_indexes, new_indexes))
            self.pair_count += max(len(old_indexes), len(new_indexes))
            old_number, new_number = old_number + len(old_indexes), new_number + len(new_indexes)
        self.is_one_sided = old_number == hunk.old_start or new_number == hunk.new_start

    def get_line(self, index: int) -> DiffLine:
        run = self._runs[bisect_right(self._runs, index, key=attrgetter("first_line")) - 1]
        line = (
            self._build_pair(run, index - run.old_indexes.start)[0]
            if index in run.old_indexes
            else self._build_pair(run, index - run.new_indexes.start)[1]
        )
        assert line
        return line

    def get_pair(self, index: int) -> DiffLinePair:
        """Return the old and new lines of side-by-side row `index`."""
        run = self._runs[bisect_right(self._runs, index, key=attrgetter("first_pair")) - 1]
        return self._build_pair(run, index - run.first_pair)

    def _build_pair(self, run: _LineRun, offset: int) -> DiffLinePair:
        old, new = (
            self._lines[side[offset]][1:] if offset < len(side) else None for side in (run.old_indexes, run.new_indexes)
        )
        if old is not None and run.old_indexes == run.new_indexes:
            context_line = DiffLine(" ", run.old_number + offset, run.new_number + offset, old)
            return context_line, context_line
        return (
            None if old is None else DiffLine("-", run.old_number + offset, None, old, new),
            None if new is None else DiffLine("+", None, run.new_number + offset, new, old),
        )
