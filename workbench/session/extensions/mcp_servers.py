"""Runs the MCP servers of a directory, which its sessions share. If none is configured, no MCP module is imported."""

import re
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from workbench.agent.turn import AgentTurn
from workbench.config.loader import Settings, reload_settings
from workbench.config.schema import McpServerSettings
from workbench.core.actions import Action
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError
from workbench.core.events import CallFinished, Event, EventEmitter, Notice
from workbench.core.messages import ToolCall
from workbench.core.tool import Tool
from workbench.session.extensions.extension import CommandSpec, MentionSpec, SessionExtension
from workbench.session.mcp_sources import load_servers
from workbench.session.shared_resources import SharedResources
lazy from workbench.session.extensions.mcp_instructions import add_server_instructions, list_used_servers
lazy from workbench.tools.mcp.capabilities import McpPrompt
lazy from workbench.tools.mcp.server import McpServerHandle, stop_servers, wait_for_servers
lazy from workbench.tools.mcp.tools import create_direct_tools, create_discovery_tools, has_too_many_tools

_SDK_IMPORT_TIMEOUT_S = 30  # a server's start-up timeout begins only after the SDK is imported
_READ_TIMEOUT_S = 60
_ARGUMENT_PATTERN = re.compile(r""""([^"]*)"|'([^']*)'|\S+""")


class McpExtension(SessionExtension):
    """Starts the configured MCP servers, and exposes their tools, resources and prompts."""

    def __init__(
        self, root: Path, get_settings: Callable[[], Settings], emit: EventEmitter, is_interactive: bool
    ) -> None:
        self._root = root
        self._get_settings = get_settings
        self.listeners = [emit]  # one for each session that uses the servers
        self._is_interactive = is_interactive
        self.servers: dict[str, McpServerHandle] = {}
        self.settings = get_settings()
        self._start_time = time.monotonic()
        self._used_servers: dict[str, set[str]] = {}  # by turn: those whose tools the model has found or called
        self._start_servers()

    @property
    def ready_servers(self) -> list[McpServerHandle]:
        return [server for server in self.servers.values() if server.state == "ready"]

    @property
    def tool_names(self) -> list[str]:
        """The names of all tools of the ready servers, including those that the model can find only by search."""
        return [tool.name for server in self.ready_servers for tool in server.capabilities.tools.values()]

    def get_tools(self) -> Sequence[Tool]:
        if not self.servers:
            return ()
        self._wait_for_servers()
        ready, enabled_names = self.ready_servers, self.settings.tools
        if enabled_names is not None:  # the session filters these by the `tools` setting
            return [
                *create_direct_tools(ready),
                *(create_discovery_tools(ready) if "call_mcp_tool" in enabled_names else ()),
            ]
        return create_discovery_tools(ready) if has_too_many_tools(ready) else create_direct_tools(ready)

    def get_discovery_tools(self, names: Container[str]) -> list[Tool]:
        """Return tools that find and call only the MCP tools in `names`, or none if those are few enough to list."""
        ready = self.ready_servers
        return create_discovery_tools(ready, names) if ready and has_too_many_tools(ready, names) else []

    def before_turn(self, turn: AgentTurn) -> None:
        starting = ", ".join(name for name, server in self.servers.items() if server.state == "starting")
        if starting and not turn.is_subagent:
            turn.emit(Notice(f"This turn runs without the MCP servers that are still starting: {starting}.", "warning"))

    def before_request(self, turn: AgentTurn) -> None:
        if servers := self.ready_servers:
            offers_all_tools = not turn.is_subagent and self.settings.tools is None
            add_server_instructions(turn, servers, self._used_servers.pop(turn.id, set()), offers_all_tools)

    def after_call(self, turn: AgentTurn, call: ToolCall, action: Action, finished: CallFinished) -> str:
        if self.servers and (names := list_used_servers(self.ready_servers, call, action, finished)):
            self._used_servers.setdefault(turn.id, set()).update(names)
        return ""

    def on_turn_end(self, turn: AgentTurn) -> None:
        self._used_servers.pop(turn.id, None)

    def on_trust_change(self) -> None:
        """Start the servers that are new or changed, and stop those that are gone. The others keep running."""
        self.settings = reload_settings(self._get_settings(), self._root)
        configured = load_servers(self._root, self.settings)
        kept = {name: server for name, server in self.servers.items() if configured.get(name) == server.settings}
        if removed := [server for name, server in self.servers.items() if name not in kept]:
            stop_servers(removed)
        self.servers = {name: kept.get(name) or self._start_server(name, each) for name, each in configured.items()}

    def get_mentions(self) -> Sequence[MentionSpec]:
        return [
            MentionSpec(
                _qualify_name(server, resource.uri), resource.description, partial(_read_resource, server, resource.uri)
            )
            for server in self.ready_servers
            for resource in server.capabilities.resources
        ]

    def get_commands(self) -> Sequence[CommandSpec]:
        return [
            CommandSpec(
                _qualify_name(server, prompt.name),
                prompt.description,
                partial(_expand_prompt, server, prompt),
                _format_usage(prompt),
            )
            for server in self.ready_servers
            for prompt in server.capabilities.prompts
        ]

    def reload_servers(self) -> None:
        """Reload the settings and restart every server."""
        self.settings = reload_settings(self._get_settings(), self._root)
        self.close()
        self._start_servers()

    def restart_server(self, name: str, sign_in: bool = False) -> None:
        self.servers[name].stop()
        self.servers[name].join()
        self.servers = self.servers | {name: self._start_server(name, self.servers[name].settings, sign_in)}

    def close(self) -> None:
        if self.servers:
            stop_servers(self.servers.values())

    def _emit(self, event: Event) -> None:
        for listener in list(self.listeners):
            listener(event)

    def _start_servers(self) -> None:
        for problem in self.settings.problems:
            self._emit(Notice(problem, "warning"))
        configured = load_servers(self._root, self.settings)
        self.servers = {name: self._start_server(name, settings) for name, settings in configured.items()}

    def _start_server(self, name: str, settings: McpServerSettings, sign_in: bool = False) -> McpServerHandle:
        server = McpServerHandle(name, settings, self._root, self._emit, self._is_interactive)
        if server.settings.enabled:
            server.start(self.settings.key_variables, sign_in)
        return server

    def _wait_for_servers(self) -> None:
        """Wait for the servers to start, if the session is non-interactive or `--tools` names an MCP tool.

        An interactive user can resend the prompt instead.
        """
        if not self._is_interactive or any("mcp_" in name for name in self.settings.tools or ()):
            timeout_s = max(server.startup_timeout_s for server in self.servers.values())
            deadline = self._start_time + _SDK_IMPORT_TIMEOUT_S + timeout_s
            wait_for_servers(self.servers.values(), deadline - time.monotonic())


@contextmanager
def acquire_mcp_extension(
    resources: SharedResources,
    root: Path,
    get_settings: Callable[[], Settings],
    emit: EventEmitter,
    is_interactive: bool,
) -> Iterator[McpExtension]:
    """Yield the `McpExtension` for `root` from `resources`. Its notices reach `emit` during the block."""
    create_extension = partial(McpExtension, root, get_settings, emit, is_interactive)
    with resources.acquire_resource((McpExtension, root), create_extension) as extension:
        if emit not in extension.listeners:
            extension.listeners.append(emit)
        try:
            yield extension
        finally:
            extension.listeners = [listener for listener in extension.listeners if listener != emit]


def _qualify_name(server: McpServerHandle, name: str) -> str:
    return "-".join(f"{server.name}:{name}".split())


def _read_resource(server: McpServerHandle, uri: str, cancel: CancelToken) -> str:
    return server.send_request(lambda connection: connection.read_resource(uri), cancel, _READ_TIMEOUT_S)


def _format_usage(prompt: McpPrompt) -> str:
    return " ".join(
        name.upper() if is_required else f"[{name.upper()}]" for name, is_required in prompt.arguments.items()
    )


def _expand_prompt(server: McpServerHandle, prompt: McpPrompt, argument_text: str, cancel: CancelToken) -> str:
    """Return the text of `prompt` for the positional arguments in `argument_text`.

    An argument that contains spaces must be quoted, except the last, which takes the remaining text.
    """
    names, remainder, arguments = list(prompt.arguments), argument_text.strip(), {}
    while names and remainder:
        match = _ARGUMENT_PATTERN.match(remainder)
        assert match
        takes_remainder = len(names) == 1 and match.end() < len(remainder)
        arguments[names.pop(0)], remainder = (
            remainder if takes_remainder else match[match.lastindex or 0],
            remainder[match.end() :].lstrip(),
        )
    if any(prompt.arguments[name] for name in names):
        raise ConfigError(f"Use it as /{_qualify_name(server, prompt.name)} {_format_usage(prompt)}.")
    text = server.send_request(
        lambda connection: connection.get_prompt(prompt.name, arguments), cancel, _READ_TIMEOUT_S
    )
    return f"{text}\n\n{argument_text}" if argument_text and not prompt.arguments else text
