"""An HTTP client with time and size limits that follows only same-origin redirects."""

import socket
import threading
import zlib
from contextlib import closing
from typing import Any

import httpx

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.core.redaction import mask_credentials
from workbench.core.text import truncate_line
from workbench.system.http import create_http_client
from workbench.system.threads import run_in_daemon_thread, shutdown_socket, wait_for_future

REQUEST_TIMEOUT_S = 30.0
MAX_RESPONSE_BYTES = 5_000_000
MAX_REDIRECTS = 10
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class HttpFetcher:
    """One HTTP request. It runs on its own thread, because a DNS lookup or connect cannot be interrupted.

    `redirect_count` is the number of redirects that led to `request`.
    """

    def __init__(self, request: httpx.Request, redirect_count: int = 0, timeout_s: float | None = None) -> None:
        self.request = request
        self.redirect_count = redirect_count
        self.body = bytearray()
        self.truncation_reason = ""  # Names the time or size limit that truncated `body`, if any.
        self.error_message = ""
        self._timeout_s = min(timeout_s or REQUEST_TIMEOUT_S, threading.TIMEOUT_MAX / 2)
        self._response: httpx.Response | None = None
        self._abort_token = CancelToken()
        self._socket: socket.socket | None = None

    @property
    def failure_reason(self) -> str:
        """Why the response is missing or incomplete, or "" if it is complete."""
        return self.error_message or self.truncation_reason

    def fetch_response(self, cancel: CancelToken) -> httpx.Response:
        """Send the request, store the response body in `body`, and return the final response.

        Its `next_request` is set if it redirects to another origin. Raise `ToolError` if no response arrives.
        """
        cancel.raise_if_cancelled()
        try:
            wait_for_future(future := run_in_daemon_thread(self._run_request), cancel, self._timeout_s)
            if not future.done():
                self.truncation_reason = f"Stopped at the time limit of {self._timeout_s:g} s"
        finally:
            self._abort_token.cancel()
            shutdown_socket(self._socket)
        cancel.raise_if_cancelled()
        if self._response is None:
            raise ToolError(f"No response from {self.request.url.netloc.decode()}. {self.failure_reason}.")
        return self._response

    def _handle_trace_event(self, event: str, details: dict[str, Any]) -> None:
        """Record the socket so that it can be shut down, and prevent sending after an abort."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")
        if event.endswith("send_request_headers.started"):
            self._abort_token.raise_if_cancelled()

    def _run_request(self) -> None:
        try:
            with create_http_client(str(self.request.url), timeout=self._timeout_s + 1) as client:
                self._follow_redirects(client)
        except Exception as error:  # Invalid proxy settings and host names raise many unrelated exception types.
            if not self._abort_token.is_cancelled:
                self.error_message = (
                    f"{type(error).__name__}: {truncate_line(mask_credentials(str(error)), 300).rstrip('.')}"
                )

    def _follow_redirects(self, client: httpx.Client) -> None:
        request = self.request
        while True:
            request.extensions = {"trace": self._handle_trace_event, "timeout": client.timeout.as_dict()}
            with closing(client.send(request, stream=True)) as response:
                if response.next_request is None:
                    self._response = response
                    return self._read_body(response)
            self.redirect_count += 1
            if self.redirect_count > MAX_REDIRECTS:
                raise httpx.TooManyRedirects(f"more than {MAX_REDIRECTS} redirects")
            if _get_origin(response.next_request.url) != _get_origin(request.url):
                self._response = response
                return None
            request = response.next_request

    def _read_body(self, response: httpx.Response) -> None:
        """Read and decompress `response` into `body`, up to `MAX_RESPONSE_BYTES`.

        httpx's own decompression has no limit, and can expand one 64 KB chunk to 64 MB.
        """
        is_compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
        decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
        for data in response.iter_raw():
            remaining_bytes = MAX_RESPONSE_BYTES + 1 - len(self.body)
            self.body += decompressor.decompress(data, remaining_bytes) if is_compressed else data[:remaining_bytes]
            if len(self.body) > MAX_RESPONSE_BYTES:
                self.truncation_reason = f"Stopped at the size limit of {MAX_RESPONSE_BYTES:,} bytes"
            if self.truncation_reason or decompressor.eof:
                return


def _get_origin(url: httpx.URL) -> tuple[str, bytes, int | None]:
    return url.scheme, url.raw_host, url.port
