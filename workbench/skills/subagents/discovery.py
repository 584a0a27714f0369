"""Finds subagent files in omd-tui's, Claude Code's and Codex's directories, and in plugins."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from workbench.config.plugin import Plugin
from workbench.config.project_boundary import ProjectBoundary
from workbench.config.setup_items import Scope, SetupItem
from workbench.policy.secrets import is_secret
from workbench.skills.parse_cache import ParseCache
from workbench.skills.subagents.definition import ITEM_KIND, SubagentDefinition, SubagentError
from workbench.skills.subagents.parser import parse_subagent_file
from workbench.system.paths import get_claude_directory, get_codex_directory, get_config_directory
from workbench.workspace.instruction_files import list_project_directories, walk_markdown_files

MAX_FILES = 2_000  # under one directory
PROJECT_DIRECTORIES = (".omd/agents", ".claude/agents", ".codex/agents")

_SUFFIXES = (".md", ".toml")
_PLUGIN_HOOKS_PROBLEM = "hooks", "a plugin's subagent has no hooks in Claude Code either"

type ScanResult = SubagentDefinition | SetupItem  # an item stands for a file that failed to load
type _Loader = Callable[[Path, os.stat_result], SubagentDefinition]


class _SearchRoot(NamedTuple):
    path: Path  # a directory, or one file
    scope: Scope
    source: str
    contains_path: Callable[[Path], bool] = lambda real_path: True  # whether a symlink may lead there
    needs_consent: bool = True


def find_subagents(root: Path, plugins: Iterable[Plugin]) -> Iterator[ScanResult]:
    """Yield the subagents of the workspace `root`, of the user and of `plugins`, highest precedence first."""
    directories, boundary = list_project_directories(root), ProjectBoundary(root)
    user_roots = [
        _SearchRoot(get_config_directory() / "agents", "user", "user", needs_consent=False),
        _SearchRoot(get_claude_directory() / "agents", "user", "user"),
        _SearchRoot(get_codex_directory() / "agents", "user", "user"),
    ]
    project_roots = [
        _SearchRoot(directory / name, "project", "project", boundary.contains_path)
        for directory in reversed(directories)
        for name in PROJECT_DIRECTORIES
        if all(directory / name != user_root.path for user_root in user_roots)
    ]
    cache = ParseCache(root, SubagentDefinition, parse_subagent_file)
    for search_root in (*project_roots, *user_roots):
        yield from _scan_root(search_root, cache.load_value)
    for plugin in plugins:
        yield from find_plugin_subagents(plugin, cache.load_value)
    cache.save()


def find_plugin_subagents(
    plugin: Plugin, load_file: _Loader = lambda path, status: parse_subagent_file(path)
) -> Iterator[ScanResult]:
    """Yield the subagents of `plugin`, each named `plugin:name` or `plugin:subdirectory:name`."""
    for path in plugin.list_paths("agents"):
        for result in _scan_root(_SearchRoot(path, plugin.scope, "plugin", plugin.contains_path), load_file):
            if isinstance(result, SubagentDefinition):
                name = ":".join([plugin.name, *result.path.relative_to(path).parts[:-1], result.name])
                problems = (*result.problems, *[_PLUGIN_HOOKS_PROBLEM] * bool(result.hooks))
                result = replace(
                    result, name=name, prompt=plugin.expand_root(result.prompt), hooks={}, problems=problems
                )
            yield result


def _scan_root(root: _SearchRoot, load_file: _Loader) -> Iterator[ScanResult]:
    for index, path in enumerate(_iter_files(root)):
        if index == MAX_FILES:
            yield SetupItem(ITEM_KIND, root.path, root.scope, problem=f"only its first {MAX_FILES:,} files are read")
            return
        try:
            definition = load_file(path, _stat_file(path, root))
            yield replace(definition, path=path, scope=root.scope, source=root.source, needs_consent=root.needs_consent)
        except SubagentError as error:
            yield SetupItem(ITEM_KIND, path, root.scope, problem=str(error))


def _iter_files(root: _SearchRoot) -> Iterator[Path]:
    """Yield each definition file of `root`, and each directory that is too deep or links out of its boundary."""
    if os.path.isfile(root.path):
        return iter([root.path])
    paths = walk_markdown_files(root.path, root.contains_path, _SUFFIXES)
    return (path for path in paths if path.stem.lower() != "readme")


def _stat_file(path: Path, root: _SearchRoot) -> os.stat_result:
    try:
        if not stat.S_ISREG((status := path.lstat()).st_mode) or path is root.path:
            _validate_link(path, root)
            status = path.stat()
    except OSError as error:
        raise SubagentError(f"it cannot be read ({error.strerror})") from None
    return status


def _validate_link(path: Path, root: _SearchRoot) -> None:
    target = Path(os.path.realpath(path))
    if not root.contains_path(target):
        raise SubagentError("it links out of its project or plugin")
    if not os.path.isfile(target) or is_secret(target):
        raise SubagentError("it is a broken link, a link to a secret, or nested too deeply")
