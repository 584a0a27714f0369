"""Builds a prompt from the user's review comments and selected findings."""

from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.core.redaction import redact_secrets
from workbench.core.review import ReviewFinding
from workbench.core.text import replace_lone_surrogates

_MAX_QUOTE_CHARS = 500


class CommentAnchor(NamedTuple):
    """The line, hunk or file that a comment refers to. A secret file's diff has no lines, so none is quoted."""

    path: str
    line_number: int = 0
    text: str = ""
    is_removed: bool = False
    hunk_start: int | None = None  # the hunk's first line number
    source: str = ""  # the git diff that contains it, or empty for the agent's changes

    @property
    def label(self) -> str:
        if not self.line_number:
            return self.path if self.hunk_start is None else f"{self.path}, the hunk from line {self.hunk_start}"
        return f"{self.path}:{self.line_number}" + (" (a removed line, by its old number)" if self.is_removed else "")


@dataclass
class ReviewNotes:
    """What the user will send to the agent: their own comments, and the findings that they have selected."""

    comments: dict[CommentAnchor, str] = field(default_factory=dict)
    selected_findings: dict[ReviewFinding, CommentAnchor] = field(default_factory=dict)

    @property
    def unsent_count(self) -> int:
        return len(self.comments) + len(self.selected_findings)

    def clear(self) -> None:
        self.comments.clear()
        self.selected_findings.clear()

    def build_prompt(self) -> str:
        findings = [
            (anchor, f"Review finding ({finding.severity}): {finding.message}")
            for finding, anchor in self.selected_findings.items()
        ]
        notes = sorted([*self.comments.items(), *findings], key=lambda note: note[0][:2])
        subject = "the diff" if any(anchor.source for anchor, _ in notes) else "your changes"
        parts = [f"I reviewed {subject}. Please address these comments."]
        for anchor, text in notes:
            quote = [f"> {redact_secrets(anchor.text.rstrip(), end=_MAX_QUOTE_CHARS)}"] if anchor.text else []
            location = f"{anchor.label} (diff: {anchor.source})" if anchor.source else anchor.label
            parts.append("\n".join([location, *quote, text]))
        return replace_lone_surrogates("\n\n".join(parts))
