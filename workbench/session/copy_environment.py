"""A tool environment whose writes go to a copy of the project."""

import dataclasses
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from workbench.agent.history import MessageHistory
from workbench.agent.turn import AgentTurn
from workbench.core.actions import Action, CommandAction, EditAction, EditGroup, ReadAction, split_action
from workbench.core.approval import PermissionMode, PolicyDecision
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.messages import Json
from workbench.core.tool import Tool
from workbench.policy.command_policy import OUTSIDE_SANDBOX_REASON
from workbench.policy.policy import PermissionPolicy
from workbench.session.tool_environment import ToolEnvironment
from workbench.system.paths import list_private_directories
from workbench.tools.copy_shell import CopyShell
from workbench.workspace.copies.base_snapshot import BaseSnapshot
from workbench.workspace.copies.unmounted_copy import relocate_paths
from workbench.workspace.copies.workspace_copy import WorkspaceCopy

_NO_SANDBOX_REASON = "It runs in the candidate's copy, but no sandbox confines it to that copy."
_PLAN_MODE_REASON = "In plan mode, a candidate runs only read-only commands."
_OUTSIDE_EDIT_REASON = "In a comparison only the project's own files can be edited, not dependencies or outside files."


class CopyEnvironment(ToolEnvironment):
    """An environment on a copy of `base`, which is created at the first write.

    It shares the permission rules of `parent`, and allows what auto mode allows, but only inside the copy.
    """

    is_isolated = True
    workspace_type: ClassVar[type[WorkspaceCopy]] = WorkspaceCopy
    workspace: WorkspaceCopy
    shell: CopyShell

    def __init__(self, parent: ToolEnvironment, base: BaseSnapshot) -> None:
        workspace_copy = self.workspace_type(base)
        shell = CopyShell(workspace_copy, parent.shell)
        super().__init__(
            parent.project, workspace_copy, shell, parent.permissions, parent.journal, parent.enabled_overrides
        )
        self._cancel = CancelToken()
        self._copy_error: ToolError | None = None

    def to_project_path(self, path: Path) -> Path:
        return self.workspace.to_workspace_path(path)

    def to_project_action[ActionT: Action](self, action: ActionT) -> ActionT:
        if not isinstance(action, ReadAction | EditAction) or not (location := action.location):
            return action
        path, unresolved_path = map(self.to_project_path, (location.path, location.unresolved_path))
        return replace(action, location=replace(location, path=path, unresolved_path=unresolved_path))

    def evaluate_action(self, tool_name: str, action: Action) -> PolicyDecision:
        workspace_copy = self.workspace
        decision = self._evaluate_in_auto_mode(tool_name, action)
        if decision.ruling == "refuse":
            return decision
        if isinstance(action, CommandAction) and workspace_copy.is_created:
            return self._confine_command(tool_name, action, decision)
        if isinstance(action, EditAction) and not action.location.path.is_relative_to(workspace_copy.directory):
            return PolicyDecision("refuse", _OUTSIDE_EDIT_REASON)
        return decision

    def build_tools(self, history: MessageHistory, is_subagent: bool = False) -> list[Tool]:
        return [
            dataclasses.replace(tool, prepare=partial(self._prepare_action, tool.name, tool.prepare))
            for tool in super().build_tools(history, is_subagent)
        ]

    def filter_enabled_tools(self, tools: Sequence[Tool]) -> list[Tool]:
        """Remove `ask_user` too, because an answer given to one candidate would bias the comparison."""
        return [tool for tool in super().filter_enabled_tools(tools) if tool.name != "ask_user"]

    def attach_recorder(self, turn: AgentTurn, conversation_id: str) -> None:
        """Record nothing: changes enter the journal when they are merged into the project."""

    def start_checkpoint(self) -> None:
        """Do nothing: a copy has no checkpoints."""

    def before_turn(self, turn: AgentTurn) -> None:
        super().before_turn(turn)
        if not turn.is_subagent:
            self._cancel, self._copy_error = turn.cancel, None

    def before_request(self, turn: AgentTurn) -> None:
        """End the turn if the copy could not be created, because the model cannot fix that."""
        if self._copy_error:
            raise self._copy_error

    def close(self) -> None:
        """End the shell's processes. The copy stays until it is removed or `base` is closed."""
        self.shell.close()

    def _prepare_action(
        self, tool_name: str, prepare: Callable[[Json], Action | EditGroup], arguments: Json
    ) -> Action | EditGroup:
        """Return `prepare(arguments)`, after creating the copy if the action may write."""
        if self._copy_error:
            raise self._copy_error
        workspace_copy = self.workspace
        was_created = workspace_copy.is_created  # a parallel subagent may create it at any time
        action = prepare(arguments)
        if not was_created and any(self._may_write(tool_name, part) for part in split_action(action)):
            try:
                workspace_copy.create_directory(self._cancel)
            except ToolError as error:
                self._copy_error = error
                raise
            action = prepare(arguments)
        for part in split_action(action):
            if isinstance(part, EditAction) and part.location.path.is_relative_to(workspace_copy.directory):
                workspace_copy.edited_paths.add(part.location.path.relative_to(workspace_copy.directory).as_posix())
        return action

    def _may_write(self, tool_name: str, action: Action) -> bool:
        if not isinstance(action, EditAction | CommandAction):
            return False
        decision = self._evaluate_in_auto_mode(tool_name, action)
        return decision.ruling != "refuse" and not decision.read_only

    def _evaluate_in_auto_mode(self, tool_name: str, action: Action) -> PolicyDecision:
        """Evaluate `action` under the parent's current rules, in auto mode unless the parent is in plan mode."""
        policy = copy(self.policy)
        if policy.mode != PermissionMode.PLAN:
            policy.mode = PermissionMode.AUTO
        decision = policy.evaluate_action(tool_name, self.to_project_action(action))
        return PolicyDecision("refuse", _PLAN_MODE_REASON) if decision.trial and not decision.read_only else decision

    def _confine_command(self, tool_name: str, action: CommandAction, decision: PolicyDecision) -> PolicyDecision:
        """Return `decision` adjusted so that the command runs in the sandbox, if there is one."""
        is_enforced = not self.policy.skip_permissions
        if is_enforced and self.shell.get_sandbox_status().available and action.access != "outside":
            reason = decision.reason.removesuffix(OUTSIDE_SANDBOX_REASON).strip()
            return replace(decision, reason=reason, sandboxed=True, trial=False)
        if is_enforced and decision.ruling == "allow" and decision.read_only:
            # Without a sandbox, the copy's own symlinks and git settings determine what the command can do.
            copy_policy = PermissionPolicy(
                self.workspace, PermissionMode.EDITS, self.policy.rules, private_directories=list_private_directories()
            )
            relocated = replace(action, command=relocate_paths(self.workspace, action.command))
            decision = replace(copy_policy.evaluate_action(tool_name, relocated), marks=())
        if decision.ruling == "ask":
            return replace(decision, reason=f"{decision.reason} {_NO_SANDBOX_REASON}")
        return decision
