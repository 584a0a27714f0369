"""The options that a session starts with. This module is light enough to import before the first paint."""

from pathlib import Path

from msgspec import Struct

from workbench.config.loader import Settings

RESUME_LATEST = "latest"
RESUME_PICKER = "pick"


class SessionOptions(Struct, frozen=True):
    root: Path
    settings: Settings
    is_interactive: bool = True  # whether a user is present to answer approvals
    resume: str | None = None  # a conversation's id, RESUME_LATEST or RESUME_PICKER
    skip_permissions: bool = False
    is_demo: bool = False
    skills: tuple[str, ...] = ()  # loaded regardless of what the skill router selects
    is_model_fixed: bool = False  # if True, a subagent cannot use another model
    extra_directories: tuple[Path, ...] = ()  # resolved paths that also count as the workspace
