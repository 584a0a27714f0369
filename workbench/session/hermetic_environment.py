"""A tool environment that sees one commit's copy, and nothing else of the project."""

from collections.abc import Iterable, Sequence
from copy import copy

from msgspec.structs import replace

from workbench.core.actions import Action, CommandAction, FetchAction
from workbench.core.approval import PolicyDecision
from workbench.core.cancellation import CancelToken
from workbench.core.tool import Tool
from workbench.session.copy_environment import CopyEnvironment
from workbench.session.tool_environment import ToolEnvironment
from workbench.skills.registry import SkillRegistry
from workbench.skills.subagents.registry import SubagentRegistry
from workbench.workspace.copies.base_snapshot import BaseSnapshot
from workbench.workspace.copies.hermetic_copy import HermeticCopy
from workbench.workspace.copies.workspace_copy import WorkspaceCopy

_NETWORK_TOOL_NAMES = ("http_request", "web_search")
_NO_NETWORK_REASON = "This task has no network."
_SANDBOX_REASON = "In this task, every command runs in the sandbox."


class HermeticEnvironment(CopyEnvironment):
    """An environment on a copy of `base`, which has a hermetic view. No rule, mode, flag or approval widens it.

    The constructor creates the copy, from `used_copy` if given, because the real project is not a substitute for it.
    """

    is_hermetic = True
    workspace_type = HermeticCopy
    workspace: HermeticCopy

    def __init__(
        self, parent: ToolEnvironment, base: BaseSnapshot, cancel: CancelToken, used_copy: WorkspaceCopy | None = None
    ) -> None:
        super().__init__(parent, base)
        self.workspace.create_directory(cancel, used_copy)
        self._user_skills = parent.project.skills
        self.project = copy(parent.project)
        self.project.subagents = SubagentRegistry(parent.project.root, is_builtin_only=True)
        self.admit_skills(())

    def admit_skills(self, names: Iterable[str]) -> None:
        """Limit the skills to the built-in ones, `names` and their dependencies. Call it before a session opens."""
        skills = (skill for name in names for skill in self._user_skills.resolve_dependencies(name))
        directories = [skill.path.parent for skill in skills if skill.source != "builtin"]
        self.project.skills = SkillRegistry(directories, read_env=False)
        self.workspace.skill_directories = self.shell.skill_directories = [path.resolve() for path in directories]

    def evaluate_action(self, tool_name: str, action: Action) -> PolicyDecision:
        if isinstance(action, FetchAction):
            return PolicyDecision("refuse", _NO_NETWORK_REASON)
        if not isinstance(action, CommandAction):
            return super().evaluate_action(tool_name, action)
        if action.access == "outside":
            return PolicyDecision("refuse", _SANDBOX_REASON)
        decision = super().evaluate_action(tool_name, action)
        ruling = "refuse" if decision.ruling == "refuse" else "allow"  # it can affect only the copy
        return replace(decision, ruling=ruling, sandboxed=True, trial=False, offline=True)

    def filter_enabled_tools(self, tools: Sequence[Tool]) -> list[Tool]:
        return [tool for tool in super().filter_enabled_tools(tools) if tool.name not in _NETWORK_TOOL_NAMES]
