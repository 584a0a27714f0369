"""JSON-RPC with a language server, over its standard streams."""

import json
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from workbench.core.messages import Json
from workbench.system.user_script import UserScript

_HEADER_PATTERN = re.compile(rb"content-length: *(\d{1,9})\r\n(?:[^\r\n]+\r\n)*\r\n", re.IGNORECASE)
_MAX_BUFFER_BYTES = 32_000_000


class LspConnection:
    """A language server process and its message framing. `on_message` and `on_exit` run on other threads."""

    def __init__(self, script: UserScript, on_message: Callable[[Json], None], on_exit: Callable[[], None]) -> None:
        self._on_message = on_message
        self._buffer = bytearray()
        self._write_lock = threading.Lock()
        read_fd, write_fd = os.pipe()
        self._input = os.fdopen(write_fd, "wb")
        with os.fdopen(read_fd, "rb"), Path(os.devnull).open("wb") as null_file:
            self._process = script.start(read_fd, null_file.fileno(), self._handle_output)
        self._supervisor_thread = threading.Thread(
            target=self._supervise_process, args=[on_exit], name="language-server", daemon=True
        )
        self._supervisor_thread.start()

    def send_message(self, **message: object) -> None:
        """Send `message`, blocking until the server reads it. The message is dropped if the server has exited."""
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self._write_lock, suppress(OSError, ValueError):
            self._input.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self._input.flush()

    def close(self) -> None:
        self._process.request_stop()
        self._supervisor_thread.join()

    def _supervise_process(self, on_exit: Callable[[], None]) -> None:
        self._process.wait_for_exit(None)
        on_exit()
        with self._write_lock, suppress(OSError):
            self._input.close()

    def _handle_output(self, data: bytes) -> None:
        self._buffer += data
        while (header := _HEADER_PATTERN.search(self._buffer)) and len(self._buffer) >= header.end() + int(header[1]):
            end = header.end() + int(header[1])
            body, self._buffer = self._buffer[header.end() : end], self._buffer[end:]
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # a message that breaks the protocol
                self._dispatch_message(json.loads(body))
        if len(self._buffer) > _MAX_BUFFER_BYTES:
            self._buffer.clear()

    def _dispatch_message(self, message: Json) -> None:
        if "id" not in message or "method" not in message:
            self._on_message(message)
            return
        is_configuration_request = message["method"] == "workspace/configuration"
        response = {
            "id": message["id"],
            "result": [None] * len(message["params"]["items"]) if is_configuration_request else None,
        }
        # Reply from another thread, because a server that is blocked on writing does not read its input.
        threading.Thread(target=self.send_message, kwargs=response, name="language-answer", daemon=True).start()
