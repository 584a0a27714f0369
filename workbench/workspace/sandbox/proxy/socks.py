"""SOCKS5's CONNECT command (RFC 1928), as a server and as a client."""

import socket
from enum import IntEnum

from workbench.workspace.sandbox.proxy.destination import Destination

VERSION = 5

_NO_AUTHENTICATION, _PASSWORD_AUTHENTICATION = 0, 2
_CONNECT = 1
_IPV4, _DOMAIN_NAME, _IPV6 = 1, 3, 4


class Reply(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    NOT_ALLOWED = 2
    HOST_UNREACHABLE = 4


def read_request(client: socket.socket) -> Destination:
    """Raise `ValueError` if the request is malformed or is not CONNECT."""
    _, method_count = _read_bytes(client, 2)
    _read_bytes(client, method_count)
    client.sendall(bytes([VERSION, _NO_AUTHENTICATION]))
    _, command, _ = _read_bytes(client, 3)
    host, port = _read_address(client)
    if command != _CONNECT:
        raise ValueError(f"Unsupported SOCKS command: {command}")
    return Destination.parse(host, port)


def send_reply(client: socket.socket, reply: Reply) -> None:
    client.sendall(bytes([VERSION, reply, 0, _IPV4]) + bytes(6))


def request_tunnel(proxy: socket.socket, destination: Destination, credentials: tuple[bytes, bytes] | None) -> None:
    """Ask an upstream `proxy` to connect to `destination`."""
    methods = [_NO_AUTHENTICATION, *([_PASSWORD_AUTHENTICATION] if credentials else [])]
    proxy.sendall(bytes([VERSION, len(methods), *methods]))
    if _read_bytes(proxy, 2)[1] == _PASSWORD_AUTHENTICATION and credentials:
        proxy.sendall(b"\x01" + b"".join(map(_prefix_length, credentials)))
        if _read_bytes(proxy, 2)[1] != 0:
            raise ConnectionError("The upstream proxy rejected the credentials")
    address = _prefix_length(destination.host.encode()) + destination.port.to_bytes(2)
    proxy.sendall(bytes([VERSION, _CONNECT, 0, _DOMAIN_NAME]) + address)
    if (reply := _read_bytes(proxy, 3)[1]) != Reply.SUCCEEDED:
        raise ConnectionError(f"The upstream proxy answered with SOCKS error {reply}")
    _read_address(proxy)


def _read_address(connection: socket.socket) -> tuple[str, int]:
    [address_type] = _read_bytes(connection, 1)
    if address_type == _IPV4:
        host = socket.inet_ntop(socket.AF_INET, _read_bytes(connection, 4))
    elif address_type == _IPV6:
        host = socket.inet_ntop(socket.AF_INET6, _read_bytes(connection, 16))
    elif address_type == _DOMAIN_NAME:
        host = _read_bytes(connection, _read_bytes(connection, 1)[0]).decode("ascii")
    else:
        raise ValueError(f"Unknown SOCKS address type: {address_type}")
    return host, int.from_bytes(_read_bytes(connection, 2))


def _read_bytes(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (chunk := connection.recv(count - len(data))):
            raise ConnectionError("The connection closed during the SOCKS handshake")
        data += chunk
    return data


def _prefix_length(value: bytes) -> bytes:
    return bytes([len(value)]) + value
