"""Finds the settings, and the programs that they start outside the sandbox, that have no protected name."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from workbench.config.claude_settings import list_settings_paths
from workbench.config.consent import Consent
from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.loader import Settings, load_settings
from workbench.config.plugin import DEFAULT_PATHS
from workbench.core.errors import ConfigError
from workbench.policy.commands.scripts import expand_variables, find_argv_scripts, find_scripts
from workbench.session.hooks.own_format import translate_own_hooks
from workbench.session.hooks.sources import iter_subagent_hooks, load_imported_hooks
from workbench.session.mcp_sources import load_servers
from workbench.skills.subagents.registry import SubagentRegistry
from workbench.system.paths import get_claude_directory, get_codex_directory, get_config_directory
from workbench.workspace.instruction_files import list_project_directories
lazy from workbench.policy.commands.script_dependencies import find_inline_imports, find_script_dependencies

_LINKED_NAMES = ("agents", "hooks", "tools", "hooks.json", "config.toml", "config.yaml")
_GIT_ROOT_SUBSTITUTION = "$(git rev-parse --show-toplevel)"  # Codex sets no variable for the project's directory


def list_protected_paths(root: Path, launch_settings: Settings, subagents: SubagentRegistry) -> list[Path]:
    """Return the paths at which a write could change the settings, hooks or servers of the workspace `root`."""
    settings = launch_settings
    with suppress(ConfigError):
        settings = load_settings(root)
    paths = (
        *_iter_hook_scripts(root, settings, subagents),
        *_iter_server_scripts(root, settings),
        *_iter_plugin_paths(root),
        *_iter_settings_links(root),
    )
    valid_paths = (path for path in paths if "\0" not in str(path))
    return [*list_settings_paths(root), *(path for path in valid_paths if not root.is_relative_to(path.resolve()))]


def _iter_hook_scripts(root: Path, settings: Settings, subagents: SubagentRegistry) -> Iterator[Path]:
    git_root = list_project_directories(root)[0]
    consent, entries = Consent(root), iter_subagent_hooks(root, subagents.list_definitions())
    subagent_hooks = (entry.hook for entry in entries if entry.hook and consent.allows(entry.item))
    for hook in (*translate_own_hooks(settings), *load_imported_hooks(root), *subagent_hooks):
        if hook.handler:
            continue
        command = hook.command.replace(_GIT_ROOT_SUBSTITUTION, str(git_root))
        directory = hook.directory or root
        scripts = (*find_scripts(command, directory, hook.variables), *find_inline_imports(command, directory))
        yield from find_script_dependencies(scripts, directory, git_root)


def _iter_server_scripts(root: Path, settings: Settings) -> Iterator[Path]:
    for server in load_servers(root, settings).values():
        if server.command and server.enabled:
            variables = {"CLAUDE_PROJECT_DIR": str(root), **server.env}
            directory = root / expand_variables(server.cwd or "", variables)
            argv = [expand_variables(word, variables) for word in (server.command, *server.args)]
            scripts = find_argv_scripts(argv, directory)
            yield from find_script_dependencies(scripts, directory, list_project_directories(root)[0])


def _iter_plugin_paths(root: Path) -> Iterator[Path]:
    """Yield each plugin's directory, and the files that define its programs in case `root` is that directory."""
    for plugin in list_enabled_plugins(root):
        yield from (plugin.root, plugin.manifest_file)
        for key in ("hooks", "mcpServers"):
            yield from (plugin.root / DEFAULT_PATHS[key], *plugin.list_paths(key))


def _iter_settings_links(root: Path) -> Iterator[Path]:
    """Yield the symlinks by which hooks, subagents, tools and rules are stored outside their settings directory."""
    directories = [get_config_directory(), get_claude_directory(), get_codex_directory()]
    directories += (path / name for path in list_project_directories(root) for name in (".omd", ".claude", ".codex"))
    paths = [directory / name for directory, name in product(directories, _LINKED_NAMES)]
    paths += (directory / "rules" for directory in directories if directory.name == ".codex")
    for path in filter(os.path.lexists, [*paths, Path.home() / ".claude.json"]):
        yield from filter(os.path.islink, [path.parent, path, *path.glob("*")])
