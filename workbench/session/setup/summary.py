"""The few lines at launch that say what was found, and what waits for trust."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from workbench.config.claude_settings import MANAGED_DIRECTORY
from workbench.config.consent import Consent, find_state_directory
from workbench.config.plugin import get_plugins_directory
from workbench.config.project_state import edit_state, load_state
from workbench.config.setup_items import SetupItem
from workbench.core.errors import WorkbenchError
from workbench.core.text import format_count
from workbench.system.paths import get_claude_directory, get_codex_directory, get_config_directory
from workbench.workspace.instruction_files import list_project_directories
lazy from workbench.session.setup_survey import survey_setup

_PROJECT_NAMES = (
    *(".claude", ".codex", ".agents", ".cursor", ".cursorrules", ".mcp.json", ".omd"),
    *("CLAUDE.md", "CLAUDE.local.md", "AGENTS.override.md"),
)


def build_launch_summary(root: Path, interface: Literal["workbench", "headless", "editor"]) -> str:
    """Return what waits for trust in the workspace `root`. The first call for an `interface` also lists the rest."""
    if not _has_agent_files(root):
        return ""
    state_directory = find_state_directory(root)
    is_first_launch = interface not in load_state(state_directory).summarized_in
    items = [item for item in survey_setup(root, "launch" if is_first_launch else "consent") if not _is_native(item)]
    consent = Consent(root)
    waiting = [item for item in items if consent.get_state(item) == "waiting"]
    trust_command = "/trust" if interface == "workbench" else "`omd-tui trust`"
    groups = {
        "Waiting for trust": [item for item in waiting if item.is_from_project],
        "Waiting in your home settings": [item for item in waiting if not item.is_from_project],
    }
    advice = [f"{trust_command} shows what waits, and lets you allow it."] if waiting else []
    if is_first_launch and items:
        used = [item for item in items if consent.allows(item) and item.kind != "settings file"]
        groups = {"Using from your set-up": used, **groups, "Unsupported": [item for item in items if item.problem]}
        advice.append("`omd-tui doctor` lists each file.")
        with suppress(WorkbenchError), edit_state(state_directory) as state:
            state.summarized_in.append(interface)
    lines = [f"{title}: {format_kind_counts(group)}." for title, group in groups.items() if group]
    return "\n".join([*lines, " ".join(advice)]) if lines else ""


def format_kind_counts(items: Iterable[SetupItem]) -> str:
    counts = Counter(item.kind for item in items)
    return ", ".join(format_count(count, kind) for kind, count in counts.items())


def _has_agent_files(root: Path) -> bool:
    """Return whether there is anything to survey, so that a launch without any such file does not load the survey."""
    project_paths = (directory / name for directory in list_project_directories(root) for name in _PROJECT_NAMES)
    home_paths = (get_claude_directory(), get_codex_directory(), Path.home() / ".claude.json", get_plugins_directory())
    return any(map(os.path.exists, (MANAGED_DIRECTORY, *home_paths, *project_paths)))


def _is_native(item: SetupItem) -> bool:
    """Return whether `item` is omd-tui's own and needs no mention."""
    is_own_file = item.file.is_relative_to(get_config_directory()) or ".omd" in item.file.parts
    is_plain_use = not (item.problem or item.effect)
    return is_plain_use and (is_own_file or (item.is_from_project and item.file.name.lower() == "agents.md"))
