"""Validates skills for their authors, more strictly than loading does."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from workbench.skills.discovery import get_skill_directory
from workbench.skills.registry import SkillRegistry
from workbench.skills.skill import SKILL_FILE, Skill, SkillDiagnostic, normalize_name

_CODE_PATTERN = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_RELATIVE_LINK_PATTERN = re.compile(r"\]\(([\w.][\w./-]*\.\w+)(?:#[^)\s]*)?\)")


def validate_skills(path: Path, installed: Collection[str] = ()) -> tuple[list[Skill], list[SkillDiagnostic]]:
    """Return the skills at or under `path` and their diagnostics. They may depend on the names in `installed`."""
    registry = SkillRegistry([get_skill_directory(path)], include_builtin=False, read_env=False)
    skills, problems = list(registry), registry.problems
    if not skills and not problems:
        problems.append(SkillDiagnostic(path, 1, f"There is no {SKILL_FILE} here."))
    for duplicate in registry.duplicates:
        problems.append(SkillDiagnostic(duplicate.shadowed.path, 1, f"{duplicate.active.path} has the same name."))
    for skill in skills:
        problems += skill.warnings
        problems += (
            SkillDiagnostic(skill.path, line, reason, "warning")
            for line, reason in _collect_warnings(skill, registry, installed)
        )
    return skills, sorted(problems, key=lambda problem: (problem.path, problem.line))


def _collect_warnings(skill: Skill, registry: SkillRegistry, installed: Collection[str]) -> Iterator[tuple[int, str]]:
    directory = skill.path.parent
    if normalize_name(directory.resolve().name) != skill.command_name:
        yield 1, f"Other agents expect its directory to be named {skill.name}."
    installed_dependencies = {
        f"skill {name}" for name in skill.dependencies.skills if normalize_name(name) in installed
    }
    for dependency in registry.find_missing_dependencies(skill):
        if dependency not in installed_dependencies:
            yield skill.dependencies.line, f"It needs the {dependency}, which is missing."
    prose = _CODE_PATTERN.sub(lambda code: "\n" * code[0].count("\n"), skill.body)
    for line_number, line in enumerate(prose.split("\n"), skill.body_line):
        for target in _RELATIVE_LINK_PATTERN.findall(line):
            if not os.path.exists(directory / target):
                yield line_number, f"It links to {target}, which does not exist."
