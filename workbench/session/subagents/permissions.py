"""Evaluates a subagent's actions under its own mode and the conversation's current rules."""

from copy import copy

from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action
from workbench.core.approval import PermissionMode, PolicyDecision
from workbench.session.permissions import PermissionManager, announce_plan_mode
from workbench.session.tool_environment import ToolEnvironment


class SubagentPermissions(TurnObserver):
    """Applies `mode` in `environment`, or the mode of `parent` if `mode` is None or `parent` is in plan mode.

    The user can change the parent's mode and rules while the subagent runs, so they are read for each action.
    """

    def __init__(self, parent: PermissionManager, environment: ToolEnvironment, mode: PermissionMode | None) -> None:
        self._parent, self._environment, self._mode = parent, environment, mode
        self._policy = copy(environment.policy)

    def before_turn(self, turn: AgentTurn) -> None:
        self._update_policy()
        turn.policy = self._policy if self._mode else self._environment.policy
        announce_plan_mode(turn, self._policy.mode)

    def before_request(self, turn: AgentTurn) -> None:
        self._update_policy()

    def evaluate_action(self, tool_name: str, action: Action) -> PolicyDecision:
        self._update_policy()
        if not self._environment.is_isolated:
            return self._policy.evaluate_action(tool_name, action)
        if self._mode == PermissionMode.PLAN:  # a candidate has its own mode, which a definition can only restrict
            decision = self._policy.evaluate_action(tool_name, self._environment.to_project_action(action))
            if not decision.read_only:
                return PolicyDecision("refuse", "This subagent only reads.")
        return self._environment.evaluate_action(tool_name, action)

    def _update_policy(self) -> None:
        permissions, parent_mode = self._environment.permissions, self._parent.policy.mode
        if permissions is not self._parent:
            permissions.inherit_conversation_state(self._parent)
        self._policy.rules = permissions.policy.rules
        self._policy.mode = parent_mode if parent_mode == PermissionMode.PLAN else self._mode or parent_mode
