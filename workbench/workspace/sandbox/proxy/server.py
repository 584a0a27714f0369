"""One command's proxy. Each command has its own listener, so every connection is known to be that command's."""

import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus

from msgspec import Struct

from workbench.workspace.sandbox.proxy import http, socks
from workbench.workspace.sandbox.proxy.connections import ConnectionServer, relay_connections
from workbench.workspace.sandbox.proxy.destination import Destination, is_own_loopback
from workbench.workspace.sandbox.proxy.upstream import UpstreamConnector


class NetworkPolicy(Struct, frozen=True):
    """`is_allowed` is called once per destination and command, on a proxy thread. It may block to ask the user."""

    is_allowed: Callable[[Destination], bool]
    upstream_proxies: Mapping[str, str] = {}  # as `urllib.request.getproxies_environment()` returns them


class ProxyServer:
    """Serves HTTP and SOCKS5 clients on `listener`."""

    def __init__(self, listener: socket.socket, policy: NetworkPolicy) -> None:
        self._policy = policy
        self._lock = threading.Lock()
        self._decisions: dict[Destination, Future[bool]] = {}
        self._server = ConnectionServer(listener, self._handle_client)
        self.port = self._server.port

    def list_refused_destinations(self) -> list[Destination]:
        """Return those that were denied or are still waiting for a decision, in the order of their first use."""
        with self._lock:
            return [key for key, decision in self._decisions.items() if not (decision.done() and decision.result())]

    def close(self) -> None:
        self._server.close()

    def _handle_client(self, client: socket.socket) -> None:
        if client.recv(1, socket.MSG_PEEK) == bytes([socks.VERSION]):
            self._handle_socks_client(client)
        else:
            self._handle_http_client(client)

    def _handle_socks_client(self, client: socket.socket) -> None:
        try:
            destination = socks.read_request(client)
        except ValueError:
            return socks.send_reply(client, socks.Reply.FAILED)
        if not self._decide_connection(destination):
            return socks.send_reply(client, socks.Reply.NOT_ALLOWED)
        try:
            server = UpstreamConnector(self._policy.upstream_proxies).open_tunnel(destination)
        except OSError, ValueError:
            return socks.send_reply(client, socks.Reply.HOST_UNREACHABLE)
        with server:
            socks.send_reply(client, socks.Reply.SUCCEEDED)
            return relay_connections(client, server)

    def _handle_http_client(self, client: socket.socket) -> None:
        try:
            request = http.read_request(client)
        except ValueError as error:
            return http.send_status(client, HTTPStatus.BAD_REQUEST, str(error))
        destination, is_tunnel = request.destination, request.method == "CONNECT"
        if not self._decide_connection(destination):
            return http.send_status(client, HTTPStatus.FORBIDDEN, f"The sandbox blocked a connection to {destination}.")
        connector = UpstreamConnector(self._policy.upstream_proxies)
        try:
            server = connector.open_tunnel(destination) if is_tunnel else connector.send_request_head(request)
        except (OSError, ValueError) as error:
            return http.send_status(client, HTTPStatus.BAD_GATEWAY, f"Could not connect to {destination}: {error}")
        with server, suppress(ValueError):
            if is_tunnel:
                http.send_status(client, HTTPStatus.OK)
            relay_connections(client, server, None if is_tunnel else http.forward_response_head)
        return None

    def _decide_connection(self, destination: Destination) -> bool:
        """Concurrent connections to one destination share a single call of `is_allowed`."""
        new_decision = Future[bool]()
        with self._lock:
            decision = self._decisions.setdefault(destination, new_decision)
        if decision is new_decision:
            is_allowed = False
            try:
                is_allowed = not is_own_loopback(destination.host) and self._policy.is_allowed(destination)
            finally:
                decision.set_result(is_allowed)
        return decision.result()
