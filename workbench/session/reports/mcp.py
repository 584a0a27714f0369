"""Status and health reports for MCP servers."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workbench.config.consent import Consent
from workbench.config.redaction import REDACTED_PLACEHOLDER, find_embedded_secrets, redact_setting
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.formatting import format_duration
from workbench.session.mcp_sources import list_server_items
from workbench.session.reports.report import TableReport
from workbench.system.paths import find_project_file
from workbench.tools.mcp.server import McpServerHandle

NO_SERVERS_MESSAGE = "No MCP server is set. Add one with `omd-tui mcp add`, or trust a project that has a .mcp.json."
_PING_TIMEOUT_S = 10


def build_mcp_status_report(servers: Collection[McpServerHandle]) -> TableReport:
    rows = [
        [
            server.name,
            server.state,
            f"{len(server.capabilities.tools):,}",
            f"{server.capabilities.token_count:,}",
            server.error_message or format_server_address(server),
        ]
        for server in servers
    ]
    is_ok = all(server.state in ("ready", "off") for server in servers)
    notes = [] if rows else [NO_SERVERS_MESSAGE]
    return TableReport("MCP servers", ["Server", "State", "Tools", "Tokens", "Detail"], rows, notes, is_ok)


def build_mcp_health_report(servers: Collection[McpServerHandle]) -> TableReport:
    with ThreadPoolExecutor() as pool:
        rows = list(pool.map(_check_server_health, servers))
    return TableReport("MCP health", ["Server", "State", "Detail"], rows, [] if rows else [NO_SERVERS_MESSAGE])


def describe_unused_servers(root: Path) -> list[str]:
    """Return a sentence for each server of another agent or a plugin that is unsupported or waits for trust."""
    consent, own_file = Consent(root), find_project_file(root, ".mcp.json")  # `Settings` reports that file
    return [
        f"{item.name or 'The file'} ({item.file}) is not used: {item.problem or 'it waits for `omd-tui trust`'}."
        for item in list_server_items(root)
        if item.file != own_file and not consent.allows(item)
    ]


def format_server_address(server: McpServerHandle) -> str:
    """Return the configured URL or command line of `server`, with secrets redacted."""
    settings = server.settings
    text = settings.url or " ".join([settings.command or "", *settings.args])
    for secret in find_embedded_secrets(settings.args):
        text = text.replace(secret, REDACTED_PLACEHOLDER)
    return redact_setting(("url",), text)


def _check_server_health(server: McpServerHandle) -> list[str]:
    if server.state != "ready":
        return [server.name, server.state, server.error_message]
    started_at = time.monotonic()
    try:
        server.send_request(lambda connection: connection.ping(), CancelToken(), _PING_TIMEOUT_S)
    except ToolError as error:
        return [server.name, "failing", str(error)]
    return [server.name, "ok", f"Answered in {format_duration(time.monotonic() - started_at)}."]
