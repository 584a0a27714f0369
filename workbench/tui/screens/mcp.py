"""The dialog that lists MCP servers and shows the selected server's tools or log."""

import asyncio
from collections.abc import Iterator, Sequence

from textual.binding import Binding

from workbench.core.formatting import format_compact_number
from workbench.core.text import format_count, truncate_line
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.session.reports.config import format_untrusted_notes
from workbench.session.reports.mcp import NO_SERVERS_MESSAGE, format_server_address
from workbench.tools.mcp.capabilities import RemoteTool
from workbench.tools.mcp.server import McpServerHandle
from workbench.tools.mcp.tools import has_too_many_tools
from workbench.tui.render.styled_text import (
    ContentBlock,
    ScreenRow,
    StyledSpan,
    WrappedTextBlock,
    build_text_blocks,
    justify_spans,
)
from workbench.tui.screens.monitor import POLL_INTERVAL_S, MonitorDialog
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip

_MAX_LOG_LINE_CHARS = 2_000
_STATE_STYLES = {
    "ready": "success",
    "starting": "accent",
    "needs sign-in": "warning",
    "failed": "error",
    "off": "muted",
}


class McpServerRow(ContentBlock):
    is_selectable = True

    def __init__(self, server: McpServerHandle, name_width: int) -> None:
        self._server, self._name_width = server, name_width

    def render_rows(self, width: int) -> list[ScreenRow]:
        server, capabilities = self._server, self._server.capabilities
        name = truncate_line(server.name, self._name_width).ljust(self._name_width)
        left = [(f" {name}  ", "bold"), (f"{server.state:<15}", _STATE_STYLES[server.state])]
        size = (
            f"{format_count(len(capabilities.tools), 'tool')} · "
            f"{format_compact_number(capabilities.token_count)} tokens"
            if server.state == "ready"
            else ""
        )
        return [ScreenRow(((" ", ""), *justify_spans(left, [(size, "muted")], width - 1)))]


class McpToolRow(ContentBlock):
    def __init__(self, name: StyledSpan, description: str, *metrics: StyledSpan) -> None:
        self._left, self._metrics = [name, (truncate_line(description, 200), "muted")], metrics

    def render_rows(self, width: int) -> list[ScreenRow]:
        return [ScreenRow(tuple(justify_spans(self._left, self._metrics, width)))]


class McpScreen(MonitorDialog):
    BINDINGS = [
        Binding("l", "toggle_log", show=False),
        Binding("r", "restart(False)", show=False),
        Binding("s", "restart(True)", show=False),
    ]

    def __init__(self, mcp: McpExtension) -> None:
        self._mcp = mcp
        super().__init__(
            "MCP servers", self._build_server_rows(), [NO_SERVERS_MESSAGE, *format_untrusted_notes(mcp.settings)]
        )
        self._is_log_visible = False
        self._shown_key: tuple[object, ...] = ()

    @property
    def selected_server(self) -> McpServerHandle | None:
        servers = list(self._mcp.servers.values())
        return servers[self.list.cursor or 0] if servers else None

    def build_buttons(self) -> Sequence[BarChip]:
        if not (server := self.selected_server):
            return super().build_buttons()
        return [
            build_key_chip("l", "Tools" if self._is_log_visible else "Log", "screen.toggle_log"),
            build_key_chip("r", "Restart", "screen.restart(False)"),
            *([build_key_chip("s", "Sign in", "screen.restart(True)")] if server.state == "needs sign-in" else []),
            *super().build_buttons(),
        ]

    def action_toggle_log(self) -> None:
        self._is_log_visible = not self._is_log_visible
        self.on_cursor_view_moved()

    async def action_restart(self, sign_in: bool) -> None:
        if self.selected_server:
            await asyncio.to_thread(self._mcp.restart_server, self.selected_server.name, sign_in)
            self.on_cursor_view_moved()

    def _build_server_rows(self) -> list[ContentBlock]:
        width = min(30, max(map(len, self._mcp.servers), default=0))
        return [McpServerRow(server, width) for server in self._mcp.servers.values()]

    async def poll_selected_entry(self) -> None:
        """Refresh the selected server's details while any server is starting or the log is visible."""
        while server := self.selected_server:
            states = tuple(handle.state for handle in self._mcp.servers.values())
            lines = server.log.lines if self._is_log_visible or server.state != "ready" else None
            if (view_key := (server, self._is_log_visible, states, lines)) != self._shown_key:
                blocks = [
                    *_build_heading_blocks(server),
                    *(self._build_capability_blocks(server) if lines is None else _build_log_blocks(lines)),
                ]
                self.list.set_blocks(self._build_server_rows(), keep_position=True)
                self.detail.set_blocks(
                    blocks, auto_scroll=self._is_log_visible, keep_position=view_key[:2] == self._shown_key[:2]
                )
                self.button_bar.set_chips(self.build_buttons())
                self._shown_key = view_key
            if "starting" not in states and not self._is_log_visible:
                return
            await asyncio.sleep(POLL_INTERVAL_S)

    def _build_capability_blocks(self, server: McpServerHandle) -> Iterator[ContentBlock]:
        capabilities = server.capabilities
        loading_note = "found by search" if has_too_many_tools(self._mcp.ready_servers) else "sent with every request"
        yield WrappedTextBlock([("Tools", "bold"), (f"  {loading_note}; sizes in tokens", "muted")], gap=True)
        yield from map(_build_tool_row, capabilities.tools.values())
        for name, reason in capabilities.skipped_tools.items():
            yield WrappedTextBlock([(f"{name:<30}  ", ""), (f"Left out. {reason}", "warning")])
        for title, prefix, specs in (
            ("Prompts", "/", self._mcp.get_commands()),
            ("Resources", "@", self._mcp.get_mentions()),
        ):
            server_specs = [spec for spec in specs if spec.name.startswith(f"{'-'.join(server.name.split())}:")]
            if server_specs:
                yield WrappedTextBlock([(title, "bold")], gap=True)
            yield from (McpToolRow((f"{prefix}{spec.name:<29}  ", "accent"), spec.help) for spec in server_specs)


def _build_tool_row(tool: RemoteTool) -> McpToolRow:
    metrics = ("  read-only" if tool.read_only else " " * 11, "success"), (f"{tool.token_count:>7,}", "muted")
    return McpToolRow((f"{tool.remote_name:<30}  ", ""), tool.description, *metrics)


def _build_heading_blocks(server: McpServerHandle) -> Iterator[ContentBlock]:
    yield WrappedTextBlock([(format_server_address(server), "muted")])
    if server.error_message:
        yield WrappedTextBlock([(server.error_message, _STATE_STYLES[server.state])], gap=True)


def _build_log_blocks(lines: Sequence[str]) -> list[ContentBlock]:
    styled_lines = [[(line[:_MAX_LOG_LINE_CHARS], "")] for line in lines] or [[("The server's log is empty.", "muted")]]
    return [WrappedTextBlock([("Log", "bold")], gap=True), *build_text_blocks(styled_lines)]
