"""The skills that are installed, and whether each is pinned, automatic or off."""

import os
import shutil
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from workbench.core.text import truncate_line
from workbench.skills.skill import (
    Skill,
    SkillDiagnostic,
    SkillError,
    SkillSource,
    SkillState,
    find_qualified_names,
    normalize_name,
)
from workbench.system.paths import get_claude_directory, get_codex_directory
from workbench.workspace.instruction_files import list_project_directories
lazy from workbench.config.plugin import Plugin
lazy from workbench.config.project_boundary import ProjectBoundary
lazy from workbench.skills.catalog import DuplicateSkill, SkillCatalog
lazy from workbench.skills.discovery import SkillLoader, find_skills, read_skill
lazy from workbench.skills.parse_cache import ParseCache
lazy from workbench.skills.parser import parse_skill_file
lazy from workbench.skills.plugins.discovery import find_plugin_skills
lazy from workbench.skills.ranking import filter_skills, index_skills

BUILTIN_DIRECTORY = Path(__file__).parent / "builtin"
PROJECT_DIRECTORY = ".omd/skills"
SHARED_DIRECTORIES = (".claude/skills", ".agents/skills", ".codex/skills")

DirectoryPath = str | os.PathLike[str]


class SkillRegistry:
    """A thread-safe collection of the installed skills. Directories are scanned on first use."""

    def __init__(
        self,
        dirs: DirectoryPath | Iterable[DirectoryPath] = (),
        *,
        project: Path | None = None,
        user_directory: Path | None = None,
        include_builtin: bool = True,
        read_env: bool = True,
    ) -> None:
        project_directories = list_project_directories(_expand_path(project)) if project else []
        self._project_directories = project_directories
        roots: dict[SkillSource, Iterable[DirectoryPath]] = {
            "builtin": [BUILTIN_DIRECTORY] if include_builtin else [],
            "user": [user_directory or "", *(_list_shared_home_directories() if project else ())],
            "project": [
                path / name for path in project_directories for name in (*SHARED_DIRECTORIES, PROJECT_DIRECTORY)
            ],
            "env": os.environ.get("OMD_SKILLS_PATH", "").split(os.pathsep) if read_env else [],
            "given": [dirs] if isinstance(dirs, str | os.PathLike) else dirs,
        }
        self._roots = [
            (source, _expand_path(root)) for source, directories in roots.items() for root in directories if root
        ]
        self.on_use: Callable[[list[str]], None] = lambda commands: None  # called when skills are loaded
        self.list_plugins: Callable[[], list[Plugin]] = list  # called at each scan
        self._plugin_roots: list[Path] = []
        self._states: dict[str, SkillState] = {}
        self._lock = threading.Lock()
        self._cached_catalog: SkillCatalog | None = None

    def __iter__(self) -> Iterator[Skill]:
        return iter(self._catalog.skills.values())

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __getitem__(self, name: str) -> Skill:
        if skill := self.get(name):
            return skill
        nearest = ", ".join(skill.name for skill in self.search(name) if self.is_visible_to_model(skill))
        hint = f" Nearest: {truncate_line(nearest, 100)}" if nearest else ""
        raise SkillError(f"No skill is named {truncate_line(name, 80)!r}.{hint}")

    def get(self, name: str) -> Skill | None:
        """Return the skill `name`, or None. A plugin's skill needs no `plugin:` prefix if its name is unique."""
        skills, key = self._catalog.skills, normalize_name(name)
        if key not in skills and len(names := find_qualified_names(key, skills)) == 1:
            return skills[names[0]]
        return skills.get(key)

    @property
    def problems(self) -> list[SkillDiagnostic]:
        """A diagnostic for each file that failed to load and for each dependency cycle."""
        return list(self._catalog.problems)

    @property
    def duplicates(self) -> list[DuplicateSkill]:
        return list(self._catalog.duplicates)

    def build_index(self) -> None:
        """Scan and index the skills now, typically on a background thread, so the first request need not wait."""
        index_skills(self)

    def reload(self) -> None:
        with self._lock:
            self._cached_catalog = SkillCatalog(self._scan_roots())

    def set_builtin_directory(self, directory: Path, is_enabled: bool) -> None:
        """Add `directory` to the built-in skill directories if `is_enabled`, or remove it otherwise."""
        with self._lock:
            others = [root for root in self._roots if root[1] != directory]
            self._roots = [("builtin", directory), *others] if is_enabled else others
            self._cached_catalog = None

    def get_state(self, name: str) -> SkillState:
        return self._states.get(normalize_name(name), SkillState.AUTO)

    def set_states(self, states: Mapping[str, SkillState | str]) -> None:
        """Set the state of each skill in `states`. Names are not validated, so this does not trigger a scan."""
        self._states = self._states | {normalize_name(name): SkillState(state) for name, state in states.items()}

    def get_disabled_names(self) -> set[str]:
        """Return the normalized names of the skills that are off, without triggering a scan."""
        return {name for name, state in self._states.items() if state is SkillState.OFF}

    def list_pinned(self) -> list[Skill]:
        if SkillState.PINNED not in self._states.values():  # avoids the scan
            return []
        return [
            skill for skill in self if self.get_state(skill.name) is SkillState.PINNED and not self._is_cyclic(skill)
        ]

    def list_routable(self) -> list[Skill]:
        """Return the skills that the router may select."""
        return [
            skill for skill in self if self.is_visible_to_model(skill) and self.get_state(skill.name) is SkillState.AUTO
        ]

    def list_user_invocable(self) -> list[Skill]:
        """Return the skills that the user can run as slash commands."""
        return [skill for skill in self if skill.user_invocable and self.get_state(skill.name) is not SkillState.OFF]

    def is_visible_to_model(self, skill: Skill) -> bool:
        """Return whether a model may list and load `skill`."""
        return skill.model_invocable and self.get_state(skill.name) is not SkillState.OFF and not self._is_cyclic(skill)

    def resolve_dependencies(self, name: str) -> list[Skill]:
        """Return the enabled dependencies of the skill `name` in load order, followed by that skill."""
        return self._catalog.resolve_load_order(self[name], excluded_names=self.get_disabled_names())

    def find_missing_dependencies(self, skill: Skill, tools: Collection[str] | None = None) -> list[str]:
        """Return the unmet dependencies of `skill`, such as "program jq". Tools are checked only if `tools` is
        given.
        """
        dependencies = skill.dependencies
        return [
            *(f"skill {name}" for name in dependencies.skills if name not in self),
            *(
                f"skill {name} (turned off)"
                for name in dependencies.skills
                if name in self and self.get_state(name) is SkillState.OFF
            ),
            *(f"tool {name}" for name in dependencies.tools if tools is not None and name not in tools),
            *(f"program {name}" for name in dependencies.programs if not shutil.which(name)),
        ]

    def list_readable_directories(self) -> list[Path]:
        """Return the resolved skill and plugin directories that a model may read without approval.

        The home directory and its ancestors are excluded, even if they contain a SKILL.md.
        """
        home = Path.home().resolve()
        excluded_directories = {None, home, *home.parents}
        enabled = [skill for skill in self if self.get_state(skill.name) is not SkillState.OFF]
        directories = [*(skill.directory for skill in enabled if skill.source != "plugin"), *self._plugin_roots]
        return [directory for directory in directories if directory and directory not in excluded_directories]

    def search(self, text: str) -> list[Skill]:
        """Return the skills whose name or description matches `text`, best first, tolerating typos in names.

        An empty `text` matches every skill.
        """
        return filter_skills(text, list(self))

    @property
    def _catalog(self) -> SkillCatalog:
        if (catalog := self._cached_catalog) is None:
            with self._lock:
                catalog = self._cached_catalog = self._cached_catalog or SkillCatalog(self._scan_roots())
        return catalog

    def _is_cyclic(self, skill: Skill) -> bool:
        return skill.command_name in self._catalog.cyclic_names

    def _scan_roots(self) -> Iterator[Skill | SkillDiagnostic]:
        if not self._project_directories:
            yield from self._find_skills(read_skill)
            return
        cache = ParseCache(self._project_directories[-1], Skill, parse_skill_file)
        yield from self._find_skills(cache.load_value)
        cache.save()

    def _find_skills(self, load_file: SkillLoader) -> Iterator[Skill | SkillDiagnostic]:
        plugins = self.list_plugins()
        self._plugin_roots = [plugin.root for plugin in plugins]
        for plugin in plugins:
            yield from find_plugin_skills(plugin, load_file)
        boundary = ProjectBoundary(self._project_directories[-1]) if self._project_directories else None
        for source, root in self._roots:
            if source in ("env", "given") and not os.path.isdir(root):
                yield SkillDiagnostic(root, 1, "There is no such directory.")
            elif not boundary or source in ("builtin", "user"):
                yield from find_skills(root, source, load_file=load_file)
            elif source == "project":
                yield from find_skills(root, source, boundary.directory, boundary.contains_path, load_file)
            else:
                yield from find_skills(root, source, boundary.directory, load_file=load_file)


def _list_shared_home_directories() -> Iterable[Path]:
    relocated = (directory / "skills" for directory in (get_claude_directory(), get_codex_directory()))
    return dict.fromkeys([*(Path.home() / name for name in SHARED_DIRECTORIES), *relocated])


def _expand_path(directory: DirectoryPath) -> Path:
    return Path(os.path.expanduser(directory)).absolute()
