"""Actions, which describe what a tool call will do.

A tool prepares an action, the policy evaluates it, and the executor runs it.
"""

from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from workbench.core.approval import Approver
from workbench.core.cancellation import CancelToken
from workbench.core.commands import HostAuthorizer, PendingChanges, RecordingStarter
from workbench.core.diffs import FileDiff
from workbench.core.file_view import FileView
from workbench.core.messages import ImageAttachment
from workbench.core.output_limit import DEFAULT_OUTPUT_CHARS
from workbench.core.text import format_name_list

_MAX_SUMMARY_PATHS = 5
# What the model requests for a command: the mode's default, the real files inside the sandbox, or no sandbox.
CommandAccess = Literal["default", "live", "outside"]


class ResolvedPath(Struct, frozen=True):
    path: Path  # absolute, with symlinks resolved
    unresolved_path: Path  # absolute, with symlinks unresolved
    label: str  # display path: relative inside the workspace, absolute outside it
    is_in_workspace: bool
    is_temporary: bool = False  # in the sandbox's private /tmp

    @property
    def is_notebook(self) -> bool:
        return self.path.suffix.lower() == ".ipynb"


class CallContext(Struct, frozen=True):
    cancel: CancelToken
    emit_output: Callable[[str], None]  # shows text while the call runs
    sandboxed: bool = False  # the policy lets this command run only inside the sandbox
    call_id: str = ""
    trial: bool = False  # a sandboxed command's writes go to an overlay
    authorize_host: HostAuthorizer | None = None  # without it, a sandboxed command has no network
    start_recording: RecordingStarter | None = None  # without it, a command's writes are not recorded for undo
    reads_no_secret: bool = False  # a trial need not wait for the sandbox's scan for secret files
    max_output_chars: int = DEFAULT_OUTPUT_CHARS
    offered_tool_names: frozenset[str] = frozenset()  # a result may recommend only these tools
    request_approval: Approver | None = None  # asks the user while the call runs


class ActionResult(Struct, frozen=True):
    text: str
    is_error: bool = False
    next_action: Action | None = None  # a follow-up that is evaluated separately, such as a redirect to another host
    images: tuple[ImageAttachment, ...] = ()
    diffs: tuple[FileDiff, ...] = ()  # what a command changed in the real files
    pending_changes: PendingChanges | None = None  # a trial's changes, which the executor reviews and closes

    @classmethod
    def from_result(cls, result: str | ActionResult) -> ActionResult:
        return cls(result) if isinstance(result, str) else result


ActionRunner = Callable[[CallContext], str | ActionResult]


class ReadAction(Struct, frozen=True):
    """An action with no side effects. `location` is None if it reads only the application's own state."""

    summary: str
    run: ActionRunner
    location: ResolvedPath | None = None
    polls_running_job: bool = False  # exempts the call from repetition detection


class CommandAction(Struct, frozen=True):
    command: str
    run: ActionRunner
    access: CommandAccess = "default"  # never "default" for a background job
    background: bool = False

    @property
    def summary(self) -> str:
        return self.command


class FetchAction(Struct, frozen=True):
    method: str
    url: str
    run: ActionRunner
    detail: str = ""  # the headers and body, for the person who approves it
    query: str = ""  # set for a search, which changes nothing whatever its method
    has_payload: bool = False  # whether it has a body, or a header that the caller chose

    @property
    def summary(self) -> str:
        return self.query or f"{self.method} {self.url}"


class InvokeAction(Struct, frozen=True):
    """A call to external code whose effects the policy cannot inspect."""

    summary: str
    run: ActionRunner
    detail: str = ""
    read_only: bool = False  # declared by the tool, not verified
    tool_name: str = ""  # the name that permission rules match, when it is called through another tool


class ReplaceText(Struct, frozen=True):
    old_text: str
    new_text: str
    replace_all: bool = False
    expected_count: int | None = None  # the number of occurrences, all of which are replaced


class InsertLines(Struct, frozen=True):
    line: int  # the content goes before this line
    content: str


class DeleteLines(Struct, frozen=True):
    start: int
    end: int


class RewriteFile(Struct, frozen=True):
    content: str


class PatchLines(Struct, frozen=True):
    hunks: str  # the lines that follow `*** Update File:` in a patch


class EditCell(Struct, frozen=True):
    cell_id: str  # an inserted cell follows this one, or comes first if it is ""
    source: str
    cell_type: str = ""  # "" keeps the type
    mode: Literal["replace", "insert", "delete"] = "replace"


class DeleteFile(Struct, frozen=True):
    pass


class MoveFile(Struct, frozen=True):
    """Creates the file with the content and mode of `source`, which a `DeleteFile` then removes."""

    source: ResolvedPath


TextOperation = ReplaceText | InsertLines | DeleteLines | RewriteFile | PatchLines
EditOperation = TextOperation | EditCell | DeleteFile | MoveFile


class EditAction(Struct, frozen=True):
    """A file edit. It is plain data, so that all edits of one reply can be staged and reviewed together."""

    location: ResolvedPath
    operation: EditOperation
    known_digests: MutableMapping[Path, FileView]  # each file as the model last read or wrote it

    @property
    def summary(self) -> str:
        return self.location.label


class EditGroup(Struct, frozen=True):
    """The edits of one call, which succeed or fail together. The policy and observers see each edit separately."""

    edits: tuple[EditAction, ...]

    @property
    def summary(self) -> str:
        return format_name_list(list(dict.fromkeys(edit.summary for edit in self.edits)), _MAX_SUMMARY_PATHS)


Action = ReadAction | EditAction | CommandAction | FetchAction | InvokeAction


def split_action(action: Action | EditGroup) -> tuple[Action, ...]:
    """Return the edits of `action` if it is a group, and otherwise `action` alone."""
    return action.edits if isinstance(action, EditGroup) else (action,)
