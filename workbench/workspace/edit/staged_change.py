"""The net change that a reply's edits make to one file, and a reviewer's choices about it."""

import re
import stat
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from workbench.core.actions import ResolvedPath
from workbench.core.diffs import FileDiff, Hunk, HunkChoice
from workbench.core.redaction import redact_secrets
from workbench.core.text import format_count, replace_lone_surrogates
from workbench.workspace.changes.file_change import DEFAULT_PERMISSIONS_FLAG, FileChange, FileContent
lazy from workbench.workspace.diff import apply_choices, diff_file
lazy from workbench.workspace.edit.notebook_edits import apply_cell_choices, diff_cells

DEFAULT_FILE_MODE = stat.S_IFREG | DEFAULT_PERMISSIONS_FLAG
_LARGE_DELETION_LINES = 30
_MIN_PLACEHOLDER_DELETION_LINES = 5
# Models shorten a file by writing a comment such as "# ... rest unchanged" in place of the code.
_PLACEHOLDER_PATTERN = re.compile(
    r"\+\s*(?:#|//|/\*|<!--|--|\{/\*|\.\.\.|…).*"
    r"\b(?:rest of|remainder|remaining|unchanged|as before|existing code|omitted)\b",
    re.IGNORECASE,
)


class StagedChange(Struct, frozen=True):
    """The net change that a reply's edits make to one file, with what its review needs."""

    location: ResolvedPath
    file_change: FileChange  # with an absolute path
    diff: FileDiff
    warning: str = ""
    review_feedback: str = ""  # for the model: the hunks that a reviewer dropped or amended
    revisions: tuple[Sequence[str], ...] = ()  # the file's lines before its first edit, and after each
    dropped_edit_indexes: frozenset[int] = frozenset()  # the edits that a reviewer rejected entirely
    shows_cells: bool = False  # `diff` compares the cells of a notebook instead of its JSON
    move_target: Path | None = None  # the file is deleted only if this one is written

    @property
    def before(self) -> bytes | None:
        return self.file_change.contents[0]

    @property
    def after(self) -> bytes | None:
        return self.file_change.contents[1]

    def apply_hunk_choices(self, choices: Sequence[HunkChoice]) -> StagedChange:
        """Return this change with a reviewer's `choices` applied, and with feedback for the model."""
        if all(choice is True for choice in choices):
            return self
        after = (apply_cell_choices if self.shows_cells else apply_choices)(self.before, self.after, choices)
        if after == self.after:
            return self
        feedback = (
            "\n".join(filter(None, map(_describe_hunk_choice, self.diff.hunks, choices, strict=False)))
            or "The user dropped this change."
        )
        mode = self.file_change.after.mode if self.file_change.after else DEFAULT_FILE_MODE
        return replace(
            build_staged_change(self.location, self.before, after, mode),
            review_feedback=feedback,
            dropped_edit_indexes=self._find_dropped_edits(choices),
        )

    def _find_dropped_edits(self, choices: Sequence[HunkChoice]) -> frozenset[int]:
        """Return the indexes of the edits whose changed lines all lie in rejected hunks. An ambiguous edit counts as
        kept.
        """
        accepted_lines, rejected_lines = set[str](), set[str]()
        for hunk, choice in zip(self.diff.hunks, choices, strict=False):
            (rejected_lines if choice is False else accepted_lines).update(
                line[1:].rstrip("\r\n") for line in hunk.lines if line[0] != " "
            )
        counts = pairwise(Counter(line.rstrip("\r\n") for line in lines) for lines in self.revisions)
        changed = (set((old - new) + (new - old)) for old, new in counts)
        return frozenset(
            index for index, lines in enumerate(changed) if lines & rejected_lines and not lines & accepted_lines
        )


def build_staged_change(location: ResolvedPath, before: bytes | None, after: bytes | None, mode: int) -> StagedChange:
    """Return the change from `before` to `after` at `location`. The file gets `mode`."""
    old = None if before is None else FileContent(before, DEFAULT_FILE_MODE)
    new = None if after is None else FileContent(after, mode)
    cell_diff = diff_cells(location.label, before, after) if location.is_notebook else None
    diff = cell_diff or diff_file(location.label, before, after)
    return StagedChange(location, FileChange(str(location.path), old, new), diff, shows_cells=bool(cell_diff))


def build_deletion_warning(diff: FileDiff, remaining_line_count: int) -> str:
    """Return a warning if `diff` deletes more than its author probably intended, or else ""."""
    net_removed = diff.removed - diff.added
    if net_removed > 0 and not remaining_line_count:
        return f"This empties {diff.path}, which has {format_count(net_removed, 'line')}."
    if net_removed >= _LARGE_DELETION_LINES and net_removed >= remaining_line_count:
        return f"This cuts {diff.path} from {net_removed + remaining_line_count:,} lines to {remaining_line_count:,}."
    for hunk in diff.hunks:
        if hunk.removed - hunk.added >= _MIN_PLACEHOLDER_DELETION_LINES and any(
            _PLACEHOLDER_PATTERN.match(line[:200]) for line in hunk.lines
        ):
            return (
                f"This replaces {format_count(hunk.removed, 'line')} of {diff.path} with what looks like a placeholder."
            )
    return ""


def _describe_hunk_choice(hunk: Hunk, choice: HunkChoice) -> str:
    if choice is True:
        return ""
    hunk_label = f"the hunk at line {hunk.old_start}"
    if choice is False:
        changed = [line for line in hunk.lines if line[0] != " "]
        return f"The user dropped {hunk_label}:\n{_truncate_text(''.join(changed), 600)}"
    return f"The user amended {hunk_label} to read:\n{_truncate_text(replace_lone_surrogates(choice), 4000)}"


def _truncate_text(text: str, max_chars: int) -> str:
    return redact_secrets(text, end=max_chars).rstrip("\r\n") + (" […]" if len(text) > max_chars else "")
