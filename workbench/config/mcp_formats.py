"""Translates other agents' definitions of an MCP server into `McpServerSettings`."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from workbench.config.schema import McpServerSettings

type _Scalar = str | int | float | bool
type _Duration = Annotated[float, Meta(gt=0)]

LITERAL_DOLLAR = "${$}"  # expands to "$"
_SERVERS_KEY_PATTERN = re.compile(r"(mcp[_-]?)?servers", re.IGNORECASE)


class JsonServer(Struct):
    """A server in `.mcp.json` or `~/.claude.json`."""

    command: str | None = None
    args: tuple[str | int | float, ...] = ()
    env: dict[str, _Scalar] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    disabled: bool = False
    cwd: str | None = None
    type: str | None = None

    def to_settings(self) -> McpServerSettings:
        return McpServerSettings(
            self.command and self.command.strip(),
            tuple(map(_stringify_value, self.args)),
            {name: _stringify_value(value) for name, value in self.env.items()},
            self.url and self.url.strip(),
            self.headers,
            enabled=not self.disabled,
            cwd=self.cwd,
            transport="sse" if self.type == "sse" else None,
        )


class _VariableReference(Struct):
    name: str
    source: Literal["local"] = "local"


class CodexServer(Struct):
    """A server in Codex's `config.toml`. Codex expands no variables in its values."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, _Scalar] = {}
    env_vars: tuple[str | _VariableReference, ...] = ()
    cwd: str | None = None
    url: str | None = None
    bearer_token_env_var: str | None = None
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    enabled: bool = True
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()
    startup_timeout_sec: _Duration | None = None
    startup_timeout_ms: _Duration | None = None
    tool_timeout_sec: _Duration | None = None

    def to_settings(self) -> McpServerSettings:
        names = [variable if isinstance(variable, str) else variable.name for variable in self.env_vars]
        headers = _escape_values(self.http_headers) | _refer_to_variables(self.env_http_headers)
        if self.bearer_token_env_var:
            headers["Authorization"] = f"Bearer ${{{self.bearer_token_env_var}}}"
        return McpServerSettings(
            self.command and _escape_variables(self.command),
            tuple(map(_escape_variables, self.args)),
            _refer_to_variables({name: name for name in names}) | _escape_values(self.env),
            self.url,
            headers,
            self.enabled,
            cwd=self.cwd,
            enabled_tools=self.enabled_tools,
            disabled_tools=self.disabled_tools,
            startup_timeout_s=self.startup_timeout_sec or (self.startup_timeout_ms and self.startup_timeout_ms / 1000),
            tool_timeout_s=self.tool_timeout_sec,
        )


def convert_definition[ServerT: JsonServer | CodexServer](definition: object, server_type: type[ServerT]) -> ServerT:
    """Return `definition` as a `server_type`. Raise `ValueError` with the reason if it is invalid."""
    if not isinstance(definition, dict):
        raise ValueError("it is not an object with a `command` or a `url`")
    return msgspec.convert(definition, server_type)


def find_server_definitions(document: Mapping[str, Any]) -> Any:
    """Return the part of a `.mcp.json` `document` that maps names to servers, which may be all of it."""
    return next((document[key] for key in sorted(document) if _SERVERS_KEY_PATTERN.fullmatch(key)), document)


def _refer_to_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Return a `${VARIABLE}` reference for each value of `variables` that is set in the environment."""
    return {key: f"${{{name}}}" for key, name in variables.items() if os.environ.get(name)}


def _escape_values(values: Mapping[str, _Scalar]) -> dict[str, str]:
    return {name: _escape_variables(_stringify_value(value)) for name, value in values.items()}


def _escape_variables(text: str) -> str:
    return text.replace("${", LITERAL_DOLLAR + "{")


def _stringify_value(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
