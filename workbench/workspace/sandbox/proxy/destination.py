"""The host and port that a command asks to connect to."""

import ipaddress
import re
import socket
from typing import Self

from msgspec import Struct

_HOST_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_MAX_HOST_LENGTH = 253


class Destination(Struct, frozen=True, order=True):
    host: str
    port: int

    @classmethod
    def parse(cls, host: str, port: int) -> Self:
        """Normalize `host`, so that one host has one spelling. Raise `ValueError` if it or `port` is invalid."""
        if not 0 < port < 65_536:
            raise ValueError(f"Invalid port: {port}")
        return cls(_normalize_host(host.lower().removesuffix(".")), port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_own_loopback(host: str) -> bool:
    """Return whether `host` means the sandbox's own loopback, which the proxy must not confuse with the user's."""
    return host in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::") or host.endswith(".localhost")


def _normalize_host(host: str) -> str:
    if ":" in host and "%" not in host:
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or address)
    if len(host) > _MAX_HOST_LENGTH or not _HOST_NAME.fullmatch(host):
        raise ValueError(f"Invalid host: {host!r}")
    try:
        return socket.inet_ntoa(socket.inet_aton(host))  # the resolver also accepts forms such as 127.1
    except OSError:
        return host
