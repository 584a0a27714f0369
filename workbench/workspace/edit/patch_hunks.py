"""Locates the hunks of a patch in a file. A hunk has no line numbers, only context lines and `@@` anchors."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from msgspec import Struct

from workbench.core.errors import ToolError
from workbench.core.hints import mark_hint
from workbench.core.text import truncate_line
from workbench.system.text_file import escape_undecodable_bytes, strip_line_ending
from workbench.workspace.edit.mismatch_report import describe_nearest_lines
from workbench.workspace.edit.near_match import fold_line, restore_characters

_MAX_LISTED_MATCHES = 10


class LineReplacement(NamedTuple):
    """The replacement of the lines `start:stop` with `text`, which consists of whole lines."""

    start: int
    stop: int
    text: str


class _Hunk(Struct):
    anchors: list[str] = []  # lines that precede the hunk, such as its class and function
    lines: list[str] = []  # each with its prefix
    is_at_end: bool = False

    @property
    def old_lines(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]


def locate_hunks(lines: Sequence[str], hunk_text: str, label: str) -> list[LineReplacement]:
    """Return the replacements that `hunk_text` makes in `lines` of the file `label`, in order, or raise `ToolError`."""
    locator, hunks = _HunkLocator(lines), _parse_hunks(hunk_text, label)
    replacements: list[LineReplacement] = []
    position = 0
    for number, hunk in enumerate(hunks, 1):
        if not (starts := locator.find_starts(hunk, position)):
            raise ToolError(f"Hunk {number} does not match {label}. " + locator.describe_mismatch(hunk))
        if not hunk.anchors and starts[1:] and locator.can_apply(hunks[number:], starts[1] + len(hunk.old_lines)):
            line_numbers = ", ".join(str(start + 1) for start in starts)
            raise ToolError(
                f"Hunk {number} matches {label} at lines {line_numbers}."
                + mark_hint(" Add context lines or an @@ anchor.")
            )
        replacements += _iter_replacements(locator.lines, hunk, starts[0])
        position = starts[0] + len(hunk.old_lines) if hunk.old_lines else position
    return sorted(replacements, key=lambda replacement: replacement[:2])


def _parse_hunks(text: str, label: str) -> list[_Hunk]:
    hunks = [_Hunk()]
    for line in text.rstrip("\n").split("\n"):
        if line.startswith("@@"):
            if hunks[-1].lines:
                hunks.append(_Hunk())
            anchor = line[2:].partition("@@")[2] if line.startswith("@@ -") else line[2:].removesuffix("@@")
            hunks[-1].anchors += filter(None, [anchor.strip()])
        elif line.rstrip() == "*** End of File":
            hunks[-1].is_at_end = True
        elif line[:1] in " +-":
            hunks[-1].lines.append(line or " ")
        else:
            raise ToolError(f"A line of a hunk for {label} must start with a space, + or -: {truncate_line(line, 80)}")
    if not any(line[0] != " " for hunk in hunks for line in hunk.lines):
        raise ToolError(f"The patch has no + or - line for {label}.")
    return [hunk for hunk in hunks if hunk.lines]


class _HunkLocator:
    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = [escape_undecodable_bytes(strip_line_ending(line)) for line in lines]
        self._folded_lines = list(map(fold_line, self.lines))

    def find_starts(self, hunk: _Hunk, position: int) -> list[int]:
        """Return the indexes from `position` on at which `hunk` matches exactly or, if there is none, nearly."""
        for anchor in hunk.anchors:
            # Consecutive hunks may repeat an anchor that precedes `position`.
            if (anchor_index := self._find_anchor(anchor, position)) is not None:
                position = anchor_index
            elif self._find_anchor(anchor, 0) is None:
                return []
        if not (old_lines := hunk.old_lines):
            return [position + 1 if hunk.anchors and not hunk.is_at_end else len(self.lines)]
        if hunk.is_at_end:
            position = max(position, len(self.lines) - len(old_lines))
        return _find_sublists(self.lines, old_lines, position) or _find_sublists(
            self._folded_lines, list(map(fold_line, old_lines)), position
        )

    def can_apply(self, hunks: Sequence[_Hunk], position: int) -> bool:
        for hunk in hunks:
            if not (starts := self.find_starts(hunk, position)):
                return False
            position = starts[0] + len(hunk.old_lines) if hunk.old_lines else position
        return True

    def describe_mismatch(self, hunk: _Hunk) -> str:
        if anchor := next((anchor for anchor in hunk.anchors if self._find_anchor(anchor, 0) is None), None):
            return describe_nearest_lines(self.lines, anchor, "its @@ anchor")
        if starts := self.find_starts(_Hunk(lines=hunk.lines), 0):
            return f"Its lines are at line {starts[0] + 1}, which is before its anchor or the previous hunk."
        return describe_nearest_lines(self.lines, "\n".join(hunk.old_lines), "the hunk")

    def _find_anchor(self, anchor: str, position: int) -> int | None:
        """Return the index of the first line from `position` on that equals `anchor` or else starts with it."""
        anchor = fold_line(anchor)
        indexes = [
            index
            for index, line in enumerate(self._folded_lines[position:], position)
            if line.lstrip().startswith(anchor)
        ]
        exact_indexes = (index for index in indexes if self._folded_lines[index].lstrip() == anchor)
        return next(exact_indexes, indexes[0] if indexes else None)


def _find_sublists(lines: list[str], sublist: list[str], position: int) -> list[int]:
    indexes = (index for index in range(position, len(lines)) if lines[index] == sublist[0])
    return list(islice((i for i in indexes if lines[i : i + len(sublist)] == sublist), _MAX_LISTED_MATCHES))


def _iter_replacements(lines: list[str], hunk: _Hunk, index: int) -> Iterator[LineReplacement]:
    for is_context, group in groupby(hunk.lines, key=lambda line: line[0] == " "):
        run = list(group)
        stop = index + sum(line[0] != "+" for line in run)
        if not is_context:
            old_text, new_text = ("".join(f"{line[1:]}\n" for line in run if line[0] == sign) for sign in "-+")
            file_text = "".join(f"{line}\n" for line in lines[index:stop])
            yield LineReplacement(index, stop, restore_characters(file_text, old_text, new_text))
        index = stop
