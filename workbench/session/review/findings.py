"""The tool through which the model reports findings, and the matching of findings to the lines of a diff."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from msgspec.structs import replace
from pydantic import BaseModel, Field

from workbench.core.actions import CallContext, ReadAction
from workbench.core.diffs import FileDiff, Hunk
from workbench.core.review import ReviewFinding, Severity
from workbench.core.text import format_count, sanitize_text
from workbench.system.text_file import strip_line_ending

MAX_FINDINGS = 100
_SEVERITY_ORDER = ("high", "medium", "low")


class NumberedLine(NamedTuple):
    sign: str
    number: int  # the old number of a removed line, and the new number of any other
    text: str  # without the line ending


class ReportedFinding(BaseModel):
    path: str
    line: int = Field(0, description="The NUMBER of the line in the diff, or 0 for the whole file.")
    removed: bool = Field(False, description="True if that line is a removed one.")
    severity: Severity = "medium"
    message: str = Field(min_length=1, max_length=2000, description="What goes wrong, when, and how to fix it.")


class FindingCollector:
    """Collects the findings that the model reports on `files`."""

    def __init__(self, files: Sequence[FileDiff]) -> None:
        self._files = {file.path: file for file in files}
        self.findings: list[ReviewFinding] | None = None  # None until the model has called the tool

    def report_findings(self, findings: Annotated[list[ReportedFinding], Field(max_length=MAX_FINDINGS)]) -> ReadAction:
        """Report findings on the lines of the diff."""

        def record_findings(_: CallContext) -> str:
            unique_findings = dict.fromkeys([*(self.findings or ()), *map(self._validate_finding, findings)])
            self.findings = sorted(unique_findings, key=lambda finding: _SEVERITY_ORDER.index(finding.severity))
            del self.findings[MAX_FINDINGS:]
            return "Recorded."

        return ReadAction(format_count(len(findings), "finding"), record_findings)

    def _validate_finding(self, reported: ReportedFinding) -> ReviewFinding:
        """Return `reported` with the text of its line, or without if the diff has no such line."""
        path = reported.path
        if path not in self._files and (unprefixed_path := path.partition("/")[2]) in self._files:
            path = unprefixed_path if path.startswith(("./", "a/", "b/")) else path
        finding = ReviewFinding(
            sanitize_text(path), max(reported.line, 0), reported.severity, sanitize_text(reported.message)
        )
        hunks = self._files[path].hunks if path in self._files else ()
        lines = [line for hunk in hunks for line in iter_numbered_lines(hunk) if line.number == reported.line]
        if not lines:
            return finding
        line = min(lines, key=lambda line: (line.sign == "-") != reported.removed)
        return replace(finding, is_removed=line.sign == "-", line_text=sanitize_text(line.text))


def iter_numbered_lines(hunk: Hunk) -> Iterator[NumberedLine]:
    old_number, new_number = hunk.old_start, hunk.new_start
    for line in hunk.lines:
        sign = line[0]
        yield NumberedLine(sign, old_number if sign == "-" else new_number, strip_line_ending(line[1:]))
        old_number, new_number = old_number + (sign != "+"), new_number + (sign != "-")


def locate_finding(finding: ReviewFinding, file: FileDiff) -> tuple[int, int] | None:
    """Return the hunk index and line index of the line of `finding` in `file`, which may have changed since.

    That is the nearest line with the same text. Return None if there is none.
    """
    if finding.line_text is None:
        return None
    candidates = [
        (abs(line.number - finding.line_number), hunk_index, line_index)
        for hunk_index, hunk in enumerate(file.hunks)
        for line_index, line in enumerate(iter_numbered_lines(hunk))
        if (line.sign == "-") == finding.is_removed
        and finding.line_text == (sanitize_text(line.text) if line.number == finding.line_number else line.text)
    ]
    return min(candidates)[1:] if candidates else None
