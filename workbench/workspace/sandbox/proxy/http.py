"""The HTTP proxy protocol: CONNECT, and requests with an absolute URL."""

import socket
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import urlsplit

from msgspec import Struct

from workbench.workspace.sandbox.proxy.destination import Destination

_MAX_HEAD_BYTES = 65_536
_HEAD_END = b"\r\n\r\n"
_REPLACED_HEADERS = frozenset({"host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"})


class HttpRequest(Struct, frozen=True):
    destination: Destination
    method: str
    path: str
    version: str
    headers: Sequence[str]

    def encode_head(self, proxy_headers: Sequence[str] | None = None) -> bytes:
        """Encode the request for the origin server, or for an upstream proxy if `proxy_headers` is given."""
        authority = str(self.destination).removesuffix(":80")
        target = self.path if proxy_headers is None else f"http://{authority}{self.path}"
        headers = [line for line in self.headers if _get_header_name(line) not in _REPLACED_HEADERS]
        # The client would reuse a persistent connection for other hosts.
        connection = "upgrade" if "upgrade" in map(_get_header_name, headers) else "close"
        headers += [f"Connection: {connection}", *(proxy_headers or ())]
        return encode_head([f"{self.method} {target} {self.version}", f"Host: {authority}", *headers])


def read_request(client: socket.socket) -> HttpRequest:
    """Raise `ValueError` if the request is malformed."""
    request_line, *headers = read_head(client)
    method, target, version = request_line.split(" ")
    url = urlsplit(f"http://{target}" if method == "CONNECT" else target)
    if url.scheme != "http" or not url.hostname:
        raise ValueError("Expected CONNECT or an absolute http:// URL")
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    return HttpRequest(Destination.parse(url.hostname, url.port or 80), method, path, version, headers)


def read_head(connection: socket.socket) -> list[str]:
    """Return the start line and the header lines, leaving all that follows them unread."""
    head = b""
    while not head.endswith(_HEAD_END):
        available = connection.recv(_MAX_HEAD_BYTES, socket.MSG_PEEK)
        if not available or len(head) > _MAX_HEAD_BYTES:
            raise ValueError("Incomplete or oversized HTTP header")
        before_end, end, _ = (head + available).partition(_HEAD_END)
        head += connection.recv(len(before_end + end) - len(head))
    return head.removesuffix(_HEAD_END).decode("latin-1").split("\r\n")


def encode_head(lines: Sequence[str]) -> bytes:
    return "\r\n".join(lines).encode("latin-1") + _HEAD_END


def forward_response_head(server: socket.socket, client: socket.socket) -> None:
    """Forward the response's head, marked so that the client does not reuse the connection."""
    while True:
        status_line, *headers = read_head(server)
        status = int(status_line.split(" ")[1])
        if status >= HTTPStatus.OK:
            headers = [line for line in headers if _get_header_name(line) not in _REPLACED_HEADERS]
            headers.append("Connection: close")
        client.sendall(encode_head([status_line, *headers]))
        if status >= HTTPStatus.OK or status == HTTPStatus.SWITCHING_PROTOCOLS:
            return


def send_status(client: socket.socket, status: HTTPStatus, message: str = "") -> None:
    body = f"{message}\n".encode() if message else b""
    headers = [f"Content-Length: {len(body)}", "Content-Type: text/plain", "Connection: close"] if body else []
    client.sendall(encode_head([f"HTTP/1.1 {status.value} {status.phrase}", *headers]) + body)


def _get_header_name(line: str) -> str:
    return line.partition(":")[0].strip().lower()
