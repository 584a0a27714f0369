"""Accepts and relays TCP connections, on threads."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

_BUFFER_BYTES = 256 * 1024
_MAX_CONNECTIONS = 256  # further ones wait in the listener's backlog


class ConnectionServer:
    """Calls `handle_connection` on a new thread for each client of `listener`, and closes the client afterwards."""

    def __init__(self, listener: socket.socket, handle_connection: Callable[[socket.socket], None]) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._handle_connection = handle_connection
        self._clients: set[socket.socket] = set()
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)
        threading.Thread(target=self._accept_connections, name="sandbox-accept", daemon=True).start()

    def close(self) -> None:
        """Stop listening and disconnect the clients. Does not wait for their handlers."""
        for connection in (self._listener, *self._clients.copy()):
            _shut_down(connection)

    def _accept_connections(self) -> None:
        with self._listener, suppress(OSError):
            while self._slots.acquire():
                client, _ = self._listener.accept()
                self._clients.add(client)
                threading.Thread(target=self._serve_client, args=[client], name="sandbox-relay", daemon=True).start()

    def _serve_client(self, client: socket.socket) -> None:
        try:
            with client, suppress(OSError):
                self._handle_connection(client)
        finally:
            self._clients.discard(client)
            self._slots.release()


def relay_connections(
    client: socket.socket,
    server: socket.socket,
    forward_head: Callable[[socket.socket, socket.socket], None] | None = None,
) -> None:
    """Copy bytes in both directions until both sides have finished sending or either connection fails.

    `forward_head(server, client)` handles the start of the server's stream.
    """
    for connection in (client, server):
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    upload = threading.Thread(target=_copy_stream, args=[client, server], name="sandbox-relay", daemon=True)
    upload.start()
    try:
        if forward_head:
            forward_head(server, client)
        _copy_stream(server, client)
    except BaseException:
        _shut_down(client)
        _shut_down(server)
        raise
    finally:
        upload.join()


def _copy_stream(source: socket.socket, destination: socket.socket) -> None:
    try:
        while data := source.recv(_BUFFER_BYTES):
            destination.sendall(data)
        destination.shutdown(socket.SHUT_WR)
    except OSError:
        _shut_down(source)
        _shut_down(destination)


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
