"""The ACP server: implements the protocol's methods and routes each request to its session."""

import asyncio
import os
import signal
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO, cast

import acp
from acp import RequestError, schema
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES
from msgspec.structs import replace

from workbench.acp.authentication import AUTHENTICATION_ERRORS, list_auth_methods
from workbench.acp.session import AcpSession
from workbench.config.schema import McpServerSettings
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.redaction import mask_credentials
from workbench.session.model_resolution import resolve_model
from workbench.session.session_options import SessionOptions
from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase
from workbench.system.paths import resolve_project_directory

_AUTH_REQUIRED, _INVALID_PARAMS, _INTERNAL_ERROR = -32000, -32602, -32603
_SESSIONS_PER_PAGE = 100


async def serve_stdio(build_options: Callable[[Path], SessionOptions]) -> None:
    """Serve ACP until stdin closes or SIGTERM arrives. `build_options` builds the options for a project directory."""
    if not all(map(_is_pipe, (sys.stdin, sys.stdout))):
        raise ConfigError("`omd-tui acp` talks to an editor over pipes. Name it as an agent in the editor's settings.")
    reader, writer = await acp.stdio_streams(DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    if os.name == "posix":
        _redirect_standard_streams()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, reader.feed_eof)
    server = AcpServer(build_options)
    try:
        await acp.run_agent(cast(acp.Agent, server), writer, reader)
    finally:
        await server.close()


def _is_pipe(stream: TextIO) -> bool:
    return stat.S_IFMT(os.fstat(stream.fileno()).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)


def _redirect_standard_streams() -> None:
    """Redirect stdout to stderr and stdin to the null device, so that no library can corrupt the protocol.

    The SDK must already have duplicated both file descriptors.
    """
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())


class AcpServer:
    """The agent side of ACP. The SDK defines the names of the request handlers."""

    _client: acp.Client

    def __init__(self, build_options: Callable[[Path], SessionOptions]) -> None:
        self._build_options = build_options
        self._sessions: dict[str, AcpSession] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="omd-tui", version=version("omd-tui")),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True),
                session_capabilities=schema.SessionCapabilities(
                    close=schema.SessionCloseCapabilities(), list=schema.SessionListCapabilities()
                ),
            ),
            auth_methods=list_auth_methods(client_capabilities),
        )

    async def authenticate(self, **_: Any) -> None:
        """Succeed if a provider and its key are now configured. The key itself never passes through the editor."""
        with _translate_errors():
            await asyncio.to_thread(lambda: resolve_model(self._build_options(Path.cwd()).settings))

    async def new_session(self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any) -> schema.NewSessionResponse:
        acp_session = await self._open_session(cwd, mcp_servers or (), None)
        return schema.NewSessionResponse(session_id=acp_session.id, **acp_session.describe_configuration())

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        await self.close_session(session_id)  # otherwise the conversation is locked and would be forked
        acp_session = await self._open_session(cwd, mcp_servers or (), session_id)
        await acp_session.replay_history()
        return schema.LoadSessionResponse(**acp_session.describe_configuration())

    async def close_session(self, session_id: str, **_: Any) -> None:
        if acp_session := self._sessions.pop(session_id, None):
            await acp_session.close()

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        with _translate_errors():
            return await asyncio.to_thread(_list_saved_sessions, cwd, cursor)

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with _translate_errors():
            self._get_session(session_id).configuration.set_mode(mode_id)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        configuration = self._get_session(session_id).configuration
        with _translate_errors():
            await asyncio.to_thread(configuration.set_option, config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=configuration.build_options())

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _translate_errors():
            return schema.PromptResponse(stop_reason=await self._get_session(session_id).run_prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        with suppress(KeyError):
            self._sessions[session_id].cancel()

    async def close(self) -> None:
        await asyncio.gather(*map(self.close_session, list(self._sessions)))

    def _get_session(self, session_id: str) -> AcpSession:
        if session_id not in self._sessions:
            raise RequestError.session_not_found(session_id)
        return self._sessions[session_id]

    async def _open_session(self, cwd: str, mcp_servers: Sequence[Any], saved_id: str | None) -> AcpSession:
        acp_session = AcpSession(self._client)
        with _translate_errors():
            options = await asyncio.to_thread(lambda: self._build_options(resolve_project_directory(cwd)))
            servers = dict(_convert_mcp_servers(mcp_servers)) | options.settings.mcp_servers
            await acp_session.open(
                replace(options, settings=replace(options.settings, mcp_servers=servers), resume=saved_id)
            )
        self._sessions[acp_session.id] = acp_session
        return acp_session


def _list_saved_sessions(cwd: str | None, cursor: str | None) -> schema.ListSessionsResponse:
    """Return the page of conversations at the offset `cursor`, from the repository at `cwd` or from all projects."""
    if cursor and not cursor.isdecimal():
        raise ConfigError(f"The cursor {cursor!r} did not come from session/list.")
    with closing(ConversationDatabase()) as database:
        records = ConversationStore(database).list_records(resolve_project_directory(cwd) if cwd else None)
    start = int(cursor or 0)
    end = start + _SESSIONS_PER_PAGE
    sessions = [
        schema.SessionInfo(
            session_id=record.id,
            cwd=record.project,
            title=mask_credentials(record.title),
            updated_at=datetime.fromtimestamp(record.updated_at, UTC).isoformat(),
        )
        for record in records[start:end]
    ]
    return schema.ListSessionsResponse(sessions=sessions, next_cursor=str(end) if end < len(records) else None)


def _convert_mcp_servers(servers: Sequence[Any]) -> Iterator[tuple[str, McpServerSettings]]:
    for server in servers:
        if isinstance(server, schema.McpServerStdio):
            env = {variable.name: variable.value for variable in server.env}
            yield server.name, McpServerSettings(server.command, tuple(server.args), env)
        elif isinstance(server, schema.HttpMcpServer):
            yield (
                server.name,
                McpServerSettings(url=server.url, headers={header.name: header.value for header in server.headers}),
            )


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except WorkbenchError as error:
        code = _INVALID_PARAMS if isinstance(error, ConfigError) else _INTERNAL_ERROR
        code = _AUTH_REQUIRED if isinstance(error, AUTHENTICATION_ERRORS) else code
        raise RequestError(code, mask_credentials(str(error))) from None
