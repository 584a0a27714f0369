"""Formats and deletes saved conversations, for the conversation picker and the command line."""

import time
from contextlib import closing
from pathlib import Path

from workbench.core.formatting import format_cost
from workbench.core.messages import Json
from workbench.storage.conversations import ConversationRecord, ConversationStore
from workbench.system.paths import get_project_state_path
lazy from workbench.session.undo import open_standalone_journal

_TIME_UNITS = ((365 * 86400, "y"), (30 * 86400, "mo"), (86400, "d"), (3600, "h"), (60, "m"))


def format_age(conversation: ConversationRecord) -> str:
    seconds = time.time() - conversation.updated_at
    return next((f"{seconds // size:.0f}{unit} ago" for size, unit in _TIME_UNITS if seconds >= size), "just now")


def format_conversation_cost(conversation: ConversationRecord) -> str:
    return "" if conversation.cost_usd == 0 else format_cost(conversation.cost_usd)


def to_conversation_json(conversation: ConversationRecord) -> Json:
    fields = ("id", "title", "project", "forked_from", "created_at", "updated_at", "cost_usd", "origin")
    return {name: getattr(conversation, name) for name in fields}


def delete_conversation(store: ConversationStore, conversation: ConversationRecord, root: Path) -> None:
    """Delete `conversation` and its undo records, both in its original directory and in `root`."""
    store.delete_conversation(conversation.id)
    for directory in {Path(conversation.project), root}:
        if get_project_state_path(directory).parent.exists():
            with closing(open_standalone_journal(directory)) as journal:
                journal.delete_conversation(conversation.id)
