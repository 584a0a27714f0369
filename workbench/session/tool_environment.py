"""The workspace, shell, permission policy and checkpoints of one directory, and the built-in tools that use them."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import ClassVar

from workbench.agent.history import MessageHistory
from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn
from workbench.config.imported_environment import load_imported_directories, load_imported_variables
from workbench.core.actions import Action
from workbench.core.approval import PolicyDecision
from workbench.core.errors import ConfigError
from workbench.core.events import CallFinished
from workbench.core.messages import ToolCall
from workbench.core.tool import Tool
from workbench.policy.policy import PermissionPolicy
from workbench.policy.secret_sources import register_environment_secrets
from workbench.session.permissions import PermissionManager
from workbench.session.project import Project
from workbench.session.session_options import SessionOptions
from workbench.session.undo import open_project_journal
from workbench.skills.messages import find_loaded_skills
from workbench.system.paths import list_private_directories, to_project_root
from workbench.tools.files import create_file_tools
from workbench.tools.search import create_search_tools
from workbench.tools.shell import ShellTools
from workbench.tools.skills import create_skill_tools
from workbench.tools.web.tools import create_web_tools
from workbench.workspace.checkpoints.journal import ChangeJournal
from workbench.workspace.workspace import Workspace
lazy from workbench.session.protected_paths import list_protected_paths
lazy from workbench.tools.web.search import create_web_search_tool
lazy from workbench.tools.worktree_shell import WorktreeShell
lazy from workbench.workspace.recording.probe import find_recording_obstacle
lazy from workbench.workspace.relocation import PYTHON_STARTUP_DIRECTORY


@dataclass(eq=False)
class ToolEnvironment(TurnObserver):
    """Where one session's tools act. Create one with `open_tool_environment`."""

    is_isolated: ClassVar[bool] = False  # if True, no tool or hook may change the project's own files
    is_hermetic: ClassVar[bool] = False  # if True, nothing from outside the workspace may reach the model

    project: Project
    workspace: Workspace
    shell: ShellTools
    permissions: PermissionManager
    journal: ChangeJournal
    enabled_overrides: dict[str, bool] = field(default_factory=dict)  # by tool name; these override the settings

    def __post_init__(self) -> None:
        self.workspace.is_denied = lambda path: self.policy.denies_read(self.to_project_path(path))
        self._file_tools = create_file_tools(self.workspace)
        self._shared_tools = [
            *create_search_tools(self.workspace, self.should_hide_path),
            *self.shell.create_tools(),
            *create_web_tools(),
        ]
        if self.project.settings.search_engine.kind:
            self._shared_tools.append(create_web_search_tool(self.project.settings.search_engine))

    @property
    def policy(self) -> PermissionPolicy:
        return self.permissions.policy

    @property
    def checkout_root(self) -> Path:
        """The directory of the user's own files, which a comparison's candidate has a copy of."""
        return self.to_project_path(self.workspace.root)

    def to_project_path(self, path: Path) -> Path:
        """Return the path by which permission rules refer to `path`, a path in the workspace."""
        return path

    def to_project_action[ActionT: Action](self, action: ActionT) -> ActionT:
        """Return `action` with `to_project_path` applied to its location."""
        return action

    def evaluate_action(self, tool_name: str, action: Action) -> PolicyDecision:
        return self.policy.evaluate_action(tool_name, action)

    def should_hide_path(self, path: Path) -> bool:
        return self.policy.should_hide_path(self.to_project_path(path))

    def build_tools(self, history: MessageHistory, is_subagent: bool = False) -> list[Tool]:
        """Return the built-in tools for the agent with `history`. A subagent tracks the files it has read itself."""
        file_tools = create_file_tools(self.workspace.create_view()) if is_subagent else self._file_tools
        skill_tools = create_skill_tools(
            self.project.skills,
            lambda name: name in find_loaded_skills(history.messages),
            None if is_subagent else self.project.subagents,
        )
        return [*file_tools, *self._shared_tools, *skill_tools]

    def filter_enabled_tools(self, tools: Sequence[Tool]) -> list[Tool]:
        names = self.project.settings.tools
        return [tool for tool in tools if self.enabled_overrides.get(tool.name, names is None or tool.name in names)]

    def load_imported_settings(self) -> None:
        """Apply the extra directories and the variables in other agents' settings that the user has consented to."""
        workspace = self.workspace
        for directory in sorted(load_imported_directories(workspace.root)):
            if not workspace.contains_path(directory):
                workspace.extra_directories.append(directory)
        self.shell.extra_variables = load_imported_variables(workspace.root)
        register_environment_secrets(self.shell.extra_variables)
        self.policy.invalidate_settings_paths()

    def attach_recorder(self, turn: AgentTurn, conversation_id: str) -> None:
        """Record the file changes of `turn` in the journal, so that they can be undone."""
        turn.recorder = self.journal.create_turn_recorder(conversation_id, turn.id, turn.prompt)

    def start_checkpoint(self) -> None:
        """Start the first checkpoint in the background, because a write is likely to follow."""
        self.journal.start_background_snapshot()

    def before_turn(self, turn: AgentTurn) -> None:
        turn.policy = self.policy

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        if finished.diffs:
            self.policy.refresh_settings_paths(self.checkout_root / diff.path for diff in finished.diffs)
        return ""

    def close(self) -> None:
        with closing(self.journal):
            self.shell.close()


def open_tool_environment(project: Project, options: SessionOptions) -> ToolEnvironment:
    """Return a new environment for `options.root`, which may be in any checkout of the repository of `project`."""
    root, settings, skip_permissions = options.root, options.settings, options.skip_permissions
    private_directories = list_private_directories()
    is_own_worktree = to_project_root(root) != root
    workspace = Workspace(root)
    workspace.extra_directories += options.extra_directories
    with ExitStack() as on_failure:
        shell = (WorktreeShell if is_own_worktree else ShellTools)(
            workspace, settings.key_variables, private_directories, settings.sandbox.pass_env
        )
        support_directories = [PYTHON_STARTUP_DIRECTORY] if is_own_worktree else []
        shell.sandbox.get_readable_directories = lambda: [
            *project.skills.list_readable_directories(),
            *support_directories,
        ]
        if not skip_permissions:
            workspace.temporary_mount = shell.sandbox
        on_failure.callback(shell.close)
        policy = shell.sandbox.restrictions = PermissionPolicy(
            workspace,
            settings.mode,
            get_sandbox_status=shell.get_sandbox_status,
            can_observe_writes=lambda: find_recording_obstacle() is None,
            private_directories=private_directories,
            get_readable_directories=project.skills.list_readable_directories,
            skip_permissions=skip_permissions,
            list_settings_paths=lambda: list_protected_paths(root, settings, project.subagents),
        )
        permissions = PermissionManager(policy, project.open_rules(root, settings))
        journal = open_project_journal(workspace, policy)
        on_failure.pop_all()
    environment = ToolEnvironment(project, workspace, shell, permissions, journal)
    environment.load_imported_settings()
    return environment


def select_tools(available_tools: Sequence[Tool], names: Sequence[str]) -> list[Tool]:
    """Return the tools in `available_tools` that `names` lists. Raise `ConfigError` for an unknown name."""
    known_names = [tool.name for tool in available_tools]
    for name in names:
        if name not in known_names:
            suggestions = get_close_matches(name, known_names) or known_names
            raise ConfigError(f"There is no tool {name!r}. Choose from: {', '.join(suggestions)}.")
    return [tool for tool in available_tools if tool.name in names]
