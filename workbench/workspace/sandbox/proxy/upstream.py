"""Connects to an allowed destination, directly or through the user's own proxy."""

import base64
import ipaddress
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit
lazy from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from workbench.workspace.sandbox.proxy import http, socks
from workbench.workspace.sandbox.proxy.destination import Destination, is_own_loopback

_CONNECT_TIMEOUT_S = 30
_DEFAULT_PORTS = {"http": 80, "socks5": 1080, "socks5h": 1080}


class UpstreamConnector:
    """`proxies` has the form of `urllib.request.getproxies_environment()`."""

    def __init__(self, proxies: Mapping[str, str]) -> None:
        self._proxies = dict(proxies)

    def open_tunnel(self, destination: Destination) -> socket.socket:
        return _open_tunnel(destination, self._select_proxy("https", destination))

    def send_request_head(self, request: http.HttpRequest) -> socket.socket:
        """Return a connection on which the head of the plain HTTP `request` has been sent."""
        proxy = self._select_proxy("http", request.destination)
        with ExitStack() as cleanup:
            if proxy and proxy.scheme == "http":
                server = cleanup.enter_context(_connect_to_proxy(proxy))
                server.sendall(request.encode_head(_build_authorization_headers(proxy)))
            else:
                server = cleanup.enter_context(_open_tunnel(request.destination, proxy))
                server.sendall(request.encode_head())
            cleanup.pop_all()
        return server

    def _select_proxy(self, scheme: str, destination: Destination) -> SplitResult | None:
        url = self._proxies.get(scheme) or self._proxies.get("all")
        if not url or proxy_bypass_environment(str(destination), self._proxies):
            return None
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme not in _DEFAULT_PORTS:
            raise ConnectionError(f"An upstream proxy with the scheme {proxy.scheme} is not supported")
        return proxy


def _open_tunnel(destination: Destination, proxy: SplitResult | None) -> socket.socket:
    if proxy is None:
        return _connect_directly(destination)
    with ExitStack() as cleanup:
        server = cleanup.enter_context(_connect_to_proxy(proxy))
        if proxy.scheme == "http":
            headers = [f"Host: {destination}", *_build_authorization_headers(proxy)]
            server.sendall(http.encode_head([f"CONNECT {destination} HTTP/1.1", *headers]))
            if not (status := http.read_head(server)[0].partition(" ")[2]).startswith("2"):
                raise ConnectionError(f"The upstream proxy answered {status}")
        else:
            socks.request_tunnel(server, destination, _get_credentials(proxy))
        cleanup.pop_all()
    return server


def _connect_directly(destination: Destination) -> socket.socket:
    """A name that resolves to a loopback or link-local address is refused: the user approved a name, not that."""
    last_error: OSError = ConnectionError(f"{destination.host} resolves to a local address")
    for *_, (address, *_) in socket.getaddrinfo(destination.host, destination.port, type=socket.SOCK_STREAM):
        host = Destination.parse(str(address).partition("%")[0], destination.port).host
        parsed_address = ipaddress.ip_address(host)
        is_local = is_own_loopback(host) or parsed_address.is_loopback or parsed_address.is_link_local
        if host == destination.host or not is_local:
            try:
                return socket.create_connection((host, destination.port), _CONNECT_TIMEOUT_S)
            except OSError as error:
                last_error = error
    raise last_error


def _connect_to_proxy(proxy: SplitResult) -> socket.socket:
    return socket.create_connection((proxy.hostname, proxy.port or _DEFAULT_PORTS[proxy.scheme]), _CONNECT_TIMEOUT_S)


def _get_credentials(proxy: SplitResult) -> tuple[bytes, bytes] | None:
    return (unquote_to_bytes(proxy.username), unquote_to_bytes(proxy.password or "")) if proxy.username else None


def _build_authorization_headers(proxy: SplitResult) -> list[str]:
    credentials = _get_credentials(proxy)
    return [f"Proxy-Authorization: Basic {base64.b64encode(b':'.join(credentials)).decode()}"] if credentials else []
