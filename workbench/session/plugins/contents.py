"""Collects what a plugin contains, what that costs in tokens, and what it would run."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.config.consent import Consent
from workbench.config.installed_plugins import list_plugins
from workbench.config.plugin import Plugin
from workbench.config.setup_items import SetupItem
from workbench.core.text import format_count, format_name_list
from workbench.providers.pricing.token_estimate import estimate_tokens
from workbench.session.extensions.custom_commands import find_plugin_commands
from workbench.session.hooks.claude_definitions import HookSource, parse_hooks
from workbench.session.mcp_sources import list_plugin_server_items
from workbench.skills.plugins.discovery import find_plugin_skills
from workbench.skills.plugins.marketplace import SOURCE_KEY
from workbench.skills.skill import Skill
from workbench.skills.subagents.definition import SubagentDefinition
from workbench.skills.subagents.discovery import find_plugin_subagents
from workbench.system.file_io import read_file_or_empty

_MAX_LISTED_NAMES = 30
_TEXT_KINDS = ("skill", "command", "subagent")
_PROGRAM_KINDS = ("hook", "MCP server")
# For each part that is not used: its default path, its key in a manifest, and the reason.
_UNSUPPORTED_PARTS = (
    (".lsp.json", "lspServers", "a plugin's language servers are not started; use the setting language_servers"),
    ("bin", "", "a plugin's programs are not added to PATH"),
    ("output-styles", "outputStyles", "output styles are not supported"),
    ("monitors", "monitors", "monitors are not supported"),
    ("settings.json", "settings", "a plugin cannot change settings"),
    (".app.json", "apps", "Codex's apps are not supported"),
    ("", "userConfig", "a plugin's options are not asked for or substituted"),
    ("", "dependencies", "other plugins are not installed with it"),
)


class PluginContents(NamedTuple):
    plugin: Plugin
    items: list[SetupItem]  # a record for each part, and for each problem
    token_counts: dict[str, int]  # by kind: the estimated size of all its texts

    @property
    def token_count(self) -> int:
        return sum(self.token_counts.values())

    @property
    def programs(self) -> list[SetupItem]:
        return [item for kind in _PROGRAM_KINDS for item in self.list_items(kind)]

    @property
    def problems(self) -> list[str]:
        """A line for each part that is not used, with the reason."""
        return [
            f"{item.name or os.path.relpath(item.file, self.plugin.root)}: {item.problem}"
            for item in self.items
            if item.problem
        ]

    @property
    def summary(self) -> str:
        counts = {kind: len(self.list_items(kind)) for kind in (*_TEXT_KINDS, *_PROGRAM_KINDS)}
        return ", ".join(format_count(count, kind) for kind, count in counts.items() if count) or "nothing usable"

    def list_items(self, kind: str) -> list[SetupItem]:
        return [item for item in self.items if item.kind == kind and not item.problem]


def read_plugin_contents(plugin: Plugin, root: Path) -> PluginContents:
    """Return the contents of `plugin`, enabled or not, as the workspace `root` would use them."""
    if plugin.problem:
        return PluginContents(plugin, [_build_plugin_item(plugin)], {})
    skills, subagents = list(find_plugin_skills(plugin)), list(find_plugin_subagents(plugin))
    commands = list(find_plugin_commands(plugin))
    items = [*_iter_manifest_items(plugin), *commands]
    for skill in skills:
        name, problem = (skill.name, "") if isinstance(skill, Skill) else ("", skill.reason)
        items.append(SetupItem("skill", skill.path, plugin.scope, name, problem))
    for subagent in subagents:
        items += subagent.iter_setup_items() if isinstance(subagent, SubagentDefinition) else [subagent]
    items += [*_iter_hook_items(plugin, root), *list_plugin_server_items(plugin)]
    token_counts = {
        "skill": sum(skill.token_count for skill in skills if isinstance(skill, Skill)),
        "command": sum(estimate_tokens(len(read_file_or_empty(item.file))) for item in commands if not item.problem),
        "subagent": sum(subagent.token_count for subagent in subagents if isinstance(subagent, SubagentDefinition)),
    }
    return PluginContents(plugin, items, token_counts)


def list_plugin_contents(root: Path) -> list[PluginContents]:
    return [read_plugin_contents(plugin, root) for plugin in list_plugins(root)]


def list_plugin_items(root: Path) -> Iterator[SetupItem]:
    """Yield a record for each plugin and for its unsupported parts. Each feature reports the parts that it uses."""
    for plugin in list_plugins(root):
        if plugin.problem:
            yield _build_plugin_item(plugin)
        elif plugin.is_enabled:
            yield from _iter_manifest_items(plugin)


def describe_plugin(contents: PluginContents, consent: Consent) -> dict[str, str]:
    """Return the details of a plugin by field title. The values are not escaped for a terminal."""
    plugin, programs = contents.plugin, contents.programs
    fields = {
        "Description": " ".join(plugin.get_text("description").split()),
        "Tokens": f"about {contents.token_count:,} in all; each part counts only when used"
        * bool(contents.token_count),
        "Runs": "\n".join(map(describe_program, programs)) or "nothing",
        "Trust": "waiting for `omd-tui trust`" * (not all(map(consent.allows, programs))),
        "Problems": "\n".join(contents.problems),
    }
    for kind, token_count in contents.token_counts.items():
        names = sorted(item.name.removeprefix(f"{plugin.name}:") for item in contents.list_items(kind))
        size = f" ({format_count(token_count, 'token')})"
        fields[f"{kind.capitalize()}s"] = format_name_list(names, _MAX_LISTED_NAMES) + size if names else ""
    fields |= {
        "Version": plugin.get_text("version"),
        "Source": plugin.get_text(SOURCE_KEY) or plugin.origin,
        "Directory": str(plugin.root),
    }
    return {title: value for title, value in fields.items() if value}


def describe_program(item: SetupItem) -> str:
    return f"{item.kind} {item.name}: {item.value}"


def format_plugin_state(plugin: Plugin) -> str:
    if plugin.problem:
        return "failed"
    return "on" if plugin.is_enabled else "off"


def _build_plugin_item(plugin: Plugin) -> SetupItem:
    return SetupItem("plugin", plugin.manifest_file, plugin.scope, plugin.name, plugin.problem)


def _iter_manifest_items(plugin: Plugin) -> Iterator[SetupItem]:
    yield _build_plugin_item(plugin)
    part = SetupItem("plugin part", plugin.manifest_file, plugin.scope, plugin.name)
    yield from (part._replace(problem=problem) for problem in plugin.iter_path_problems())
    for path, key, reason in _UNSUPPORTED_PARTS:
        if path and os.path.exists(plugin.root / path):
            yield part._replace(file=plugin.root / path, name="", problem=reason)
        elif plugin.manifest.get(key):
            yield part._replace(name=key, problem=reason)


def _iter_hook_items(plugin: Plugin, root: Path) -> Iterator[SetupItem]:
    for document in plugin.read_documents("hooks"):
        if document.problem:
            yield SetupItem("hook", document.file, plugin.scope, problem=document.problem)
        yield from (entry.item for entry in parse_hooks(HookSource(document, "claude", root, plugin.variables)))
