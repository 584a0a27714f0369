"""Tells the model the date, the branch and the git status in a message, so that the system prompt stays cached."""

import json
import os
import time
from concurrent.futures import wait
from pathlib import Path

from workbench.agent.turn import AgentTurn
from workbench.core.events import ContextAdded
from workbench.core.text import sanitize_text
from workbench.session.extensions.extension import SessionExtension
from workbench.session.tool_environment import ToolEnvironment
from workbench.system.git import read_current_branch
from workbench.system.repository import find_checkout
from workbench.system.threads import run_in_daemon_thread
lazy from workbench.workspace.git_status import read_git_status

MAX_LISTED_PATHS = 20
STATUS_WAIT_S = 0.4  # if git takes longer, its previous result is sent
_MAX_NAME_CHARS = 200
_LABEL = "Date and git status"


class ProjectStateExtension(SessionExtension):
    """Checks the state once a turn, and sends only what has changed since it was last sent."""

    def __init__(self, environment: ToolEnvironment, is_interactive: bool) -> None:
        self._root, self._policy = environment.project.root, environment.policy
        self._checkout = None if environment.is_hermetic else find_checkout(self._root)
        self._latest_status = ""
        self._pending_status = run_in_daemon_thread(self._refresh_status) if self._checkout else None
        self._is_status_current = not is_interactive  # without a user, the first turn starts at once

    def before_turn(self, turn: AgentTurn) -> None:
        text = f"Today is {time.strftime('%Y-%m-%d')}."
        if self._checkout and self._pending_status:
            if self._pending_status.done() and not (self._is_status_current or turn.is_subagent):
                self._pending_status = run_in_daemon_thread(self._refresh_status)
            self._is_status_current = False
            wait([self._pending_status], STATUS_WAIT_S)
            branch = read_current_branch(self._checkout.root)
            text += f" The git branch is {_quote_name(branch)}." if branch else " Git's HEAD is detached."
            text += self._latest_status
        if (message := f"<environment>{text}</environment>") != turn.history.persistent_context.get(_LABEL):
            turn.emit(ContextAdded(_LABEL, message, lasting=True, is_hint=True))

    def _refresh_status(self) -> None:
        assert self._checkout
        statuses = read_git_status(self._root, self._checkout.root)
        self._latest_status = "" if statuses is None else self._format_status(statuses)

    def _format_status(self, statuses: dict[Path, str]) -> str:
        paths = [path for path in statuses if not self._policy.denies_read(path)]
        rows = [
            f"{statuses[path]} {_quote_name(os.path.relpath(path, self._root) + '/' * os.path.isdir(path))}"
            for path in paths[:MAX_LISTED_PATHS]
        ]
        if len(paths) > MAX_LISTED_PATHS:
            rows.append(f"and {len(paths) - MAX_LISTED_PATHS:,} more")
        return "\n".join([" Last known git status:", *rows]) if rows else " Last known git status: clean."


def _quote_name(name: str) -> str:
    """Return `name` as a JSON string, in which it can neither start a line nor close a tag."""
    return json.dumps(sanitize_text(name)[:_MAX_NAME_CHARS], ensure_ascii=False).replace("<", r"\u003c")
