"""Reads a project's `.mcp.json` servers and Python tools."""

import re
from pathlib import Path

import msgspec
from msgspec import Struct

from workbench.config.mcp_formats import JsonServer, convert_definition, find_server_definitions
from workbench.config.schema import McpServerSettings
from workbench.config.settings_file import read_normalized_text, read_text
from workbench.config.values import SettingValue
from workbench.core.errors import ConfigError
from workbench.core.text import blank_json_extensions
from workbench.system.paths import find_project_file, get_config_directory, is_agent_login

_COMMENT_KEY_PATTERN = re.compile(r"[\W_]|comment", re.IGNORECASE)  # such as "_comment", "//" and "$schema"


class ProjectFiles(Struct):
    servers: list[SettingValue] = []
    tools: dict[Path, str] = {}  # each file's source
    problems: list[str] = []


def read_project_files(root: Path) -> ProjectFiles:
    """Read the servers and tools of project `root`. Errors are collected in `problems` instead of being raised."""
    files = ProjectFiles()
    directory = find_project_file(root, ".omd/tools")
    if directory != get_user_tools_directory():
        files.tools = read_tool_sources(directory, files.problems)
    try:
        files.servers = _read_server_entries(find_project_file(root, ".mcp.json"), files.problems)
    except ConfigError as error:
        files.problems.append(str(error))
    return files


def get_user_tools_directory() -> Path:
    return get_config_directory() / "tools"


def read_tool_sources(directory: Path, problems: list[str]) -> dict[Path, str]:
    sources = {}
    for file in sorted(directory.glob("[!_.]*.py")):
        try:
            sources[file] = read_text(file)
        except ConfigError as error:
            problems.append(str(error))
    return sources


def _read_server_entries(file: Path, problems: list[str]) -> list[SettingValue]:
    if file.is_symlink() and is_agent_login(file):
        raise ConfigError(f"{file} is not in force: it links to another agent's login.")
    content = "" if file.is_dir() else read_normalized_text(file)  # a directory is the sandbox's placeholder
    if not content.strip():
        return []
    try:
        document = msgspec.json.decode(blank_json_extensions(content), type=dict[str, object])
        definitions = msgspec.convert(find_server_definitions(document), dict[str, object])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{file} is not in force: {_convert_offsets_to_lines(str(error), content)}.") from None
    entries: list[SettingValue] = []
    for name, definition in definitions.items():
        if _COMMENT_KEY_PATTERN.match(name) and not isinstance(definition, dict):
            continue  # `session.mcp_sources` lists it as unused
        try:
            values = _flatten_server(convert_definition(definition, JsonServer).to_settings())
        except ValueError as error:
            problems.append(f"{file}: {name} is skipped: {error}.")
            continue
        if not values:
            problems.append(f"{file}: {name} has no `command` or `url`.")
        entries += (SettingValue(("mcp_servers", name, *key), value, str(file)) for key, value in values.items())
    return entries


def _convert_offsets_to_lines(message: str, content: str) -> str:
    return re.sub(
        r"byte (\d+)", lambda match: f"line {len(content.encode()[: int(match[1]) + 1].splitlines())}", message
    )


def _flatten_server(server: McpServerSettings) -> dict[tuple[str, ...], object]:
    """Return the values of `server` that the project's trust covers. `session.mcp_sources` adds the others."""
    values: dict[tuple[str, ...], object] = {
        ("command",): server.command,
        ("args",): server.args,
        ("url",): server.url,
        ("enabled",): None if server.enabled else False,
        **{("env", name): value for name, value in server.env.items()},
        **{("headers", name): value for name, value in server.headers.items()},
    }
    return {key: value for key, value in values.items() if value not in (None, ())}
