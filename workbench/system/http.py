"""Creates HTTP clients that follow the environment's proxy and certificate settings."""

import os
import re
import ssl
import sys
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
lazy from urllib.request import getproxies

lazy import certifi
lazy import httpx
lazy import truststore

sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # its command line loads click and rich

_LOOPBACK_PATTERN = re.compile(r"localhost|127\.[\d.]+|::1")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def create_http_client(url: str, **options: Any) -> httpx.Client:
    """Return a client for requests to the origin of `url`. `options` are arguments of `httpx.Client`.

    Raise `OSError` or `ValueError` if the proxy or certificate settings are invalid.
    """
    try:
        origin = httpx.URL(url)
        return httpx.Client(proxy=_find_proxy(origin), verify=_create_ssl_context(origin), trust_env=False, **options)
    except httpx.InvalidURL as error:
        raise ValueError(str(error)) from None


def _find_proxy(url: httpx.URL) -> str | None:
    """Return the proxy for `url`. httpx's own lookup raises on common `no_proxy` entries, such as `[::1]`."""
    if url.scheme == "http" and _LOOPBACK_PATTERN.fullmatch(url.host):
        return None  # a proxy cannot reach this machine's own servers
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(_matches_no_proxy(url, entry) for entry in re.findall(r"[^,\s]+", proxies.get("no", ""))):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _matches_no_proxy(url: httpx.URL, entry: str) -> bool:
    """Return whether `entry`, which is `*`, an address, a CIDR range or a domain with optional port, covers `url`."""
    pattern = entry.lower().removeprefix(f"{url.scheme}://")
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(re.sub(r"^\[(.*)\](?=/|$)", r"\1", pattern), strict=False)
    host = f"[{url.host}]" if ":" in url.host else url.host
    names = f".{host}", f".{host}:{url.port or _DEFAULT_PORTS.get(url.scheme)}"
    return pattern == "*" or any(name.endswith("." + pattern.lstrip("*.")) for name in names)


def _create_ssl_context(url: httpx.URL) -> ssl.SSLContext:
    if url.scheme != "https":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nothing, because loading certificates takes 50 ms
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return httpx.create_ssl_context()
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # the system's store, which holds a company's authority
    context.load_verify_locations(certifi.where())  # a minimal container has no system store
    return context
