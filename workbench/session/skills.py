"""Loads, creates, describes and enables a project's skills."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.project_state import load_skill_choices, record_skill_uses, save_skill_choice
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.text import format_count
from workbench.skills.discovery import list_bundled_files
from workbench.skills.parser import PORTABLE_NAME_PATTERN
from workbench.skills.registry import PROJECT_DIRECTORY, SkillRegistry
from workbench.skills.skill import SKILL_FILE, Skill, SkillError, SkillState
from workbench.system.paths import get_config_directory
from workbench.workspace.workspace import resolve_path

_SKILL_TEMPLATE = """\
---
name: {name}
description: Say what this skill does and when to use it, in the words that a request would hold.
---

# {title}

1. Give the steps, with exact commands.
2. Name the traps, and why they are traps.
3. Say how to tell that the job is done.
"""


def create_skill_registry(root: Path) -> SkillRegistry:
    """Return the skill registry for the project at `root`, with the saved skill states applied."""
    registry = SkillRegistry(project=root, user_directory=_get_user_skills_directory())
    registry.set_states(load_skill_choices(root))
    registry.on_use = partial(_record_skill_uses, root)
    registry.list_plugins = partial(list_enabled_plugins, root)
    return registry


def require_skills(registry: SkillRegistry, names: Sequence[str]) -> None:
    """Validate the `names` given to `--skill`, and enable any that are off. With no names, nothing is scanned."""
    for name in names:
        try:
            registry.resolve_dependencies(name)
        except SkillError as error:
            raise ConfigError(f"--skill: {error}") from None
        if registry.get_state(name) is SkillState.OFF:
            registry.set_states({name: SkillState.AUTO})


def set_skill_state(registry: SkillRegistry, root: Path, name: str, state: SkillState) -> Skill:
    """Set the skill `name` to `state` in `registry`, save that for the project, and return the skill."""
    skill = registry[name]
    save_skill_choice(root, skill.command_name, state.value)
    registry.set_states({skill.command_name: state})
    return skill


def create_skill(root: Path, name: str, *, for_user: bool = False) -> Path:
    """Create the skill `name` from the template, and return the path of its SKILL.md."""
    if not PORTABLE_NAME_PATTERN.fullmatch(name):
        raise ConfigError("A skill's name is at most 64 lower-case letters, digits and hyphens, as in release-notes.")
    file = get_skills_directory(root, for_user=for_user) / name / SKILL_FILE
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(_SKILL_TEMPLATE.format(name=name, title=name.replace("-", " ").capitalize()))
    except OSError as error:
        raise SkillError(f"Cannot create {file}: {error.strerror}.") from None
    return file


def ensure_editable_file(skill: Skill) -> Path:
    """Return the path of an editable SKILL.md for `skill`.

    A built-in skill is first copied to the user's directory, where it takes precedence and survives upgrades.
    """
    if skill.source == "plugin":
        raise SkillError(f"{skill.name} belongs to a plugin. Copy it with `omd-tui skills add {skill.path.parent}`.")
    if skill.source != "builtin":
        return skill.path
    copy_path = _get_user_skills_directory() / skill.command_name / SKILL_FILE
    try:
        if not copy_path.exists():
            copy_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(skill.path, copy_path)
    except OSError as error:
        raise SkillError(f"Cannot create {copy_path}: {error.strerror}.") from None
    return copy_path


def describe_skill(registry: SkillRegistry, skill: Skill) -> dict[str, str]:
    """Return the metadata of `skill` by field title. The values are not escaped for a terminal."""
    dependencies = skill.dependencies
    fields: dict[str, str | Sequence[str]] = {
        "Name": skill.name,
        "Description": skill.description,
        "When to use": skill.when_to_use,
        "State": registry.get_state(skill.name),
        "Started by": [
            name
            for name, is_allowed in [("you", skill.user_invocable), ("the model", skill.model_invocable)]
            if is_allowed
        ],
        "Arguments": skill.argument_hint,
        "Source": skill.source if skill.source == "builtin" else f"{skill.source}, {skill.path}",
        "Wins over": [str(pair.shadowed.path) for pair in registry.duplicates if pair.active.path == skill.path],
        "Size": f"about {format_count(skill.token_count, 'token')}",
        "Version": skill.version,
        "License": skill.license,
        "Compatibility": skill.compatibility,
        "Capabilities": skill.capabilities,
        "Examples": skill.examples,
        "Recommended tools": skill.recommended_tools,
        "Tools not granted": skill.allowed_tools,
        "Needs skills": dependencies.skills,
        "Needs tools": dependencies.tools,
        "Needs programs": dependencies.programs,
        "Needs packages": dependencies.packages,
        "Missing": registry.find_missing_dependencies(skill),
        "Problems": [
            diagnostic.reason for diagnostic in (*registry.problems, *skill.warnings) if diagnostic.path == skill.path
        ],
        "Files": list_bundled_files(skill),
    }
    texts = {title: value if isinstance(value, str) else ", ".join(value) for title, value in fields.items() if value}
    return {title: " ".join(text.split()) for title, text in texts.items()}


def get_skills_directory(root: Path, *, for_user: bool = False) -> Path:
    """Return the directory in which skills are created and installed, for the project or for the user."""
    if for_user:
        return _get_user_skills_directory()
    directory = root / PROJECT_DIRECTORY
    if not resolve_path(directory).is_relative_to(resolve_path(root)):
        raise SkillError(f"{directory} links out of the project. Use --user, or make it an ordinary directory.")
    return directory


def _record_skill_uses(root: Path, commands: Sequence[str]) -> None:
    with suppress(WorkbenchError):  # a failure to update the usage count must not fail the turn
        record_skill_uses(root, commands)


def _get_user_skills_directory() -> Path:
    return get_config_directory() / "skills"
