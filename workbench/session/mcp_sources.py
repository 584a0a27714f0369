"""Finds the MCP servers in `.mcp.json` files, `~/.claude.json`, Codex's settings and the enabled plugins."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from workbench.config.claude_settings import read_claude_settings
from workbench.config.codex_settings import read_codex_settings
from workbench.config.consent import Consent
from workbench.config.documents import SettingsDocument, load_document
from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.loader import Settings, load_settings
from workbench.config.plugin import Plugin
from workbench.config.schema import McpServerSettings
from workbench.config.setup_items import SetupItem
from workbench.config.trust import is_trusted
from workbench.core.errors import ConfigError
from workbench.core.text import encode_json
from workbench.system.paths import find_project_file, get_claude_directory, get_config_path
from workbench.system.repository import to_main_directory
from workbench.workspace.instruction_files import list_project_directories
lazy from workbench.config.mcp_formats import CodexServer, JsonServer, convert_definition, find_server_definitions
lazy from workbench.config.redaction import redact_setting

MAX_SERVERS_PER_FILE = 100
_MAX_CLAUDE_JSON_BYTES = 50_000_000
_KIND = "MCP server"
_APPROVAL_KEYS = ("enabledMcpjsonServers", "enableAllProjectMcpServers")
_COMMENT_KEYS = ("description", "_comment", "note")
_SERVER_TYPES = (None, "stdio", "http", "streamable-http", "sse")


class _ServerSource(NamedTuple):
    document: SettingsDocument
    definitions: Any  # should map names to servers
    directory: Path  # that a relative `cwd` refers to
    is_codex: bool = False
    variables: Mapping[str, str] = {}
    default_cwd: str | None = None
    name_prefix: str = ""
    needs_consent: bool = True
    overrides_mcp_json: bool = False  # whether it takes precedence over the workspace's own `.mcp.json`


class _ServerEntry(NamedTuple):
    item: SetupItem
    server: McpServerSettings | None = None


def list_server_items(root: Path) -> list[SetupItem]:
    items = [
        SetupItem("setting", document.file, document.scope, key, problem="only your trust starts a project's servers")
        for document, key in product(read_claude_settings(root), _APPROVAL_KEYS)
        if document.get_value(key)
    ]
    if not (sources := list(_iter_sources(root))):
        return items
    try:
        settings = load_settings(root)
    except ConfigError:
        settings = Settings()
    return items + [entry.item for entry in _resolve_entries(root, settings, sources, Consent(root))]


def list_plugin_server_items(plugin: Plugin) -> list[SetupItem]:
    return [entry.item for source in _iter_plugin_sources(plugin) for entry in _parse_source(source)]


def load_servers(root: Path, settings: Settings) -> dict[str, McpServerSettings]:
    """Return by name the servers of `settings`, and the others that the user has consented to for `root`."""
    consent, servers = Consent(root), dict(settings.mcp_servers)
    for item, server in _resolve_entries(root, settings, list(_iter_sources(root)), consent):
        if server and consent.allows(item):
            servers[item.name] = server
            if data_directory := server.env.get("PLUGIN_DATA"):
                with suppress(OSError):  # the server reports it if it needs the directory
                    Path(data_directory).mkdir(parents=True, exist_ok=True)
    return servers


def _resolve_entries(
    root: Path, settings: Settings, sources: list[_ServerSource], consent: Consent
) -> Iterator[_ServerEntry]:
    """Yield the entries of `sources`. Of several servers with one name, only the first that applies is used."""
    own_file = find_project_file(root, ".mcp.json")
    origins = {name: settings.find_origin("mcp_servers", name) for name in settings.mcp_servers}
    replaceable_names = {name for name, origin in origins.items() if origin == str(own_file)}
    disabled_names = _find_disabled_names(root) if sources else ()
    for source in sources:
        for item, server in _parse_source(source):
            origin = origins.get(item.name, "")
            if item.file == own_file and origin.startswith(str(get_config_path())):
                origin = ""  # the user's server applies only until the project is trusted
            if server and origin and not (source.overrides_mcp_json and item.name in replaceable_names):
                yield _ServerEntry(item._replace(problem=f"the server of this name in {origin} takes precedence"))
            elif server and item.name in disabled_names and not source.is_codex:
                is_listed = bool(origin)  # then `settings` has it, and would start it
                item = item._replace(effect="", note="turned off in Claude Code's settings")
                yield _ServerEntry(item, replace(server, enabled=False) if is_listed else None)
            elif server and item.file == own_file and not (server.cwd or server.transport):
                yield _ServerEntry(item._replace(effect="", is_held=not origin))  # `settings` has it once trusted
            else:
                if server and consent.allows(item):
                    origins[item.name] = str(item.file)
                    replaceable_names.discard(item.name)
                yield _ServerEntry(item, server)


def _iter_sources(root: Path) -> Iterator[_ServerSource]:
    """Yield the files that define servers for the workspace `root`, highest precedence first."""
    directories = list_project_directories(root)
    if claude_json := _load_claude_json():
        for key in _list_project_keys(root):
            if definitions := claude_json.get_value("projects", key, "mcpServers"):
                yield _ServerSource(claude_json, definitions, root, overrides_mcp_json=True)
    yield from _iter_mcp_json_sources(root, directories[:-1])
    if claude_json and (claude_json.problem or claude_json.get_value("mcpServers")):
        yield _ServerSource(claude_json, claude_json.get_value("mcpServers"), root)
    for document in read_codex_settings(root):
        if definitions := document.get_value("mcp_servers"):
            yield _ServerSource(document, definitions, root, is_codex=True)
    for plugin in list_enabled_plugins(root, include_waiting=True):
        yield from _iter_plugin_sources(plugin)


def _iter_plugin_sources(plugin: Plugin) -> Iterator[_ServerSource]:
    for document in plugin.read_documents("mcpServers"):
        definitions, prefix = document.get_value("mcpServers"), f"plugin_{plugin.name}_"
        yield _ServerSource(document, definitions, plugin.root, variables=plugin.variables, name_prefix=prefix)


def _load_claude_json() -> SettingsDocument | None:
    directory = get_claude_directory() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()
    return load_document(directory / ".claude.json", "user", _MAX_CLAUDE_JSON_BYTES)


def _list_project_keys(root: Path) -> list[str]:
    """Return the keys under which `~/.claude.json` may list the workspace `root`, the nearest directory first."""
    directories = reversed(list_project_directories(root))
    return list(dict.fromkeys(str(path) for each in directories for path in (each, to_main_directory(each))))


def _find_disabled_names(root: Path) -> set[str]:
    """Return the names of the servers that the user has turned off in Claude Code for the workspace `root`."""
    names = {name for each in read_claude_settings(root) for name in each.get_strings("disabledMcpjsonServers")}
    if claude_json := _load_claude_json():
        for project_key, key in product(_list_project_keys(root), ("disabledMcpjsonServers", "disabledMcpServers")):
            names.update(claude_json.get_strings("projects", project_key, key))
    return names


def _iter_mcp_json_sources(root: Path, ancestors: list[Path]) -> Iterator[_ServerSource]:
    if document := load_document(find_project_file(root, ".mcp.json"), "project"):
        yield _ServerSource(document, find_server_definitions(document.values), root, overrides_mcp_json=True)
    for directory in reversed(ancestors):
        if document := load_document(find_project_file(directory, ".mcp.json"), "project"):
            yield _ServerSource(
                document,
                find_server_definitions(document.values),
                directory,
                variables={"CLAUDE_PROJECT_DIR": str(directory)},
                default_cwd=str(directory),
                needs_consent=not _is_directory_trusted(directory),
            )


def _is_directory_trusted(directory: Path) -> bool:
    try:
        return is_trusted(directory)
    except ConfigError:
        return False


def _parse_source(source: _ServerSource) -> Iterator[_ServerEntry]:
    document, definitions = source.document, source.definitions or {}
    item = SetupItem(_KIND, document.file, document.scope)
    if document.problem or not isinstance(definitions, dict):
        yield _ServerEntry(item._replace(problem=document.problem or "its servers must be an object, by name"))
        return
    if len(definitions) > MAX_SERVERS_PER_FILE:
        yield _ServerEntry(item._replace(problem=f"only the first {MAX_SERVERS_PER_FILE} servers of a file are read"))
    for name, definition in list(definitions.items())[:MAX_SERVERS_PER_FILE]:
        try:
            yield from _parse_server(source, item._replace(name=source.name_prefix + name), definition)
        except ValueError as error:
            yield _ServerEntry(item._replace(name=source.name_prefix + name, problem=str(error)))


def _parse_server(source: _ServerSource, item: SetupItem, definition: Any) -> Iterator[_ServerEntry]:
    """Yield the server in `definition`, and an item for its unused keys. Raise `ValueError` if it is invalid."""
    server_type: type[CodexServer | JsonServer] = CodexServer if source.is_codex else JsonServer
    parsed = convert_definition(definition, server_type)
    server = parsed.to_settings()
    if bool(server.command) == bool(server.url):
        raise ValueError("it must have exactly one of `command` and `url`")
    if definition.get("type") not in _SERVER_TYPES:
        raise ValueError(f"its type `{definition['type']}` is not one of stdio, http and sse")
    # The trust of a directory does not cover `cwd`.
    needs_consent = source.needs_consent or bool(server.cwd)
    effect = "runs this command" if server.command else "connects to this server"
    used_fields = {key: value for key, value in definition.items() if key in parsed.__struct_fields__}
    value = encode_json(used_fields if item.is_from_project else _redact_fields(used_fields))
    cwd = server.cwd or source.default_cwd
    if cwd and not cwd.startswith(("$", "~")):
        cwd = str(source.directory / cwd)
    yield _ServerEntry(
        item._replace(effect=effect if needs_consent else "", value=value, note="" if server.enabled else "turned off"),
        replace(server, cwd=cwd, env={**source.variables, **server.env}),
    )
    if unused_keys := sorted(definition.keys() - used_fields.keys() - {*_COMMENT_KEYS}):
        name = f"{item.name}: {', '.join(unused_keys)}"
        yield _ServerEntry(item._replace(kind="setting", name=name, problem="omd-tui has no such MCP server setting"))


def _redact_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return `fields` without the tokens that a user's own file may contain."""
    redacted = dict(fields)
    for key, section in (("env", "env"), ("headers", "headers"), ("http_headers", "headers")):
        if key in fields:
            redacted[key] = {name: redact_setting((section, name), str(value)) for name, value in fields[key].items()}
    if fields.get("args"):
        redacted["args"] = redact_setting(("args",), json.dumps(fields["args"])).replace('"', "")
    if fields.get("url"):
        redacted["url"] = redact_setting(("url",), fields["url"])
    return redacted
