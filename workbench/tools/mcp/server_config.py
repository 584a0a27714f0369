"""Variable expansion and secret registration for an MCP server's settings."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec.structs import astuple, replace

from workbench.config.imported_environment import load_imported_variables
from workbench.config.redaction import find_embedded_secrets, is_secret_name
from workbench.config.schema import McpOAuthSettings, McpServerSettings
from workbench.core.errors import ConfigError
from workbench.core.redaction import register_credential
from workbench.policy.secret_sources import remove_secret_variables
from workbench.system.process_environment import API_KEY_VARIABLE_PATTERN, build_command_environment

_VARIABLE_PATTERN = re.compile(r"\$\{(?:env:)?(\w+|\$)(?::-([^}]*))?\}")
_PATH_VARIABLE_PATTERN = re.compile(r"CLAUDE_PROJECT_DIR|(CLAUDE_)?PLUGIN_(ROOT|DATA)")
_PROXY_VARIABLES = (
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
)  # may have a login
# Masking an ordinary word or a file path would corrupt the user's code in tool results.
_NON_SECRET_PATTERN = re.compile(r"[a-z]{,15}|[/~]\S*/\S*\.\w+")


def resolve_server_config(server: McpServerSettings, root: Path, key_variables: Collection[str]) -> McpServerSettings:
    """Return `server` with its variables expanded, and register its secrets for masking.

    The returned `env` is the complete environment of the server process, and `cwd` is absolute. Raise `ConfigError` if
    the settings are inconsistent, or use a variable that is unset or in `key_variables`.
    """
    if bool(server.command) == bool(server.url):
        raise ConfigError("Set exactly one of command and url.")
    imported_variables = load_imported_variables(root)
    environment = build_command_environment(key_variables, imported_variables)
    variables = {**os.environ, **imported_variables}
    paths = {"CLAUDE_PROJECT_DIR": str(root)} | {
        name: value
        for name, value in server.env.items()
        if _PATH_VARIABLE_PATTERN.fullmatch(name) and "${" not in value
    }
    constants = paths | {"$": "$"}

    def expand_variables(text: str) -> str:
        return _VARIABLE_PATTERN.sub(
            lambda match: constants.get(match[1]) or _resolve_variable(match[1], match[2], variables, key_variables),
            text,
        )

    server = replace(
        server,
        command=expand_variables(server.command or ""),
        args=tuple(map(expand_variables, server.args)),
        env={name: expand_variables(value) for name, value in server.env.items()},
        url=expand_variables(server.url or ""),
        cwd=str(root / os.path.expanduser(expand_variables(server.cwd or "."))),
        headers={name: expand_variables(value) for name, value in server.headers.items()},
        oauth=McpOAuthSettings(*map(expand_variables, astuple(server.oauth))),
    )
    if bool(server.oauth.issuer) != bool(server.oauth.client_id):
        raise ConfigError("Its oauth needs both an issuer and a client_id.")
    _register_server_secrets(server)
    inherited = {
        name: value
        for name, value in remove_secret_variables(environment, _PROXY_VARIABLES).items()
        if not is_secret_name(("env", name))
    }
    return replace(server, env=inherited | paths | server.env)


def _resolve_variable(
    name: str, default: str | None, variables: Mapping[str, str], key_variables: Collection[str]
) -> str:
    if name in key_variables or API_KEY_VARIABLE_PATTERN.fullmatch(name):
        raise ConfigError(f"{name} is a model provider's key, which is never passed to a server. Use another variable.")
    value = variables.get(name) or (variables.get(name) if default is None else default)
    if value is None:
        raise ConfigError(f"It needs the variable {name}, which is not set.")
    if is_secret_name(("env", name)):
        _register_if_secret(value.strip())
    return value.strip()


def _register_server_secrets(server: McpServerSettings) -> None:
    for section, values in (("env", server.env), ("headers", server.headers)):
        for name, value in values.items():
            if is_secret_name((section, name)):
                _register_if_secret(value)
    register_credential(server.oauth.client_secret)
    for secret in find_embedded_secrets([server.url or "", *server.args, *server.env.values()]):
        _register_if_secret(secret)


def _register_if_secret(value: str) -> None:
    secret = re.sub(r"(?i)^(bearer|basic|token) +", "", value)
    if not _NON_SECRET_PATTERN.fullmatch(secret):
        register_credential(secret)
