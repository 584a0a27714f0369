"""Saves a candidate as its project's default model."""

from pathlib import Path
from typing import NamedTuple

from workbench.compare.agents.definitions import AGENT_PREFIX
from workbench.compare.candidate_spec import parse_candidate_spec
from workbench.config.editor import edit_settings
from workbench.config.loader import COMMAND_LINE_ORIGIN, WINDOW_ORIGIN, Settings, load_settings
from workbench.config.project_files import read_project_files
from workbench.config.project_state import save_skill_choice
from workbench.config.trust import is_trusted, read_project_entries, select_entries_needing_trust, trust_project
from workbench.core.errors import ConfigError
from workbench.session.model_resolution import split_model_spec
from workbench.system.paths import get_project_config_path

_MODEL_KEYS = ("provider", "model", "effort")


class SavedDefault(NamedTuple):
    values: dict[str, str | None]  # by settings key
    needs_trust: bool  # the project has other settings or tools, which the user has not trusted
    overriding_origin: str  # what takes precedence at the next launch, such as an environment variable


def is_model_spec(canonical_spec: str) -> bool:
    """Return whether `canonical_spec` names a model, rather than another agent or a reference solution."""
    return "/" in canonical_spec and not canonical_spec.startswith(AGENT_PREFIX)


def save_default_model(root: Path, settings: Settings, canonical_spec: str) -> SavedDefault:
    """Write the model and effort of `canonical_spec` to the settings of project `root`, and pin its skill.

    The edit would revoke the project's trust, so trust is renewed, unless that would approve anything else.
    """
    model, skill, effort = parse_candidate_spec(canonical_spec)
    provider, name = split_model_spec(settings, model)
    if settings.find_origin("providers", provider, "base_url") in (COMMAND_LINE_ORIGIN, WINDOW_ORIGIN):
        raise ConfigError(f"The address of {provider} is set only for this window. Save it with /setup first.")
    values = dict(zip(_MODEL_KEYS, (provider, name, effort or None), strict=True))
    file, files = get_project_config_path(root), read_project_files(root)
    with edit_settings(file) as editor:
        old_entries = read_project_entries(root)
        other_entries = [entry for entry in old_entries if entry.dotted_key not in _MODEL_KEYS]
        has_other_content = select_entries_needing_trust(other_entries) or files.servers or files.tools
        needs_trust = bool(has_other_content) and not is_trusted(root, old_entries, files)
        for key in _MODEL_KEYS[1:]:
            editor.remove(key)
        for key, value in values.items():
            if value:
                editor.set(key, value)
        expected_values = editor.values
    new_entries = read_project_entries(root)
    needs_trust |= {entry.key: entry.value for entry in new_entries} != expected_values  # edited concurrently
    if not needs_trust:
        trust_project(root, new_entries, files)
    if skill:
        save_skill_choice(root, skill, "pinned")
    return SavedDefault(values, needs_trust, "" if needs_trust else _find_overriding_origin(root, provider, name))


def _find_overriding_origin(root: Path, provider: str, name: str) -> str:
    settings = load_settings(root)
    if settings.provider != provider:
        return settings.find_origin("provider")
    return "" if settings.model == name else settings.find_origin("model")
