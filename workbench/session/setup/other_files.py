"""Lists the installed skills, and the files of other agents that no feature reads."""

import os
from collections.abc import Iterator
from pathlib import Path

from workbench.config.setup_items import Scope, SetupItem
from workbench.session.skills import create_skill_registry
from workbench.system.paths import get_claude_directory, get_codex_directory, to_project_root
from workbench.workspace.instruction_files import list_project_directories

_IMPORT_ADVICE = "omd-tui does not read it; import it from AGENTS.md with @"
_NO_EQUIVALENT = "omd-tui has no equivalent"
_PROJECT_PROBLEMS = {
    **dict.fromkeys(("GEMINI.md", ".github/copilot-instructions.md", ".github/instructions"), _IMPORT_ADVICE),
    **dict.fromkeys((".windsurfrules", ".windsurf/rules", ".clinerules", ".agents/rules"), _IMPORT_ADVICE),
    **dict.fromkeys((".claude/output-styles", ".claude/workflows"), _NO_EQUIVALENT),
    **dict.fromkeys(
        (f".cursor/{name}" for name in ("mcp.json", "hooks.json", "commands", "agents", "skills")),
        "only Cursor's rules are read",
    ),
    ".agents/agents": "subagents are read from .omd/agents and .claude/agents",
    ".cursorignore": "it hides nothing here; write deny rules for its paths",
}


def list_unread_files(root: Path) -> Iterator[SetupItem]:
    for directory in list_project_directories(root):
        for name, problem in _PROJECT_PROBLEMS.items():
            if os.path.exists(file := directory / name):
                yield SetupItem("file", file, "project", problem=problem)
    claude_files = (get_claude_directory() / name for name in ("output-styles", "keybindings.json"))
    for file in filter(os.path.exists, (*claude_files, get_codex_directory() / "memories")):
        yield SetupItem("file", file, "user", problem=_NO_EQUIVALENT)


def list_skill_items(root: Path) -> Iterator[SetupItem]:
    registry = create_skill_registry(to_project_root(root))
    project_root = list_project_directories(root)[0]

    def build_item(file: Path, name: str = "", problem: str = "") -> SetupItem:
        scope: Scope = "project" if file.is_relative_to(project_root) else "user"
        return SetupItem("skill", file, scope, name, problem)

    yield from (build_item(skill.path, skill.name) for skill in registry if skill.source != "builtin")
    for pair in registry.duplicates:
        if pair.shadowed.source != "builtin":
            yield build_item(pair.shadowed.path, pair.shadowed.name, f"{pair.active.path} has the same name")
    for diagnostic in registry.problems:
        yield build_item(
            diagnostic.path, problem=diagnostic.reason[0].lower() + diagnostic.reason[1:].removesuffix(".")
        )
