"""An HTTP connection that cancellation or an idle timeout can interrupt at any point."""

import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
lazy from email.utils import parsedate_to_datetime

lazy import httpcore
lazy import httpx

from workbench.core.cancellation import CancelToken
from workbench.core.messages import Json
from workbench.providers.errors import AttemptError
from workbench.providers.http import framing
from workbench.providers.http.chunk_merger import ChunkMerger
from workbench.providers.http.stall_timer import StallTimer
from workbench.system.http import create_http_client
from workbench.system.threads import run_cancellable, shutdown_socket

_JSON_HEADERS = {"Content-Type": "application/json", "User-Agent": "omd-tui"}
_CONNECT_TIMEOUT_S, _WRITE_TIMEOUT_S = 10, 600
_KEEP_ALIVE_S = 60
_KEEPALIVE_EVENT_TYPES = ("ping", "keepalive")
_TLS_ERROR_PATTERN = re.compile("CERTIFICATE_VERIFY_FAILED|WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE")
_DRAIN_TIMEOUT_S = 0.05  # for the end of the body after the last event; only a finished body frees the connection
# A wakeup per token costs more than parsing it, so a long reply is read in batches, one for each frame of the UI.
_READS_BEFORE_BATCHING, _BATCH_DELAY_S = 20, 0.05
_MAX_RESPONSE_BYTES = 256 << 20

type _StreamRead = Callable[[int, float], bytes]  # takes the maximum length and the timeout


class CancellableConnection:
    def __init__(self, base_url: str, authorize: Callable[[httpx.Request], None]) -> None:
        self._base_url = base_url
        self._authorize = authorize
        self._socket: socket.socket | None = None
        self._flush_content: Callable[[], bool] = lambda: False
        self._timer = StallTimer(0)
        self._cancel = CancelToken()
        self._chunk_merger = ChunkMerger()
        self._last_used_at = 0.0
        self._received_bytes = 0
        self._short_read_count = 0  # consecutive reads that left no data waiting
        self._is_proxied = False
        self.is_aborted = False

    @cached_property
    def http_client(self) -> httpx.Client:
        try:
            return create_http_client(
                self._base_url,
                timeout=httpx.Timeout(_WRITE_TIMEOUT_S, connect=_CONNECT_TIMEOUT_S),
                limits=httpx.Limits(keepalive_expiry=_KEEP_ALIVE_S),
            )
        except (OSError, ValueError, ImportError) as error:
            raise AttemptError("network_settings", str(error)) from error

    @contextmanager
    def stream_events(
        self,
        url: str,
        content: bytes | None,
        headers: dict[str, str],
        timer: StallTimer,
        flush_content: Callable[[], bool],
        cancel: CancelToken,
    ) -> Iterator[Iterator[Json]]:
        """POST `content` to `url`, or GET if it is None, and yield an iterator of the response's events.

        `flush_content` runs before each read, and returns whether content has arrived since its last call.
        """
        self._timer, self._flush_content, self._cancel = timer, flush_content, cancel
        self._received_bytes = self._short_read_count = 0
        with cancel.register_callback(self.abort):
            response = self._open_response(partial(self._send_request, url, content, headers), cancel)
            try:
                chunks = response.iter_bytes()
                if not response.is_success:
                    body = framing.parse_json_or_text(b"".join(chunks))
                    raise AttemptError.from_response(body, response.status_code, _parse_retry_after(response.headers))
                yield self._filter_events(framing.parse_events(response.headers.get("content-type", ""), chunks))
                self._drain_body(chunks)
            except (httpx.RequestError, TimeoutError) as error:
                raise timer.detect_stall() or AttemptError("interrupted", _describe_error(error)) from None
            finally:
                response.close()
                self._last_used_at = time.monotonic()

    def abort(self) -> None:
        self.is_aborted = True
        shutdown_socket(self._socket)

    def close(self) -> None:
        self.abort()
        if "http_client" in vars(self):
            self.http_client.close()

    def _open_response(self, send_request: Callable[[], httpx.Response], cancel: CancelToken) -> httpx.Response:
        if self._socket and self._socket.fileno() >= 0 and time.monotonic() - self._last_used_at < _KEEP_ALIVE_S / 2:
            return send_request()
        # Imports, credential chains, DNS and handshakes have no socket to shut down, so use a separate thread.
        return run_cancellable(send_request, cancel)

    def _send_request(self, url: str, content: bytes | None, headers: dict[str, str]) -> httpx.Response:
        client, old_socket = self.http_client, self._socket
        was_open = old_socket is not None and old_socket.fileno() >= 0
        try:
            request = client.build_request(
                "POST" if content else "GET", url, content=content, headers=_JSON_HEADERS | headers
            )
            request.extensions["trace"] = partial(self._handle_trace_event, request.url.raw_host.decode())
            self._authorize(request)
            self._timer.restart()
            return client.send(request, stream=True)
        except (httpx.RequestError, httpx.InvalidURL, TimeoutError) as error:
            is_reused = was_open and self._socket is old_socket
            if is_reused and not (self.is_aborted or self._timer.detect_stall()):  # the server had closed it meanwhile
                self._socket = None
                return self._send_request(url, content, headers)
            raise self._classify_send_failure(
                _describe_error(error), connected=is_reused or self._socket is not old_socket
            ) from None

    def _classify_send_failure(self, reason: str, connected: bool) -> AttemptError:
        if connected and (timeout_error := self._timer.detect_stall()):
            return timeout_error
        if _TLS_ERROR_PATTERN.search(reason):
            return AttemptError("insecure", reason)
        if self._is_proxied:
            return AttemptError("proxy", reason)
        return AttemptError("interrupted" if connected else "unreachable", reason)

    def _handle_trace_event(self, host: str, event: str, info: Json) -> None:
        """Capture the socket from an httpcore trace `event`, the only access to it before the response headers."""
        if event.endswith("connect_tcp.started"):
            self._is_proxied = info["host"] != host
        elif event == "http11.receive_response_headers.started":
            self._chunk_merger = ChunkMerger()
        elif event.endswith(("connect_tcp.complete", "start_tls.complete")):
            stream = info["return_value"]
            stream.read = partial(self._read_chunk, stream.read)
            self._socket = stream.get_extra_info("socket")
            if self.is_aborted:
                self.abort()

    def _read_chunk(self, read: _StreamRead, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._flush_content():
            self._timer.restart()
        if self._short_read_count > _READS_BEFORE_BATCHING:
            self._cancel.sleep(_BATCH_DELAY_S)
        if (remaining_s := self._timer.remaining_s) <= 0:
            raise TimeoutError
        data = _read_available(read, max_bytes, remaining_s)
        self._received_bytes += len(data)
        self._short_read_count = self._short_read_count + 1 if len(data) < max_bytes else 0
        if self._received_bytes > _MAX_RESPONSE_BYTES:
            raise AttemptError("bad_reply", f"it is longer than {_MAX_RESPONSE_BYTES >> 20} MiB")
        return self._chunk_merger.merge_chunks(data)

    def _filter_events(self, events: Iterator[Json]) -> Iterator[Json]:
        for event in events:
            if event.get("error"):
                raise AttemptError.from_response(event)
            if event.get("type") not in _KEEPALIVE_EVENT_TYPES:
                yield event
            self._timer.record_event(event)

    def _drain_body(self, chunks: Iterator[bytes]) -> None:
        self._timer = StallTimer(_DRAIN_TIMEOUT_S)
        self._short_read_count = 0  # a batch delay would use up the timeout
        with suppress(httpx.RequestError, TimeoutError):
            for _ in chunks:
                pass


def _read_available(read: _StreamRead, max_bytes: int, timeout_s: float) -> bytes:
    """Wait up to `timeout_s` for data, and return all that has arrived, up to `max_bytes`.

    With TLS, one call of `read` returns one record, which is often a single token.
    """
    data = bytearray(read(max_bytes, timeout_s))
    with suppress(httpcore.ReadError):  # a read with a timeout of 0 raises this if no data is waiting
        while len(data) < max_bytes and (more_data := read(max_bytes - len(data), 0)):
            data += more_data
    return bytes(data)


def _describe_error(error: BaseException) -> str:
    return str(error.__cause__ or error) or type(error).__name__


def _parse_retry_after(headers: httpx.Headers) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
