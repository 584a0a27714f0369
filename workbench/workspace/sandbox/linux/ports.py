"""Makes the servers on a conversation's loopback reachable from the user's, and the reverse."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress

from workbench.workspace.sandbox.linux.client import Launcher
from workbench.workspace.sandbox.linux.launcher.protocol import OpenSocket, OpenSocketTables
from workbench.workspace.sandbox.proxy.connections import ConnectionServer, relay_connections
from workbench.workspace.sandbox.spec import SandboxError

_TCP_LISTEN = "0A"
_LOOPBACK_ADDRESSES = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


class PortForwarder:
    def __init__(self, launcher: Launcher, namespace_descriptors: Sequence[int]) -> None:
        self._launcher = launcher
        self._namespace_descriptors = namespace_descriptors
        self._servers: dict[int, ConnectionServer] = {}
        self._exposed_servers: dict[tuple[int, int], ConnectionServer] = {}  # by address family and port

    def list_listening_ports(self) -> set[int]:
        ports = set()
        for descriptor in self._launcher.request_descriptors(OpenSocketTables(), self._namespace_descriptors):
            with os.fdopen(descriptor) as table:
                for _, local_address, _, state, *_ in map(str.split, table):
                    if state == _TCP_LISTEN:
                        ports.add(int(local_address.rpartition(":")[2], 16))
        return ports

    def forward_port(self, port: int) -> int:
        """Return the port on the user's loopback that leads to `port`. It is the same number if that is free."""
        if port not in self._servers:
            try:
                listener = socket.create_server(("127.0.0.1", port))
            except OSError:
                listener = socket.create_server(("127.0.0.1", 0))
            self._servers[port] = ConnectionServer(listener, lambda client: self._relay_connection(client, port))
        return self._servers[port].port

    def expose_server(self, host: str, port: int) -> None:
        """Make the server at `host` and `port` on the user's loopback reachable at that address in the sandbox."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if (family, port) in self._exposed_servers:
            return

        def relay_connection(client: socket.socket) -> None:
            with socket.create_connection((host, port)) as server:
                relay_connections(client, server)

        listener = self._open_socket(family)
        try:
            listener.bind((_LOOPBACK_ADDRESSES[family], port))
            listener.listen()
        except OSError as error:
            listener.close()
            raise SandboxError(f"Port {port} cannot be opened in the sandbox: {error}") from None
        self._exposed_servers[family, port] = ConnectionServer(listener, relay_connection)

    def stop_forwarding(self, port: int) -> None:
        if server := self._servers.pop(port, None):
            server.close()

    def close(self) -> None:
        for port in list(self._servers):
            self.stop_forwarding(port)
        for server in self._exposed_servers.values():
            server.close()

    def _open_socket(self, family: int) -> socket.socket:
        """Return an unconnected TCP socket in the sandbox's network namespace."""
        [descriptor] = self._launcher.request_descriptors(OpenSocket(family), self._namespace_descriptors)
        return socket.socket(fileno=descriptor)

    def _relay_connection(self, client: socket.socket, port: int) -> None:
        for family, address in _LOOPBACK_ADDRESSES.items():
            with suppress(OSError, SandboxError), self._open_socket(family) as server:
                server.connect((address, port))
                relay_connections(client, server)
                return
