"""The reasons for which a commit does not become a task. Scripts depend on their names."""

from typing import Literal

from msgspec import Struct

RejectionReason = Literal[
    "no-parent",
    "part-of-merge",
    "branch-merge",
    "no-code-change",
    "no-test-change",
    "inline-tests",
    "no-runnable-tests",
    "too-large",
    "no-description",
    "revert",
    "duplicate",
    "unsupported-path",
    "solution-in-base",
    "passes-on-base",
    "fails-with-solution",
    "missing-dependency",
    "base-broken",
    "flaky",
    "regression",
    "timeout",
    "environment",
]
REASONS: dict[RejectionReason, str] = {
    "no-parent": "It is a root commit, or the oldest commit of a shallow clone.",
    "part-of-merge": "It is on a merged branch that was examined as one change.",
    "branch-merge": "It merges a branch that holds several changes, or none that is new.",
    "no-code-change": "It changes only tests or documentation.",
    "no-test-change": "It changes no test.",
    "inline-tests": "Its tests are inside Rust source files, and cannot be hidden.",
    "no-runnable-tests": "It only deletes tests, or changes only their fixtures and helpers.",
    "too-large": "It changes too many files or lines.",
    "no-description": "Its message does not describe the change.",
    "revert": "It reverts a commit, which a candidate could not see.",
    "duplicate": "A newer commit makes the same change.",
    "unsupported-path": "A test's path cannot be written in the task file or in the check.",
    "solution-in-base": "The base already has a copy of each changed file in its new state.",
    "passes-on-base": "Its tests pass without the change.",
    "fails-with-solution": "Its tests fail with the change.",
    "missing-dependency": "Its tests need a package that is not installed.",
    "base-broken": "The base fails its own tests in the same way as the new ones.",
    "flaky": "Repeated runs of its tests gave different results.",
    "regression": "The change breaks other tests.",
    "timeout": "Its tests timed out, or hang on the base.",
    "environment": "Its files could not be read, or its tests could not be started.",
}
TESTED_REASONS = (
    "passes-on-base",
    "fails-with-solution",
    "missing-dependency",
    "base-broken",
    "flaky",
    "regression",
    "timeout",
    "environment",
)


class Rejection(Struct, frozen=True):
    commit: str
    subject: str
    reason: RejectionReason
    detail: str = ""  # such as the name of a failed test


class RejectionError(Exception):
    """Ends the examination of a commit."""

    def __init__(self, reason: RejectionReason, detail: str = "") -> None:
        self.reason, self.detail = reason, detail
