"""The immutable result of one skill scan, which threads share without a lock."""

import os
from collections import deque
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct
from msgspec.structs import replace

from workbench.skills.skill import Skill, SkillDiagnostic, SkillError, normalize_name


class DuplicateSkill(Struct, frozen=True):
    active: Skill
    shadowed: Skill


class SkillCatalog:
    def __init__(self, scan_results: Iterable[Skill | SkillDiagnostic]) -> None:
        """Index `scan_results`, which are ordered from the lowest precedence to the highest."""
        unique_results = _deduplicate_by_file(scan_results)
        loaded = [skill for skill in unique_results if isinstance(skill, Skill)]
        self.skills = dict(sorted({skill.command_name: skill for skill in loaded}.items()))
        self.duplicates = [
            DuplicateSkill(active_skill, skill)
            for skill in loaded
            if (active_skill := self.skills[skill.command_name]) is not skill
        ]
        self.problems = [problem for problem in unique_results if isinstance(problem, SkillDiagnostic)]
        self.cyclic_names: set[str] = set()
        for skill in self.skills.values():
            self._check_for_cycle(skill)
        self.problems.sort(key=lambda problem: problem.path)

    def list_dependencies(self, skill: Skill) -> list[Skill]:
        dependencies = (self.skills.get(normalize_name(name)) for name in skill.dependencies.skills)
        return [dependency for dependency in dependencies if dependency]

    def resolve_load_order(self, skill: Skill, excluded_names: Iterable[str] = ()) -> list[Skill]:
        """Return `skill` preceded by its transitive dependencies, except those in `excluded_names`.

        Raise `SkillError` if the dependencies form a cycle.
        """
        graph: dict[str, list[str]] = {}
        queue, excluded = deque([skill.command_name]), set(excluded_names)
        while queue:
            if (name := queue.popleft()) not in graph:
                graph[name] = [
                    dependency.command_name
                    for dependency in self.list_dependencies(self.skills[name])
                    if dependency.command_name not in excluded
                ]
                queue += graph[name]
        try:
            return [self.skills[name] for name in TopologicalSorter(graph).static_order()]
        except CycleError as error:
            cycle = " → ".join(reversed(error.args[1]))
            raise SkillError(f"The dependencies of {skill.name} form a cycle: {cycle}.") from None

    def _check_for_cycle(self, skill: Skill) -> None:
        try:
            if skill.dependencies.skills:
                self.resolve_load_order(skill)
        except SkillError as error:
            self.cyclic_names.add(skill.command_name)
            self.problems.append(SkillDiagnostic(skill.path, skill.dependencies.line, str(error)))


def _deduplicate_by_file(scan_results: Iterable[Skill | SkillDiagnostic]) -> list[Skill | SkillDiagnostic]:
    """Keep the last of the `scan_results` that resolve to the same file.

    If only an earlier one has a readable `directory`, that directory is kept.
    """
    by_file: dict[object, Skill | SkillDiagnostic] = {}
    for item in scan_results:
        identity = type(item), _resolve_file(item)
        earlier = by_file.pop(identity, None)
        if isinstance(item, Skill) and isinstance(earlier, Skill) and item.directory is None:
            item = replace(earlier, source=item.source)
        by_file[identity] = item
    return list(by_file.values())


def _resolve_file(item: Skill | SkillDiagnostic) -> str:
    """Return the resolved path of `item`, with one system call if its directory is already resolved."""
    if isinstance(item, Skill) and item.directory and not os.path.islink(item.path):
        return f"{item.directory}{os.sep}{item.path.name}"
    return os.path.realpath(item.path)
