"""The lifecycle of an MCP server: start, requests, failure and shutdown."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Literal

lazy import anyio

from workbench.config.schema import McpServerSettings
from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError, ToolError
from workbench.core.events import EventEmitter, Notice
from workbench.core.redaction import mask_credentials
from workbench.core.text import sanitize_text
from workbench.tools.mcp.capabilities import ServerCapabilities
from workbench.tools.mcp.server_config import resolve_server_config
from workbench.tools.mcp.server_log import McpServerLog
lazy from workbench.tools.mcp.connection import McpConnection
lazy from workbench.tools.mcp.errors import describe_error, is_sign_in_required

START_TIMEOUT_S = 60  # `npx` may have to download the server first.
SIGN_IN_TIMEOUT_S = 300
CALL_TIMEOUT_S = 600
McpServerState = Literal["off", "starting", "ready", "needs sign-in", "failed"]
_import_lock = threading.Lock()  # The SDK has circular imports, which can fail if two threads import it at once.


class McpServerHandle:
    """One MCP server, whose connection runs on its own thread. Call the methods from any other thread."""

    def __init__(
        self, name: str, settings: McpServerSettings, root: Path, listener: EventEmitter, is_interactive: bool = False
    ) -> None:
        self.name, self.settings, self.root = name, settings, root
        self.state: McpServerState = "off"
        self.error_message = ""
        self.capabilities = ServerCapabilities()
        self.log = McpServerLog()
        self.startup_finished = threading.Event()  # Clear only while the state is "starting".
        self.startup_finished.set()
        self._listener, self._is_interactive, self._is_signing_in = listener, is_interactive, False
        self._thread = threading.Thread()
        self._connection: McpConnection | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._cancel_scope: Callable[[], object] = lambda: None

    @property
    def startup_timeout_s(self) -> float:
        return self.settings.startup_timeout_s or START_TIMEOUT_S

    def start(self, key_variables: Collection[str], sign_in: bool = False) -> None:
        """Start connecting in the background. Call this only once for each handle.

        `key_variables` names the API key variables to withhold. With `sign_in`, OAuth may open a browser.
        """
        self.state, self._is_signing_in = "starting", sign_in
        self.startup_finished.clear()
        try:
            config = resolve_server_config(self.settings, self.root, key_variables)
        except ConfigError as error:
            self.mark_failed(str(error))
            return
        self._thread = threading.Thread(
            target=self._run_event_loop, args=[config], name=f"mcp-{self.name}", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Request a shutdown without waiting for it."""
        self.state = "off"
        self._request_shutdown()

    def join(self) -> None:
        """Wait up to 5 seconds for the thread to exit after `stop`.

        A thread that is still importing the SDK is not joined, because it will never start the server.
        """
        if self._loop:
            self._thread.join(5)

    def send_request[Result](
        self,
        request: Callable[[McpConnection], Awaitable[Result]],
        cancel: CancelToken,
        timeout_s: float = CALL_TIMEOUT_S,
        context: CallContext | None = None,
    ) -> Result:
        """Run `request` on the server's event loop, and block until it returns its result.

        Raise `ToolError` if the server is not ready, fails or exceeds `timeout_s`, and `Cancelled` if `cancel` is set.
        With the `context` of a tool call, the server may show a form to the user.
        """

        async def send_with_timeout(connection: McpConnection) -> Result:
            async with connection.forms.track_call(context, timeout_s):
                return await connection.send_with_reconnect(request)

        if self.state != "ready" or not (self._connection and self._loop):
            raise ToolError(f"The MCP server {self.name} is not running. {self.error_message}".strip())
        future = asyncio.run_coroutine_threadsafe(send_with_timeout(self._connection), self._loop)
        try:
            with cancel.register_callback(future.cancel):
                return future.result()
        except TimeoutError:
            raise ToolError(f"The MCP server {self.name} did not respond within {timeout_s:g} seconds.") from None
        except (CancelledError, Exception) as error:
            future.cancel()
            cancel.raise_if_cancelled()
            raise ToolError(
                f"The MCP server {self.name} failed: {self.error_message or self._describe_error(error)}"
            ) from None

    def can_open_browser(self) -> bool:
        """Return whether OAuth may open a browser: only for a sign-in or call that the user requested."""
        return self._is_signing_in or (self._is_interactive and self.state == "ready")

    def log_and_notify(self, text: str) -> None:
        self.log.write(f"{text}\n")
        self._emit_notice(text)

    def mark_failed(self, message: str, state: McpServerState = "failed") -> None:
        """Record `message`, enter `state` and shut down. Only the first failure is recorded."""
        if self.state in ("starting", "ready"):
            error_line = self.log.last_error_line if state == "failed" else ""
            self.error_message = mask_credentials(f"{message} Its log ends: {error_line}" if error_line else message)
            self.state = state
            self._emit_notice(self.error_message)
            self._request_shutdown()

    def _emit_notice(self, text: str) -> None:
        self._listener(Notice(sanitize_text(f"MCP server {self.name}: {text}"), "warning"))

    def _request_shutdown(self) -> None:
        self.startup_finished.set()
        if self._loop:
            with suppress(RuntimeError):  # The event loop is already closed.
                self._loop.call_soon_threadsafe(self._cancel_scope)

    def _run_event_loop(self, config: McpServerSettings) -> None:
        try:
            with _import_lock:
                import_module("workbench.tools.mcp.connection")
            asyncio.run(self._maintain_connection(config))
        except Exception as error:
            self.mark_failed(self._describe_error(error), "needs sign-in" if is_sign_in_required(error) else "failed")

    async def _maintain_connection(self, config: McpServerSettings) -> None:
        loop = asyncio.get_running_loop()
        timeout_s = SIGN_IN_TIMEOUT_S if self._is_signing_in else self.startup_timeout_s
        with anyio.CancelScope() as scope:
            self._connection = McpConnection(
                self.name,
                self.log,
                notify_user=self.log_and_notify,
                on_exit=self.mark_failed,
                can_open_browser=self.can_open_browser,
            )
            self._cancel_scope, self._loop = scope.cancel, loop
            if self.state != "starting":
                return
            startup_timer = loop.call_later(
                timeout_s, self.mark_failed, f"It did not start within {timeout_s:g} seconds."
            )
            while True:
                async with self._connection.open_session(config):
                    await self._refresh_capabilities(self._connection)
                    startup_timer.cancel()
                    await self._watch_capabilities(self._connection)

    async def _refresh_capabilities(self, connection: McpConnection) -> None:
        self.capabilities = await connection.fetch_capabilities()
        if self.state == "starting":
            self.state = "ready"
            for name, reason in list(self.capabilities.skipped_tools.items())[:5]:
                self.log_and_notify(f"The tool {name} is left out. {reason}")
            self.startup_finished.set()

    async def _watch_capabilities(self, connection: McpConnection) -> None:
        """Refresh the capabilities after each change, until the session of `connection` expires."""
        while await connection.stale_event.wait():
            connection.stale_event.clear()
            if connection.is_expired:
                return
            try:
                await self._refresh_capabilities(connection)
            except Exception as error:  # the previous lists stay usable
                self.log.write(f"Its lists could not be refreshed: {self._describe_error(error)}\n")
            await asyncio.sleep(1)  # Some servers send a change notification after every list request.

    def _describe_error(self, error: BaseException) -> str:
        if is_sign_in_required(error):
            return f"Sign in from /mcp, or with `omd-tui mcp login {self.name}`."
        return describe_error(error)


def wait_for_servers(servers: Collection[McpServerHandle], timeout_s: float) -> None:
    """Block until all `servers` have finished starting, for at most `timeout_s` in total."""
    deadline = time.monotonic() + timeout_s
    for server in servers:
        server.startup_finished.wait(max(0, deadline - time.monotonic()))


def stop_servers(servers: Collection[McpServerHandle]) -> None:
    for server in servers:
        server.stop()
    for server in servers:
        server.join()
