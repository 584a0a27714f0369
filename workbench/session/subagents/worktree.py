"""Gives a subagent a git worktree, which is removed afterwards if the subagent changed nothing."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.agent.turn import AgentTurn
from workbench.core.events import Notice
from workbench.core.text import generate_id
from workbench.session.session_options import SessionOptions
from workbench.session.working_directory import move_to_worktree
from workbench.session.worktrees import read_worktree_status, remove_worktree
from workbench.storage.conversations import ConversationStore
from workbench.workspace.worktrees.registry import WorktreeRegistry

_MAX_NAME_CHARS = 30
_GIT_LOCK = threading.Lock()  # git fails when it reads a worktree record that another process is writing


@contextmanager
def open_subagent_worktree(
    options: SessionOptions, store: ConversationStore, turn: AgentTurn, notes: list[str]
) -> Iterator[SessionOptions]:
    """Yield `options` for a new worktree. If it has changes afterwards, tell the user and append that to `notes`."""
    prefix = re.sub("[^a-z0-9]+", "-", turn.subagent_name.rpartition(":")[2].lower())[:_MAX_NAME_CHARS].strip("-")
    name = f"{prefix or 'subagent'}-{generate_id()[:6]}"
    with _GIT_LOCK:
        worktree_options = move_to_worktree(options, name)
    try:
        yield worktree_options
    finally:
        with _GIT_LOCK:
            registry = WorktreeRegistry(options.root)
            status = read_worktree_status(registry, registry.get_worktree(name))
            if not status.removal_warning:
                remove_worktree(registry, status.worktree, store, force=False)
        if status.removal_warning:
            summary = f"The subagent's changes are in the worktree {name} ({status.summary})"
            turn.emit(Notice(f"{summary}. Review them with /worktrees merge {name}"))
            notes.append(f"[{summary}, not in the project. The user merges them with /worktrees merge {name}]")
