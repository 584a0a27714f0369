"""A connection to one MCP server through the SDK. Importing this module takes about a second."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from workbench.config.schema import McpServerSettings
from workbench.core.actions import ActionResult
from workbench.core.errors import ToolError
from workbench.core.messages import Json
from workbench.core.text import sanitize_text, truncate_middle
from workbench.system.paths import APP_NAME
from workbench.tools.mcp.capabilities import MAX_INSTRUCTION_CHARS, McpPrompt, McpResource, ServerCapabilities
from workbench.tools.mcp.errors import describe_error
from workbench.tools.mcp.form_router import FormRouter
from workbench.tools.mcp.oauth import create_user_auth
from workbench.tools.mcp.results import convert_call_result, convert_content
from workbench.tools.mcp.server_log import McpServerLog
from workbench.tools.mcp.stdio import MAX_MESSAGE_BYTES, open_stdio_transport

MAX_PAGES = 100
MAX_TOOLS = 10_000
_RESUBSCRIBE_DELAY_S = 5
_LIST_CHANGED_NOTIFICATIONS = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)
logging.getLogger("mcp").addHandler(logging.NullHandler())  # Otherwise SDK warnings are printed over the TUI.


class McpConnection:
    """An SDK client session that can be reopened when it expires.

    `notify_user` receives warnings. `on_exit` receives the reason when a stdio server stops by itself.
    """

    def __init__(
        self,
        server_name: str,
        log: McpServerLog,
        *,
        notify_user: Callable[[str], None],
        on_exit: Callable[[str], None],
        can_open_browser: Callable[[], bool],
    ) -> None:
        self.stale_event = asyncio.Event()  # Set when the server's tools, prompts or resources change.
        self.is_expired = False  # The remote server no longer knows the session id, as after a restart.
        self.forms = FormRouter(server_name, notify_user)
        self._server_name, self._log = server_name, log
        self._notify_user, self._on_exit, self._can_open_browser = notify_user, on_exit, can_open_browser
        self._connected_event = asyncio.Event()
        self._capabilities = ServerCapabilities()
        self._is_stateless = False  # true for an HTTP server that has issued no session id
        self._client: Client

    @asynccontextmanager
    async def open_session(self, config: McpServerSettings) -> AsyncIterator[None]:
        """Connect to the server in `config`, and disconnect when the context exits."""
        async with AsyncExitStack() as stack:
            if not await self._try_handshake(config, stack):
                await self._connect_client(config, stack, "auto")
            stack.callback(asyncio.create_task(self._subscribe_to_changes()).cancel)
            self.is_expired = False
            self._connected_event.set()
            yield

    async def send_with_reconnect[Result](self, request: Callable[[McpConnection], Awaitable[Result]]) -> Result:
        """Await `request`, and retry it once in a new session if the session has expired.

        The retry is safe because a server does not execute a request for an unknown session.
        """
        await self._connected_event.wait()
        try:
            return await request(self)
        except SessionNotFoundError:
            self.is_expired = True
            self._connected_event.clear()
            self.stale_event.set()
        await self._connected_event.wait()
        return await request(self)

    async def fetch_capabilities(self) -> ServerCapabilities:
        """List the server's tools, resources and prompts."""
        client, capabilities = self._client, ServerCapabilities()
        self._capabilities, supported = capabilities, client.server_capabilities
        capabilities.instructions = truncate_middle(sanitize_text(client.instructions or ""), MAX_INSTRUCTION_CHARS)
        if supported.tools or not (supported.resources or supported.prompts):
            await self._fetch_all_pages(client.list_tools, "tools")
        for entry in await self._fetch_all_pages(client.list_resources, "resources") if supported.resources else ():
            capabilities.resources.append(McpResource(entry.uri, entry.description or entry.name))
        for entry in await self._fetch_all_pages(client.list_prompts, "prompts") if supported.prompts else ():
            arguments = {argument.name: bool(argument.required) for argument in entry.arguments or ()}
            capabilities.prompts.append(McpPrompt(entry.name, entry.description or "", arguments))
        return capabilities

    async def call_tool(self, tool: str, arguments: Json, emit_output: Callable[[str], None]) -> ActionResult:
        """Call `tool` with `arguments`, and pass its progress notifications to `emit_output`."""

        async def report_progress(progress: float, total: float | None, message: str | None) -> None:
            counter = f"{progress:g} of {total:g}" if total else f"{progress:g}"
            emit_output(f"{message or counter}\n")

        result = await self._client.call_tool(tool, arguments, progress_callback=report_progress)
        tools_capability = self._client.server_capabilities.tools
        if not (self._is_stateless or (tools_capability and tools_capability.list_changed)):
            self.stale_event.set()  # the call may have added a tool, and this server sends no notification
        return convert_call_result(result)

    async def read_resource(self, uri: str) -> str:
        return convert_content((await self._client.read_resource(uri)).contents).text

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> str:
        return convert_content(
            message.content for message in (await self._client.get_prompt(name, arguments)).messages
        ).text

    async def ping(self) -> None:
        """Check that the server responds. The newest protocol has no ping, so this lists the prompts."""
        try:
            await self._client.list_prompts()
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND:
                raise

    async def _try_handshake(self, config: McpServerSettings, stack: AsyncExitStack) -> bool:
        """Connect with the `initialize` handshake, and return whether that gave a stateful session.

        Only in such a session can a server send a form in the middle of a call, which the 2026 protocol forbids.
        """
        self._is_stateless = False
        async with AsyncExitStack() as attempt:
            try:
                await self._connect_client(config, attempt, "legacy")
            except MCPError as error:
                if isinstance(error, ConnectionClosedError):
                    raise
                return False
            if self._is_stateless:
                return False
            stack.push_async_exit(attempt.pop_all())
        return True

    async def _connect_client(self, config: McpServerSettings, stack: AsyncExitStack, mode: str) -> None:
        self._client = Client(
            await self._create_transport(config, stack),
            mode=mode,
            client_info=types.Implementation(name=APP_NAME, version=version(APP_NAME)),
            message_handler=self._handle_notification,
            middleware=[partial(self._filter_tool_list, config)],
            elicitation_callback=self.forms.answer_request,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            validate_tool_results=False,
        )
        await stack.enter_async_context(self._client)

    async def _create_transport(self, config: McpServerSettings, stack: AsyncExitStack) -> Any:
        if not config.url:
            return open_stdio_transport(config, self._log.write, self._on_exit)
        if not config.url.startswith(("http://", "https://")):
            raise ToolError("Its url must start with http:// or https://.")
        has_token = "authorization" in map(str.lower, config.headers)
        auth = None if has_token else create_user_auth(config, self._can_open_browser, self._notify_user)
        has_sse_path = httpx2.URL(config.url).path.rstrip("/").endswith("/sse")
        if config.transport == "sse" or (has_sse_path and not config.transport):
            return sse_client(config.url, config.headers, auth=auth, max_sse_event_size=MAX_MESSAGE_BYTES)
        self._is_stateless = True
        event_hooks = {"response": [self._inspect_response, _limit_response_size]}
        timeout = httpx2.Timeout(30, read=None)
        http_client = httpx2.AsyncClient(headers=config.headers, auth=auth, timeout=timeout, event_hooks=event_hooks)
        await stack.enter_async_context(http_client)
        return streamable_http_client(
            config.url, http_client=http_client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        )

    async def _inspect_response(self, response: httpx2.Response) -> None:
        if "mcp-session-id" in response.headers:
            self._is_stateless = False
        # Status 400 is the expected response to the SDK's protocol version probe.
        if response.is_error and response.request.method == "POST" and response.status_code != 400:
            self._log.write(f"HTTP {response.status_code} {response.reason_phrase}\n")

    async def _fetch_all_pages(self, fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
        """Call `fetch` for up to `MAX_PAGES` pages, and return the distinct items of their `field`."""
        items: dict[str, Any] = {}
        cursors: list[str | None] = [None]
        try:
            while len(cursors) <= MAX_PAGES:
                page = await fetch(cursor=cursors[-1])
                items |= {getattr(item, "uri", item.name): item for item in getattr(page, field)}
                if not page.next_cursor or page.next_cursor in cursors:
                    break
                cursors.append(page.next_cursor)
            else:
                self._notify_user(f"Only the first {MAX_PAGES} pages of its {field} were loaded.")
        except (MCPError, ValueError) as error:
            if field == "tools" and getattr(error, "code", None) != types.METHOD_NOT_FOUND:
                raise
            self._log.write(f"Its {field} could not be listed: {describe_error(error)}\n")
        return list(items.values())

    async def _filter_tool_list(
        self, config: McpServerSettings, message: Any, send: Callable[[Any], Awaitable[Json]]
    ) -> Json:
        """Record the tools of a `tools/list` response, and return it with only the normalized ones.

        This runs before the SDK's validation, which rejects the whole list if one schema is invalid.
        """
        result = await send(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        if len(self._capabilities.tools) + len(result["tools"]) > MAX_TOOLS:
            raise ToolError(f"It offers over {MAX_TOOLS:,} tools.")
        tools = [
            self._capabilities.add_tool(self._server_name, entry)
            for entry in result["tools"]
            if isinstance(entry, dict) and _is_tool_enabled(config, entry.get("name"))
        ]
        return result | {
            "tools": [{"name": tool.remote_name, "inputSchema": tool.parameters} for tool in tools if tool]
        }

    async def _subscribe_to_changes(self) -> None:
        """Set `stale_event` on each list change. The newest protocol notifies only subscribers."""
        listen = partial(
            self._client.listen, tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
        )
        with suppress(ListenNotSupportedError, MCPError):
            while True:
                with suppress(SubscriptionLost):  # For example, a proxy closed the idle stream.
                    async with listen() as notifications:
                        async for _ in notifications:
                            self.stale_event.set()
                    return
                await asyncio.sleep(_RESUBSCRIBE_DELAY_S)

    async def _handle_notification(self, message: object) -> None:
        if isinstance(message, _LIST_CHANGED_NOTIFICATIONS):
            self.stale_event.set()
        elif isinstance(message, types.LoggingMessageNotification):
            self._log.write(f"{message.params.level}: {message.params.data}\n")


def _is_tool_enabled(config: McpServerSettings, name: object) -> bool:
    return name not in config.disabled_tools and (config.enabled_tools is None or name in config.enabled_tools)


async def _limit_response_size(response: httpx2.Response) -> None:
    """Limit a non-streaming `response` to `MAX_MESSAGE_BYTES`. The SDK limits only stream events."""

    async def limit_chunks(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in chunks:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.StreamError(f"it is over {MAX_MESSAGE_BYTES // 10**6} MB")
            yield chunk

    if "event-stream" not in response.headers.get("content-type", ""):
        vars(response)["aiter_bytes"] = partial(limit_chunks, response.aiter_bytes())
