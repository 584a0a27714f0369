"""Finds the skills of a plugin, which are named `plugin:name`."""

from collections.abc import Iterator

from msgspec.structs import replace

from workbench.config.plugin import Plugin
from workbench.skills.discovery import SkillLoader, find_skills, read_skill
from workbench.skills.skill import SKILL_FILE, Skill, SkillDiagnostic


def find_plugin_skills(plugin: Plugin, load_file: SkillLoader = read_skill) -> Iterator[Skill | SkillDiagnostic]:
    """Yield each skill of `plugin` once, and a diagnostic for each one that fails to load or links out of it."""
    directories = plugin.list_paths("skills") or [plugin.root] * (plugin.root / SKILL_FILE).is_file()
    results = {
        result.path: result
        for path in directories
        for result in find_skills(path, "plugin", plugin.root, load_file=load_file)
    }
    for result in results.values():
        if isinstance(result, SkillDiagnostic):
            yield result
        elif not (result.directory and (not result.path.is_symlink() or plugin.contains_path(result.path))):
            yield SkillDiagnostic(result.path, 1, "It links out of its plugin.")
        else:
            name = f"{plugin.name}:{result.name.removeprefix(f'{plugin.name}:')}"
            yield replace(result, name=name, body=plugin.expand_root(result.body))
