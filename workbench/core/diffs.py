"""File diffs, in the form that is displayed, stored and reviewed."""

from operator import countOf, itemgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

MAX_EXCERPT_LINES = 20_000


class Hunk(Struct, frozen=True, omit_defaults=True):
    """A contiguous group of changed lines and their context. Line numbers start at 1."""

    old_start: int
    new_start: int
    lines: tuple[str, ...]  # " ", "-" or "+", then the line with its own ending, if it has one
    # The opening delimiter of the multi-line string or comment in which each side starts.
    old_delimiter: str = ""
    new_delimiter: str = ""

    @property
    def added(self) -> int:
        return countOf(map(itemgetter(0), self.lines), "+")

    @property
    def removed(self) -> int:
        return countOf(map(itemgetter(0), self.lines), "-")

    @property
    def new_text(self) -> str:
        """The hunk's text after the change, including context lines. A reviewer can edit this text."""
        return "".join(line[1:] for line in self.lines if line[0] != "-")


class FileDiff(Struct, frozen=True, omit_defaults=True):
    path: str  # as shown: relative inside the workspace, absolute outside it
    status: Literal["added", "modified", "deleted"]
    hunks: tuple[Hunk, ...] = ()  # empty if there are no lines to show, as for an empty or binary file
    added: int = 0
    removed: int = 0
    note: str = ""  # what the lines cannot show, such as "binary file"
    old_path: str = ""  # set if the file was renamed
    is_counted: bool = True  # False if `added` and `removed` are unknown, because a limit prevented the comparison


class DiffExcerpt:
    """Limits a series of diffs to about `MAX_EXCERPT_LINES`, since the conversation redacts and stores each line."""

    def __init__(self) -> None:
        self._line_count = 0

    @property
    def is_full(self) -> bool:
        return self._line_count > MAX_EXCERPT_LINES

    def limit_diff(self, diff: FileDiff) -> FileDiff:
        """Return `diff`, without its hunks if the excerpt is full or if they alone exceed the limit."""
        line_count = sum(len(hunk.lines) for hunk in diff.hunks)
        if line_count > (0 if self.is_full else MAX_EXCERPT_LINES):
            return replace(diff, hunks=(), note="; ".join(filter(None, [diff.note, "too many lines to show here"])))
        self._line_count += line_count
        return diff


# A reviewer's choice for one hunk: True accepts it, False rejects it, and a string replaces its `new_text`.
HunkChoice = bool | str
