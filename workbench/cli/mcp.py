"""`omd-tui mcp`: lists, adds, removes and signs in to MCP servers."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from workbench.cli.console import print_json, print_report
from workbench.config.editor import edit_settings
from workbench.config.loader import load_settings
from workbench.core.errors import ConfigError
from workbench.core.events import Event, Notice
from workbench.session.mcp_sources import load_servers
from workbench.session.reports.config import format_untrusted_notes
from workbench.session.reports.mcp import build_mcp_status_report, describe_unused_servers
from workbench.session.reports.report import escape_for_terminal
from workbench.system.paths import get_config_path, get_project_config_path
from workbench.tools.mcp.server import (
    SIGN_IN_TIMEOUT_S,
    START_TIMEOUT_S,
    McpServerHandle,
    stop_servers,
    wait_for_servers,
)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    parser.set_defaults(json=False)
    actions.add_parser("list", help="start each server and show its state").add_argument("--json", action="store_true")
    usage = "%(prog)s [options] NAME URL | [options] NAME -- COMMAND [ARGUMENT ...]"
    add = actions.add_parser("add", help="save a server, replacing any of the same name", usage=usage)
    add.add_argument("name", metavar="NAME")
    add.add_argument("target", nargs="+", metavar="URL | COMMAND")
    add.add_argument("-e", "--env", action="append", default=[], metavar="NAME=VALUE", help="for a command")
    add.add_argument("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="for a URL")
    remove = actions.add_parser("remove", help="remove a server")
    remove.add_argument("name", metavar="NAME")
    for action in (add, remove):
        action.add_argument("--project", action="store_true", help="edit the project's settings file")
    actions.add_parser("login", help="sign in to a server in the browser").add_argument("name", metavar="NAME")


def run_subcommand(arguments: argparse.Namespace, root: Path) -> int:
    if arguments.action in ("add", "remove"):
        file = get_project_config_path(root) if arguments.project else get_config_path()
        message = _add_server(arguments, file) if arguments.action == "add" else _remove_server(arguments.name, file)
        print("\n".join(map(escape_for_terminal, [message, *format_untrusted_notes(load_settings(root))])))
        return 0
    return _list_servers(root, arguments.json, arguments.name if arguments.action == "login" else None)


def _add_server(arguments: argparse.Namespace, file: Path) -> str:
    first, *rest = arguments.target
    server = {"env": _parse_pairs(arguments.env, "="), "headers": _parse_pairs(arguments.header, ":")}
    is_url = "://" in first
    if (rest or server["env"]) if is_url else server["headers"]:
        raise ConfigError("A URL takes --header. A command takes arguments and --env.")
    target = {"url": first} if is_url else {"command": first, "args": rest or None}
    with edit_settings(file) as editor:
        editor.remove_key(("mcp_servers", arguments.name))
        editor.set("mcp_servers", {arguments.name: target | server})
    return f"Saved {arguments.name} in {file}. Run `omd-tui mcp list` to test it."


def _remove_server(name: str, file: Path) -> str:
    with edit_settings(file) as editor:
        if not editor.remove_key(("mcp_servers", name)):
            raise ConfigError(f"{file} has no MCP server {name}. `omd-tui config show` says where each is set.")
    return f"Removed {name} from {file}."


def _parse_pairs(words: Sequence[str], separator: str) -> dict[str, str]:
    if not all(separator in word for word in words):
        raise ConfigError(f"Expected NAME{separator}VALUE, but a value has no {separator!r}.")
    return {name.strip(): value.strip() for name, _, value in (word.partition(separator) for word in words)}


def _list_servers(root: Path, as_json: bool, login_server: str | None) -> int:
    settings = load_settings(root)
    configured = load_servers(root, settings)
    names = list(configured) if login_server is None else [login_server]
    if login_server is not None and not getattr(configured.get(login_server), "url", None):
        raise ConfigError(f"There is no MCP server {login_server} with a url. `omd-tui mcp list` shows them.")
    servers = [
        McpServerHandle(name, configured[name], root, _print_notice if login_server else lambda _: None)
        for name in names
    ]
    try:
        for server in servers:
            if server.settings.enabled:
                server.start(settings.key_variables, sign_in=bool(login_server))
        wait_for_servers(servers, SIGN_IN_TIMEOUT_S + START_TIMEOUT_S)  # each server's own timeout is shorter
        report = build_mcp_status_report(servers)
    finally:
        stop_servers(servers)
    skipped_notes = [
        f"{server.name}: {name} is left out. {reason}"
        for server in servers
        for name, reason in server.capabilities.skipped_tools.items()
    ]
    report.notes += map(
        escape_for_terminal,
        [*skipped_notes, *settings.problems, *format_untrusted_notes(settings), *describe_unused_servers(root)],
    )
    if not as_json:
        return print_report(report)
    records = [
        {"name": name, "state": state, "detail": detail, "tokens": server.capabilities.token_count}
        | {"tools": [tool.name for tool in server.capabilities.tools.values()]}
        for server, (name, state, *_, detail) in zip(servers, report.rows, strict=True)
    ]
    return print_json({"servers": records, "notes": report.notes}) or int(not report.is_ok)


def _print_notice(event: Event) -> None:
    if isinstance(event, Notice):
        print(escape_for_terminal(event.text), file=sys.stderr)
