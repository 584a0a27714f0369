"""Offers a worktree before a conversation's first edit to a checkout in which another conversation is working."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action, CommandAction, EditAction
from workbench.core.approval import Approval, PermissionMode
from workbench.core.events import CallFinished, Notice
from workbench.core.messages import ToolCall
from workbench.core.text import generate_id, truncate_line
from workbench.session.extensions.extension import SessionExtension
from workbench.session.tool_environment import ToolEnvironment
from workbench.system.repository import Checkout, find_checkout
lazy from workbench.workspace.git_status import read_git_status

_MAX_PROMPT_CHARS = 60
_SHARED_CHECKOUT_NOTICE = "Another open conversation also works in this checkout. /new --worktree keeps tasks apart."
_DENIED_REASON = "The user denied this change, because another conversation is working in the same files."


class WorktreeOfferExtension(SessionExtension):
    """Asks once. `list_offers` returns the extensions of all open sessions, in the order in which they were opened."""

    def __init__(
        self,
        environment: ToolEnvironment,
        has_changes: Callable[[], bool],
        list_offers: Callable[[], Sequence[WorktreeOfferExtension]],
    ) -> None:
        self.latest_prompt = ""
        self.is_running = False
        self._is_confirmed = False  # whether this conversation may change the checkout without an offer
        self._changed_paths: set[Path] = set()  # by edits and by commands
        self._environment = environment
        self._has_changes = has_changes  # a conversation with changes cannot move, because they would stay behind
        self._list_offers = list_offers
        self._lock = threading.Lock()  # subagents edit in parallel

    @cached_property
    def checkout(self) -> Checkout | None:
        return find_checkout(self._environment.checkout_root)

    @property
    def may_edit(self) -> bool:
        return self.is_running and self._environment.policy.mode != PermissionMode.PLAN

    def has_uncommitted_changes(self) -> bool:
        """Return whether git reports a change to any file that this conversation has changed."""
        if not (self._changed_paths and self.checkout):
            return False
        statuses = read_git_status(self.checkout.root, self.checkout.root) or {}
        # Git lists an untracked directory instead of its files.
        return any(not statuses.keys().isdisjoint([path, *path.parents]) for path in list(self._changed_paths))

    def before_turn(self, turn: AgentTurn) -> None:
        if not turn.is_subagent:
            self.is_running, self.latest_prompt = True, turn.prompt

    def on_turn_end(self, turn: AgentTurn) -> None:
        if not turn.is_subagent:
            self.is_running = False

    def before_call(self, turn: AgentTurn, call: ToolCall, action: Action) -> str:
        return self._check_change(turn) if self._can_change_workspace(call, action) else ""

    def before_trial_changes(self, turn: AgentTurn) -> str:
        return self._check_change(turn)

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        self._changed_paths.update(self._environment.checkout_root / diff.path for diff in finished.diffs)
        return ""

    def _check_change(self, turn: AgentTurn) -> str:
        """Return the reason to deny a change to the checkout, or ""."""
        with self._lock:
            self._is_confirmed = self._is_confirmed or self._confirm_first_edit(turn)
            return "" if self._is_confirmed else _DENIED_REASON

    def _can_change_workspace(self, call: ToolCall, action: Action) -> bool:
        """Return whether `action` is an edit, or a command that writes to the workspace without a trial."""
        if isinstance(action, CommandAction) and not self._is_confirmed and self._list_other_offers():
            decision = self._environment.policy.evaluate_action(call.name, action)
            return not (decision.read_only or decision.trial)
        return isinstance(action, EditAction) and action.location.is_in_workspace

    def _list_other_offers(self) -> list[WorktreeOfferExtension]:
        others = (other for other in self._list_offers() if other is not self)
        return [other for other in others if self.checkout and other.checkout == self.checkout]

    def _confirm_first_edit(self, turn: AgentTurn) -> bool:
        offers, others = self._list_offers(), self._list_other_offers()
        earlier = offers[: offers.index(self)] if self in offers else ()
        working = [other for other in others if other.may_edit and (other._is_confirmed or other in earlier)]
        working = working or [other for other in others if other.has_uncommitted_changes()]
        if working and not (self._environment.policy.skip_permissions or self._has_changes()):
            state = "is still running in" if working[0].is_running else "has left uncommitted changes in"
            subject = f"“{truncate_line(working[0].latest_prompt, _MAX_PROMPT_CHARS)}” {state} this checkout."
            return turn.request_approval(Approval(generate_id(), "worktree", subject=subject)).approved
        if working:
            turn.emit(Notice(_SHARED_CHECKOUT_NOTICE))
        return True
