"""Reads the notes that Claude Code keeps for a subagent whose definition has `memory`."""

import os
from pathlib import Path

from workbench.agent.observer import TurnObserver
from workbench.agent.turn import AgentTurn
from workbench.core.errors import ConfigError
from workbench.core.events import ContextAdded, Notice
from workbench.core.text import sanitize_text
from workbench.policy.secrets import is_secret
from workbench.session.memory import read_memory_file, truncate_notes
from workbench.session.tool_environment import ToolEnvironment
from workbench.skills.subagents.definition import SubagentDefinition
from workbench.system.paths import get_claude_directory
from workbench.workspace.instruction_files import find_project_root


class SubagentMemory(TurnObserver):
    def __init__(self, definition: SubagentDefinition, environment: ToolEnvironment) -> None:
        self._definition, self._environment = definition, environment

    def before_turn(self, turn: AgentTurn) -> None:
        file, policy = find_memory_file(self._definition, self._environment.project.root), self._environment.policy
        is_hidden = policy.denies_read if self._definition.memory == "user" else policy.should_hide_path
        if not file or is_hidden(file):
            return
        try:
            text = sanitize_text(truncate_notes(read_memory_file(file)))
        except ConfigError as error:
            turn.emit(Notice(str(error), "warning"))
            return
        policy.allow_reading(file.parent)  # for the topic files that it links to
        turn.emit(ContextAdded("Subagent memory", f'<memory from="{file}" read-only>\n{text}\n</memory>', lasting=True))


def find_memory_file(definition: SubagentDefinition, root: Path) -> Path | None:
    """Return the resolved MEMORY.md of `definition`. A project's definition gets only notes inside the project."""
    is_user_memory = definition.memory == "user"
    base = get_claude_directory() if is_user_memory else find_project_root(root) / ".claude"
    name = "agent-memory-local" if definition.memory == "local" else "agent-memory"
    file = Path(os.path.realpath(base / name / definition.name.replace(":", "-") / "MEMORY.md"))
    is_allowed = definition.source != "project" if is_user_memory else file.is_relative_to(base.parent)
    return file if definition.memory and is_allowed and os.path.isfile(file) and not is_secret(file) else None
