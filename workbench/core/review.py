"""The findings of a model's review of a diff."""

from typing import Literal

from msgspec import Struct

Severity = Literal["high", "medium", "low"]


class ReviewFinding(Struct, frozen=True, omit_defaults=True):
    path: str
    line_number: int  # as the model reported it; 0 for the whole file
    severity: Severity
    message: str
    is_removed: bool = False  # `line_number` refers to the old side
    line_text: str | None = None  # the line's content at review time, or None if the diff has no such line

    @property
    def label(self) -> str:
        return f"{self.path}:{self.line_number}" if self.line_number else self.path
