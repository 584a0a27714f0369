"""Lists the plugins that omd-tui, Claude Code and Codex have installed. Their files are read in place."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench.config.claude_settings import read_claude_settings
from workbench.config.codex_settings import read_codex_settings
from workbench.config.consent import Consent
from workbench.config.documents import SettingsDocument, load_document
from workbench.config.plugin import (
    INSTALLED_MANIFEST_FILE,
    MANIFEST_FILES,
    MARKETPLACE_FILES,
    NAME_PATTERN,
    Plugin,
    PluginOrigin,
    find_document,
    get_plugins_directory,
    list_marketplace_entries,
    load_plugin,
)
from workbench.config.project_state import load_toggles
from workbench.config.setup_items import Scope, SetupItem
from workbench.system.paths import get_claude_directory, get_codex_directory
from workbench.system.repository import to_main_directory

_PROJECT_SCOPES = ("project", "local")
_SWITCH_KIND = "plugin setting"


class _PluginSwitch(NamedTuple):
    """An entry of a settings file that enables or disables a plugin."""

    plugin_id: str  # NAME@MARKETPLACE
    is_enabled: bool
    document: SettingsDocument
    overrides_user: bool  # whether a project's file names a plugin that the user's file enables

    @property
    def setup_item(self) -> SetupItem:
        """Its record. A project needs trust to disable the user's plugin, whose hooks may be guards."""
        effect = "turns off your plugin and its hooks" if self.overrides_user and not self.is_enabled else ""
        file, scope = self.document.file, self.document.scope
        return SetupItem(_SWITCH_KIND, file, scope, self.plugin_id, effect=effect, value="false")


def list_enabled_plugins(root: Path, include_waiting: bool = False) -> list[Plugin]:
    """Return the plugins that apply to the workspace `root`, each name once.

    `include_waiting` adds those that trust would enable, so that their programs can be reviewed at the same time.
    """
    plugins = (plugin for plugin in list_plugins(root) if not plugin.problem)
    return [plugin for plugin in plugins if plugin.is_enabled or (include_waiting and plugin.waiting_item)]


def list_plugins(root: Path) -> list[Plugin]:
    """Return every plugin that is installed or requested for the workspace `root`, sorted by name.

    Among plugins with one name, the first enabled one of omd-tui, Claude Code and Codex is used. One that only
    the project enables comes last, so that it cannot replace the user's.
    """
    plugins = [*iter_own_plugins(), *_iter_claude_plugins(root), *_iter_codex_plugins(root)]
    choices = load_toggles(root, "plugins") if plugins else {}
    origins: dict[str, PluginOrigin] = {}
    results = []
    for plugin in sorted(plugins, key=_build_precedence_key):
        if plugin.name in origins:
            plugin = plugin._replace(problem=plugin.problem or f"{origins[plugin.name]} has a plugin with this name")
        origins.setdefault(plugin.name, plugin.origin)
        if plugin.name in choices:
            plugin = plugin._replace(is_enabled=choices[plugin.name], waiting_item=None)
        results.append(plugin)
    return results


def _build_precedence_key(plugin: Plugin) -> tuple[str, bool, bool, bool]:
    is_from_project = plugin.origin != "omd-tui" and plugin.scope in _PROJECT_SCOPES
    return plugin.name, bool(plugin.problem), not (plugin.is_enabled or plugin.waiting_item), is_from_project


def list_switch_items(root: Path) -> list[SetupItem]:
    """Return a record for each project setting that turns off one of the user's plugins, or waits to turn one on."""
    switches = [*_list_claude_switches(root), *_list_codex_switches(root)]
    disabling_items = [switch.setup_item for switch in switches if switch.setup_item.effect]
    plugins = list_plugins(root) if any(switch.document.scope in _PROJECT_SCOPES for switch in switches) else []
    return disabling_items + [plugin.waiting_item for plugin in plugins if plugin.waiting_item and not plugin.problem]


def iter_own_plugins() -> Iterator[Plugin]:
    """Yield the plugins that `omd-tui plugins add` installed. Their programs need trust, as a project's do."""
    directory = get_plugins_directory()
    for name in _list_subdirectory_names(directory):
        yield load_plugin(name, directory / name, "omd-tui", "project", (INSTALLED_MANIFEST_FILE, *MANIFEST_FILES))


def _iter_claude_plugins(root: Path) -> Iterator[Plugin]:
    directory = get_claude_directory() / "plugins"
    index = load_document(directory / "installed_plugins.json", "user")
    if index and index.problem:
        yield Plugin(index.file.name, directory, "Claude Code", "user", index.file, problem=index.problem)
        return
    installations = _get_table(index, "plugins")
    switches = _resolve_switches(_list_claude_switches(root), root)
    for plugin_id in installations | switches:
        name, _, marketplace = plugin_id.partition("@")
        document = switches.get(plugin_id)
        if install_path := _select_install_path(installations.get(plugin_id), root):
            plugin = load_plugin(name, install_path, "Claude Code", _get_scope(document))
            if not plugin.manifest:
                plugin = plugin._replace(manifest=_find_marketplace_entry(marketplace, name))
            yield _validate_name(_apply_switch(plugin, plugin_id, document, root))
        elif document:
            yield _build_missing_plugin(name, "Claude Code", document)


def _iter_codex_plugins(root: Path) -> Iterator[Plugin]:
    for plugin_id, document in _resolve_switches(_list_codex_switches(root), root).items():
        name, _, marketplace = plugin_id.partition("@")
        directory = get_codex_directory() / "plugins/cache" / marketplace / name
        is_valid_id = NAME_PATTERN.fullmatch(name) and NAME_PATTERN.fullmatch(marketplace)
        if is_valid_id and (versions := _list_subdirectory_names(directory)):
            install_path = directory / max(versions, key=_build_version_key)
            plugin = load_plugin(name, install_path, "Codex", _get_scope(document), MANIFEST_FILES[::-1])
            yield _apply_switch(plugin, plugin_id, document, root)
        elif document:
            yield _build_missing_plugin(name, "Codex", document)


def _list_claude_switches(root: Path) -> list[_PluginSwitch]:
    return _list_switches(read_claude_settings(root), "enabledPlugins")


def _list_codex_switches(root: Path) -> list[_PluginSwitch]:
    return _list_switches(read_codex_settings(root), "plugins")


def _list_switches(documents: Sequence[SettingsDocument], key: str) -> list[_PluginSwitch]:
    """Return the entries of the table `key` in `documents`, lowest precedence first."""
    switches, user_ids = [], set()
    for document in reversed(documents):
        for plugin_id, value in _get_table(document, key).items():
            is_enabled = bool(value.get("enabled", True) if isinstance(value, dict) else value)
            overrides_user = document.scope in _PROJECT_SCOPES and plugin_id in user_ids
            switches.append(_PluginSwitch(plugin_id, is_enabled, document, overrides_user))
            if is_enabled and document.scope == "user":
                user_ids.add(plugin_id)
    return switches


def _resolve_switches(switches: Sequence[_PluginSwitch], root: Path) -> dict[str, SettingsDocument | None]:
    """Return, by plugin id, the document that enables the plugin, or None if `switches` disable it."""
    consent = Consent(root)
    return {
        switch.plugin_id: switch.document if switch.is_enabled else None
        for switch in switches
        if not (switch.overrides_user and switch.is_enabled) and consent.allows(switch.setup_item)
    }


def _apply_switch(plugin: Plugin, plugin_id: str, document: SettingsDocument | None, root: Path) -> Plugin:
    """Return `plugin`, enabled if there is an enabling `document`. A project's document needs trust."""
    if document and document.scope in _PROJECT_SCOPES:
        item = SetupItem(_SWITCH_KIND, document.file, document.scope, plugin_id, effect="turns it on", value="true")
        if not Consent(root).allows(item):
            return plugin._replace(is_enabled=False, waiting_item=item)
    return plugin._replace(is_enabled=bool(document))


def _get_scope(enabling_document: SettingsDocument | None) -> Scope:
    return enabling_document.scope if enabling_document else "project"


def _get_table(document: SettingsDocument | None, key: str) -> dict[str, Any]:
    return table if document and isinstance(table := document.get_value(key), dict) else {}


def _select_install_path(records: Any, root: Path) -> Path | None:
    """Return the directory of the installation for the project at `root`, or else of the user's."""
    directories = {str(path) for start in (root, to_main_directory(root)) for path in (start, *start.parents)}
    candidates = [
        record
        for record in (records if isinstance(records, list) else [records])
        if isinstance(record, dict) and isinstance(record.get("installPath"), str) and "\0" not in record["installPath"]
        if record.get("scope") not in _PROJECT_SCOPES or str(record.get("projectPath", root)) in directories
    ]
    record = max(candidates, key=lambda record: record.get("scope") in _PROJECT_SCOPES, default=None)
    return Path(os.path.expanduser(record["installPath"])) if record else None


def find_claude_marketplace(name: str) -> str:
    """Return the directory of Claude Code's marketplace `name`, which is a clone or the user's own, or ""."""
    index = load_document(get_claude_directory() / "plugins/known_marketplaces.json", "user")
    locations = index.get_strings(name, "installLocation") if index else []
    return next((os.path.realpath(location) for location in locations if "\0" not in location), "")


def _find_marketplace_entry(marketplace: str, name: str) -> dict[str, Any]:
    directory = find_claude_marketplace(marketplace) or get_claude_directory() / "plugins/marketplaces" / marketplace
    entries = list_marketplace_entries(find_document(Path(directory), MARKETPLACE_FILES))
    return next((entry for entry in entries if isinstance(entry, dict) and entry.get("name") == name), {})


def _validate_name(plugin: Plugin) -> Plugin:
    return plugin if NAME_PATTERN.fullmatch(plugin.name) else plugin._replace(problem="its name is not valid")


def _build_missing_plugin(name: str, origin: PluginOrigin, document: SettingsDocument) -> Plugin:
    problem = "it is enabled but not installed; `omd-tui plugins add SOURCE` installs it"
    return Plugin(name, document.file.parent, origin, document.scope, document.file, problem=problem)


def _build_version_key(version: str) -> tuple[bool, list[int], str]:
    """Return the sort key of a directory in Codex's cache, where "local" takes precedence over every version."""
    return version == "local", [int(number) for number in re.findall(r"\d+", version)], version


def _list_subdirectory_names(directory: Path) -> list[str]:
    _, names, _ = next(os.walk(directory), ("", [], []))
    return [name for name in names if not name.startswith(".")]
