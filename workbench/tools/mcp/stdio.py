"""The stdio transport for MCP servers.

The SDK's own transport leaves the children of an exited server running, and discards the server's non-protocol output.
"""

import asyncio
import json
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import mcp_types as types
from anyio.abc import ByteReceiveStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from anyio.streams.text import TextReceiveStream
from mcp.shared.message import SessionMessage

from workbench.config.schema import McpServerSettings
from workbench.core.errors import ToolError
from workbench.core.text import encode_json
from workbench.system.process import list_session_processes, start_watchdog

MAX_MESSAGE_BYTES = 64_000_000
_SHUTDOWN_TIMEOUT_S = 0.5  # Applies after closing the server's stdin, and again after each signal.
_CLOSED_STREAM_ERRORS = (anyio.IncompleteRead, anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)
TextCallback = Callable[[str], None]
MessageStreams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


@asynccontextmanager
async def open_stdio_transport(
    server: McpServerSettings, log: TextCallback, on_exit: TextCallback
) -> AsyncIterator[MessageStreams]:
    """Start `server` in its `cwd` and yield its (incoming, outgoing) message streams.

    `log` receives stderr and non-protocol stdout. `on_exit` receives the reason if the server stops by itself.
    """
    process = await _spawn_server(server)
    watchdog = None if sys.platform == "win32" else start_watchdog(process.pid)
    incoming_writer, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, outgoing_reader = anyio.create_memory_object_stream[SessionMessage]()
    assert process.stdin and process.stdout and process.stderr

    async def watch_exit() -> None:
        exit_status = await process.wait()
        # Drain the remaining output, with a timeout because a child process may keep the pipes open.
        await asyncio.wait(readers, timeout=_SHUTDOWN_TIMEOUT_S)
        on_exit(f"It exited with status {exit_status}.")
        incoming_writer.close()

    readers = [
        asyncio.create_task(_read_messages(process.stdout, incoming_writer, log, on_exit)),
        asyncio.create_task(_drain_stderr(process.stderr, log)),
    ]
    tasks = [
        *readers,
        asyncio.create_task(_write_messages(process, outgoing_reader)),
        asyncio.create_task(watch_exit()),
    ]
    try:
        yield incoming, outgoing
    finally:
        for task in tasks:
            task.cancel()
        with anyio.CancelScope(shield=True):
            await _stop_process(process)
            if watchdog:
                watchdog.communicate()
            await process.aclose()
        for stream in (incoming_writer, incoming, outgoing, outgoing_reader):
            stream.close()


async def _spawn_server(server: McpServerSettings) -> Process:
    command, directory = os.path.expanduser(server.command or ""), Path(server.cwd or ".")
    program = str(directory / command) if "/" in command else shutil.which(command, path=server.env.get("PATH"))
    if program is None:
        hint = " Its arguments go under `args`." if " " in command else ""
        raise ToolError(f"The command {command} was not found.{hint}")
    try:
        return await anyio.open_process([program, *server.args], cwd=directory, env=server.env, start_new_session=True)
    except (OSError, ValueError) as error:
        raise ToolError(f"The command could not start: {error}.") from None


async def _read_messages(
    pipe: ByteReceiveStream,
    incoming_writer: MemoryObjectSendStream[SessionMessage | Exception],
    log: TextCallback,
    on_exit: TextCallback,
) -> None:
    lines = BufferedByteReceiveStream(pipe)
    with suppress(*_CLOSED_STREAM_ERRORS):
        while True:
            try:
                line = (await lines.receive_until(b"\n", MAX_MESSAGE_BYTES)).decode("utf-8-sig", "replace")
            except anyio.DelimiterNotFound:
                return on_exit(f"It sent a message of over {MAX_MESSAGE_BYTES // 10**6} MB.")
            try:
                message = types.jsonrpc_message_adapter.validate_json(_replace_escaped_surrogates(line), by_name=False)
            except ValueError:
                log(f"{line}\n")
            else:
                await incoming_writer.send(SessionMessage(message))


def _replace_escaped_surrogates(line: str) -> str:
    """Replace lone surrogate escapes in the JSON `line`, which the SDK cannot parse.

    A JavaScript server sends one when it truncates a string inside an emoji.
    """
    return encode_json(json.loads(line)) if "\\ud" in line else line


async def _drain_stderr(pipe: ByteReceiveStream, log: TextCallback) -> None:
    with suppress(*_CLOSED_STREAM_ERRORS):
        async for text in TextReceiveStream(pipe, errors="replace"):
            log(text)


async def _write_messages(process: Process, outgoing_reader: MemoryObjectReceiveStream[SessionMessage]) -> None:
    assert process.stdin
    async for session_message in outgoing_reader:
        with suppress(*_CLOSED_STREAM_ERRORS):  # The request fails when `watch_exit` detects the exit.
            await process.stdin.send(
                f"{session_message.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode()
            )


async def _stop_process(process: Process) -> None:
    """Close the stdin of `process`, then send SIGTERM and SIGKILL to every process group in its session."""
    assert process.stdin
    with anyio.move_on_after(_SHUTDOWN_TIMEOUT_S), suppress(*_CLOSED_STREAM_ERRORS):
        await process.stdin.aclose()
        await process.wait()
    if sys.platform == "win32":
        with suppress(OSError):
            process.kill()
        return
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for process_group_id in {process.pid, *list_session_processes(process.pid).values()}:
            with suppress(OSError):
                os.killpg(process_group_id, signal_number)
        with anyio.move_on_after(_SHUTDOWN_TIMEOUT_S):
            while process.returncode is None or list_session_processes(process.pid):
                await anyio.sleep(0.01)
