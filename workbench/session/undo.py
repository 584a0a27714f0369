"""Executes an undo, a redo or a rewind, and reports the result to the user and the model."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.events import ContextAdded, ConversationRewound, Notice
from workbench.core.messages import Message, UserMessage
from workbench.core.text import format_count
from workbench.policy.policy import PermissionPolicy
from workbench.session.conversation import Conversation
from workbench.session.memory import Memory
from workbench.session.standalone_policy import create_standalone_policy
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase
from workbench.system.paths import ensure_project_data_directory, list_private_directories
from workbench.workspace.checkpoints.file_capture import IGNORED_REASON, STILL_RUNNING_REASON
from workbench.workspace.checkpoints.journal import ChangeJournal, NoChangesError
from workbench.workspace.checkpoints.restore_plan import RestorePlan
from workbench.workspace.checkpoints.restore_result import RestoreResult, SkippedPath
from workbench.workspace.workspace import Workspace

_FILES_CHANGED_PREFIX = "[Files changed outside this conversation] "
_QUOTED_LINE_PATTERN = re.compile(r'^"(?:[^\x00-\x1f"\\]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"$', re.MULTILINE)
_MAX_MODEL_PATHS, _MAX_DISPLAYED_PATHS = 100, 10


class UndoOperation(NamedTuple):
    """The words that name a restore operation in messages."""

    label: str
    past_tense: str


UNDO, REDO, REVERT = (
    UndoOperation("Undo", "Undid"),
    UndoOperation("Redo", "Put back"),
    UndoOperation("Revert", "Reverted"),
)


def execute_restore(
    operation: UndoOperation, plan: RestorePlan, conversation: Conversation | None, overwrite: bool = False
) -> RestoreResult:
    """Apply `plan` and report the result in `conversation`. With `overwrite`, conflicting files are restored too."""
    result = _apply_plan(plan, overwrite)
    if conversation and result.restored:
        introduction = (
            f"The user {operation.past_tense.lower()} the "
            f"changes of {_quote_text(plan.title)}. That changed these files:"
        )
        _notify_model(conversation, operation.label, introduction, [diff.path for diff in result.restored])
    if conversation:
        conversation.add_event(build_restore_notice(operation, plan, result))
    return result


def plan_rewind(
    journal: ChangeJournal, conversation_id: str, turn_ids: Collection[str], since: float
) -> RestorePlan | None:
    """Return a plan that reverts `turn_ids`, or None if they changed nothing.

    It includes the turns after `since` that an earlier rewind removed from the conversation.
    """
    start_times = journal.get_turn_start_times(conversation_id)
    try:
        return journal.plan_revert_turns(
            conversation_id, [turn for turn in start_times if turn in turn_ids or start_times[turn] > since]
        )
    except NoChangesError:
        return None


def rewind_conversation(
    conversation: Conversation,
    turn_id: str,
    plan: RestorePlan | None,
    should_restore_files: bool,
    overwrite: bool = False,
) -> None:
    """Remove the turn `turn_id` and all later turns, and apply `plan` if `should_restore_files` is set.

    The model no longer sees those turns, so it is notified only of files that differ from what it saw before them.
    """
    result = _apply_plan(plan, overwrite) if plan and should_restore_files else None
    messages = list(conversation.history.messages)
    conversation.add_event(ConversationRewound(turn_id))
    stale_paths = list(_iter_notified_paths(messages[len(conversation.history.messages) :]))
    if plan:
        stale_paths += [item.path for item in list_unrestored_paths(result or plan.preview)]
        stale_paths += [] if result else [diff.path for diff in plan.preview.restored]
    if stale_paths and conversation.history.messages:
        introduction = "The user rewound the conversation. These files may differ from what you last saw:"
        _notify_model(conversation, "Rewind", introduction, stale_paths)
    conversation.add_event(Notice("Rewound the conversation." + ("" if result else " No file was touched.")))
    if plan and result:
        conversation.add_event(build_restore_notice(UNDO, plan, result))


def list_unrestored_paths(result: RestoreResult) -> list[SkippedPath]:
    return [
        *(SkippedPath(conflict.path, f"conflict: {conflict.reason}") for conflict in result.merge_conflicts),
        *(SkippedPath(change.path, "uncertain authorship") for change in result.uncertain_changes),
        *result.skipped,
    ]


def is_fully_restored(result: RestoreResult) -> bool:
    """Return whether `result` restored every file. Ignored files that an unobserved command changed do not count."""
    return all(item.reason == IGNORED_REASON for item in list_unrestored_paths(result))


def build_restore_notice(operation: UndoOperation, plan: RestorePlan, result: RestoreResult) -> Notice:
    lines = [f"{operation.past_tense} “{plan.title}”." if result.restored else "No file was changed."]
    unrestored = [
        f"{item.path} ({item.reason})" for item in list_unrestored_paths(result) if item.reason != STILL_RUNNING_REASON
    ]
    for heading, items in (("Restored", [diff.path for diff in result.restored]), ("Did not restore", unrestored)):
        if items:
            lines.append(
                f"{heading} {format_count(len(items), 'file')}: "
                f"{', '.join(_truncate_list(items, _MAX_DISPLAYED_PATHS))}"
            )
    lines += [f"As for {job.path}, {job.reason}." for job in result.skipped if job.reason == STILL_RUNNING_REASON]
    return Notice("\n".join(lines), "info" if is_fully_restored(result) else "warning")


def open_project_journal(workspace: Workspace, policy: PermissionPolicy) -> ChangeJournal:
    """Open the journal of `workspace`, which is stored in the application's data directory."""
    directory = ensure_project_data_directory(workspace.root)
    memory_file = Memory(workspace.root).file  # it is in a private directory, but its changes are shown

    def is_secret(path: Path) -> bool:
        return path != memory_file and policy.should_hide_path(path)

    return ChangeJournal(workspace, directory, is_secret, list_private_directories())


def open_standalone_journal(root: Path) -> ChangeJournal:
    """Open the journal of the project at `root` without a session."""
    policy = create_standalone_policy(root)
    return open_project_journal(policy.workspace, policy)


@contextmanager
def lock_conversation(root: Path, conversation_id: str) -> Iterator[Conversation | None]:
    """Yield the conversation `conversation_id`, locked against other windows, or None if it was deleted."""
    with ExitStack() as stack:
        store = ConversationStore(stack.enter_context(closing(ConversationDatabase())))
        try:
            conversation = stack.enter_context(closing(Conversation(store, root, lambda _: None, conversation_id)))
        except ConfigError:
            conversation = None
        if conversation and conversation.id != conversation_id:
            raise WorkbenchError("That turn's conversation is open in another window. Use /undo there, or close it.")
        yield conversation


def _apply_plan(plan: RestorePlan, overwrite: bool) -> RestoreResult:
    return plan.apply({conflict.path for conflict in plan.preview.conflicts if overwrite})


def _notify_model(conversation: Conversation, label: str, introduction: str, paths: Iterable[str]) -> None:
    quoted_paths = [_quote_text(path) for path in dict.fromkeys(paths)]
    lines = [
        _FILES_CHANGED_PREFIX + introduction,
        *_truncate_list(quoted_paths, _MAX_MODEL_PATHS),
        "Read them again before you rely on them or edit them.",
    ]
    conversation.add_event(ContextAdded(label, "\n".join(lines), "the model is told"))


def _iter_notified_paths(messages: Iterable[Message]) -> Iterator[str]:
    """Yield the paths in the file change notifications among `messages`.

    A rewind removes those notifications, although they may concern the turns that remain.
    """
    for message in messages:
        if isinstance(message, UserMessage) and message.text.startswith(_FILES_CHANGED_PREFIX):
            yield from map(json.loads, _QUOTED_LINE_PATTERN.findall(message.text))


def _truncate_list(items: list[str], max_count: int) -> list[str]:
    return items if len(items) <= max_count else [*items[:max_count], f"and {len(items) - max_count:,} more"]


def _quote_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
