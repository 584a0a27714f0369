"""The subagents that are defined for a project, and whether each is enabled."""

import threading
from collections.abc import Iterable
from pathlib import Path

from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.project_state import load_toggles, save_toggle
from workbench.config.setup_items import SetupItem
from workbench.core.text import truncate_line
from workbench.skills.ranking import filter_skills, index_skills, rank_skills
from workbench.skills.skill import Skill, find_qualified_names, normalize_name
from workbench.skills.subagents.definition import BUILTIN_SUBAGENTS, ITEM_KIND, SubagentDefinition, SubagentError
from workbench.skills.subagents.discovery import ScanResult, find_subagents

_MAX_SUGGESTION_CHARS = 300


class SubagentCatalog:
    """The result of one scan. Among definitions with one name, the first of `scan_results` is used."""

    def __init__(self, scan_results: Iterable[ScanResult], toggles: dict[str, bool]) -> None:
        self.definitions: dict[str, SubagentDefinition] = {}  # by normalized name
        self.problems: list[SetupItem] = []
        self.toggles = toggles
        for result in scan_results:
            if isinstance(result, SetupItem):
                self.problems.append(result)
            elif (active := self.definitions.setdefault(normalize_name(result.name), result)) is not result:
                reason = f"{active.path} has the same name and takes precedence"
                self.problems.append(SetupItem(ITEM_KIND, result.path, result.scope, result.name, reason))

    def is_enabled(self, definition: SubagentDefinition) -> bool:
        return self.toggles.get(normalize_name(definition.name), True)


class SubagentRegistry:
    """A thread-safe collection of the subagents of the workspace `root`. Directories are scanned on first use."""

    def __init__(self, root: Path, is_builtin_only: bool = False) -> None:
        self.root, self._is_builtin_only = root, is_builtin_only
        self._lock = threading.Lock()
        self._cached_catalog: SubagentCatalog | None = None

    @property
    def catalog(self) -> SubagentCatalog:
        with self._lock:
            if not self._cached_catalog:
                scan_results = (
                    () if self._is_builtin_only else find_subagents(self.root, list_enabled_plugins(self.root))
                )
                self._cached_catalog = SubagentCatalog(scan_results, load_toggles(self.root, "subagents"))
            return self._cached_catalog

    def build_index(self) -> None:
        """Scan and index the subagents now, typically on a background thread, so the first request need not wait."""
        index_skills(map(_to_skill, self.list_definitions()))

    def invalidate_cache(self) -> None:
        with self._lock:
            self._cached_catalog = None

    def list_definitions(self) -> list[SubagentDefinition]:
        """Return every definition, enabled or not: the project's, then the user's, then those of plugins."""
        return list(self.catalog.definitions.values())

    def list_enabled(self) -> list[SubagentDefinition]:
        return list(filter(self.catalog.is_enabled, self.list_definitions()))

    def toggle_definition(self, definition: SubagentDefinition) -> None:
        """Turn `definition` on if it is off and off otherwise, and save that for the project."""
        key, is_enabled = normalize_name(definition.name), not self.catalog.is_enabled(definition)
        save_toggle(self.root, "subagents", key, is_enabled)
        self.catalog.toggles[key] = is_enabled

    def get_definition(self, name: str) -> SubagentDefinition:
        """Return the enabled subagent `name`, or raise `SubagentError`. A unique name needs no `plugin:` prefix."""
        if not (definition := self._find_definition(name)):
            self.invalidate_cache()  # its file may be new
            definition = self._find_definition(name)
        if not definition:
            nearest = ", ".join(match.name for match in self.search(name)) or "none"
            raise SubagentError(
                f"No subagent is named {truncate_line(name, 80)!r}. "
                f"Nearest: {truncate_line(nearest, _MAX_SUGGESTION_CHARS)}. Omit `agent` for a general one."
            )
        if not self.catalog.is_enabled(definition):
            raise SubagentError(f"The subagent {definition.name} is turned off.")
        return definition

    def search(self, query: str) -> list[SubagentDefinition]:
        """Return the enabled subagents that match `query`, a name or a sentence, best first."""
        matches = {match.name: match for match in filter_subagents(query, self.list_enabled())}
        return list((matches | {match.name: match for match in self.rank(query)}).values())

    def rank(self, request: str) -> list[SubagentDefinition]:
        """Return the enabled subagents that best match the terms of `request`."""
        definitions = {definition.name: definition for definition in self.list_enabled()}
        return [definitions[match.name] for match in rank_skills(request, map(_to_skill, definitions.values()))]

    def _find_definition(self, name: str) -> SubagentDefinition | None:
        definitions, key = self.catalog.definitions, normalize_name(name).replace("::", ":")
        if definition := definitions.get(key) or BUILTIN_SUBAGENTS.get(key):
            return definition
        names = find_qualified_names(key, definitions)
        return definitions[names[0]] if len(names) == 1 else None


def filter_subagents(query: str, definitions: Iterable[SubagentDefinition]) -> list[SubagentDefinition]:
    """Return the `definitions` whose name or description fuzzily matches `query`. An empty one keeps their order."""
    by_name = {definition.name: definition for definition in definitions}
    return [by_name[match.name] for match in filter_skills(query, list(map(_to_skill, by_name.values())))]


def list_subagent_items(root: Path) -> list[SetupItem]:
    catalog = SubagentRegistry(root).catalog
    items = [item for definition in catalog.definitions.values() for item in definition.iter_setup_items()]
    return [*items, *catalog.problems]


def _to_skill(definition: SubagentDefinition) -> Skill:
    """Return the name and description of `definition` in the type that the ranking functions take."""
    return Skill(definition.name, definition.description, "", definition.path)
