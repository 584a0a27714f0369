"""Approval requests and the user's decisions."""

from collections.abc import Callable
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from workbench.core.cancellation import CancelToken
from workbench.core.diffs import FileDiff, HunkChoice
from workbench.core.form import FormField, FormValue

ApprovalScope = Literal["conversation", "project"]


class PermissionMode(StrEnum):
    PLAN = "plan"
    ASK = "ask"
    EDITS = "edits"
    AUTO = "auto"


class PolicyDecision(Struct, frozen=True, omit_defaults=True):
    """The result of evaluating one action against the permission policy."""

    ruling: Literal["allow", "ask", "refuse"]
    reason: str = ""  # one sentence, for the user when it asks and for the model when it refuses
    marks: tuple[tuple[int, int], ...] = ()  # the character ranges of the command that `reason` refers to
    rules: tuple[str, ...] = ()  # the rules that "always" would add; empty if no rule can allow this
    sandboxed: bool = False  # allowed, but only inside the sandbox
    read_only: bool = False  # it cannot change the workspace: no checkpoint, and it may run in parallel
    private: bool = False  # the file is secret or outside the workspace, so not even an error may quote it
    trial: bool = False  # with `sandboxed`: the writes go to an overlay and are reviewed afterwards
    offline: bool = False  # with `sandboxed`: no network, and no question about a host
    reads_no_secret: bool = False  # with `trial`: the command is fully understood, so no file has to be hidden from it


class Approval(Struct, frozen=True, omit_defaults=True):
    id: str
    kind: Literal["edit", "command", "read", "fetch", "invoke", "host", "budget", "question", "worktree", "form"]
    call_ids: tuple[str, ...] = ()
    subject: str = ""  # the whole command, path or request
    verdict: PolicyDecision = PolicyDecision("ask")
    diffs: tuple[FileDiff, ...] = ()
    warnings: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # a question's suggested answers; the one given is the decision's message
    explanation: str = ""  # the text of the model's reply that made the calls
    fields: tuple[FormField, ...] = ()  # of a form, whose subject is the server's name, a newline and its message


class Decision(Struct, frozen=True, omit_defaults=True):
    approved: bool
    message: str = ""  # the user's feedback for the model
    # By path, one choice for each hunk, or a single one for a file that has none. An omitted file is accepted.
    choices: dict[str, tuple[HunkChoice, ...]] = {}
    rules: tuple[str, ...] = ()  # to allow from now on
    scope: ApprovalScope = "conversation"
    answers: dict[str, FormValue] = {}  # a form's values, by field name


# Blocks until the user decides; raises Cancelled if the token is cancelled first.
Approver = Callable[[Approval, CancelToken], Decision]
