"""Validates Dask addresses without resolving them, because a name lookup already leaves the machine."""

import re
from ipaddress import ip_address

from workbench.core.errors import ConfigError

_ADDRESS_PATTERN = re.compile(r"(?:(?P<scheme>tcp|tls)://)?(?P<host>\[[0-9a-f:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?/?")
_DEFAULT_PORT = 8786


def parse_scheduler_address(text: str) -> str:
    """Return `text` as `scheme://host:port`. Raise ConfigError if it is invalid, or is off loopback without TLS."""
    match = _ADDRESS_PATTERN.fullmatch(text.strip().lower())
    if not match or not 0 < (port := int(match["port"] or _DEFAULT_PORT)) < 65_536:
        raise ConfigError(f"--scheduler must be tls://HOST:PORT, or tcp://HOST:PORT on loopback, not {text!r}.")
    address = f"{match['scheme'] or 'tcp'}://{match['host']}:{port}"
    if not is_address_protected(address):
        raise ConfigError(
            f"The scheduler {address} is not on loopback, so the connection needs TLS. "
            f"Give the cluster certificates, and use tls://{match['host']}:{port}."
        )
    return address


def is_address_protected(address: str) -> bool:
    """Return whether traffic to `address` is encrypted or stays on loopback."""
    match = _ADDRESS_PATTERN.fullmatch(address)
    return bool(match and (match["scheme"] == "tls" or _is_loopback(match["host"].strip("[]"))))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
