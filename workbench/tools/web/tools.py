"""The `http_request` tool: argument validation, the approval action, response paging and redirects."""

import json
import re
from functools import partial
from typing import Any

lazy import httpx

from workbench.core.actions import ActionResult, CallContext, FetchAction
from workbench.core.errors import ToolError
from workbench.core.text import HTTP_TOKEN_PATTERN, replace_lone_surrogates, truncate_line
from workbench.core.tool import Tool
lazy from workbench.tools.web.client import HttpFetcher
lazy from workbench.tools.web.response import format_response

MAX_BODY_BYTES = 1_000_000
_SAFE_METHODS = {"GET", "HEAD", "OPTIONS"}
_MAX_CACHED_RESPONSES = 4
_HOST_PATTERN = re.compile(rb"[\w.:-]+")
_CONTROL_PATTERN = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_DEFAULT_HEADERS = {"user-agent": "omd-tui", "accept": "text/markdown, */*;q=0.9", "accept-encoding": "gzip"}
_RESERVED_HEADERS = {"content-length", "transfer-encoding", "accept-encoding"}
# Only these headers follow a redirect to another origin, because any other header may contain a credential.
_CROSS_ORIGIN_HEADERS = {"accept", "accept-language", "content-type", "range", "user-agent"}

ResponseCache = dict[object, Any]  # The latest responses to requests with side effects, keyed by request.


def create_web_tools() -> list[Tool]:
    return [Tool.from_callable(partial(http_request, response_cache={}))]


def http_request(
    url: str,
    method: str = "GET",
    headers: dict[str, str] | None = None,
    body: str | None = None,
    offset: int = 0,
    *,
    response_cache: ResponseCache | None = None,
) -> FetchAction:
    """Send an HTTP request. Return the response from character `offset`, with HTML as text."""
    return build_fetch_action(
        build_request(url, method, headers or {}, body),
        max(offset, 0),
        {} if response_cache is None else response_cache,
    )


def build_request(url: str, method: str, headers: dict[str, str], body: str | None) -> httpx.Request:
    """Build the request to send. Raise `ToolError` if `url`, `method`, `headers` or `body` is invalid."""
    if not HTTP_TOKEN_PATTERN.fullmatch(method) or method.upper() == "CONNECT":
        raise ToolError(f"{truncate_line(method, 40)!r} is not a supported HTTP method.")
    for name, value in headers.items():
        if not HTTP_TOKEN_PATTERN.fullmatch(name) or _CONTROL_PATTERN.search(value):
            raise ToolError(f"The header {truncate_line(name, 40)!r} has a line break or another forbidden character.")
    content = replace_lone_surrogates(body or "").encode()
    if len(content) > MAX_BODY_BYTES:
        raise ToolError(f"The body is over {MAX_BODY_BYTES:,} bytes.")
    custom_headers = {
        name.lower(): value.strip() for name, value in headers.items() if name.lower() not in _RESERVED_HEADERS
    }
    implied_headers = {"content-type": "application/json"} if _is_json(content) else {}
    encoded_headers = [
        (name.encode(), replace_lone_surrogates(value).encode())
        for name, value in (_DEFAULT_HEADERS | implied_headers | custom_headers).items()
    ]
    return httpx.Request(method.upper(), _parse_url(url), headers=encoded_headers, content=content or None)


def build_fetch_action(
    request: httpx.Request, offset: int, cache: ResponseCache, redirect_count: int = 0
) -> FetchAction:
    """Return the action that sends `request` and reads the response from `offset`.

    The action shows the URL as httpx parsed it, so the approved host is the host that receives the request.
    """
    header_lines = "\n".join(
        f"{name}: {value}" for name, value in request.headers.items() if _DEFAULT_HEADERS.get(name) != value
    )
    implied_headers = _DEFAULT_HEADERS | {"host": request.url.netloc.decode()}
    detail = f"{header_lines}\n\n{request.read().decode()}".strip()
    has_payload = bool(request.read()) or any(
        value != implied_headers.get(name) for name, value in request.headers.items()
    )
    send_request = partial(_send_request, request, offset, cache, redirect_count)
    return FetchAction(request.method, str(request.url), send_request, detail, has_payload=has_payload)


def _send_request(
    request: httpx.Request, offset: int, cache: ResponseCache, redirect_count: int, context: CallContext
) -> ActionResult:
    """Send `request` and format the response. A cross-origin redirect becomes the result's `next_action`.

    A request with side effects is sent only at `offset` 0. Its later pages come from `cache`.
    """
    is_safe = request.method in _SAFE_METHODS
    cache_key = request.method, request.url, tuple(request.headers.raw), request.read()
    if is_safe or not offset:
        cache.pop(cache_key, None)
        fetcher = HttpFetcher(request, redirect_count)
        response = fetcher.fetch_response(context.cancel)
        if not is_safe:
            cache[cache_key] = fetcher, response
            for expired_key in list(cache)[:-_MAX_CACHED_RESPONSES]:
                cache.pop(expired_key, None)
    elif cached := cache.get(cache_key):
        fetcher, response = cached
    else:
        raise ToolError(
            f"offset={offset} reads an earlier response, and none is stored for this {request.method} request. "
            "Nothing was sent. offset=0 sends the request, with its side effects."
        )
    text = format_response(fetcher, response, offset, context.cancel)
    if not (next_request := response.next_request):
        return ActionResult(text, is_error=response.is_error or bool(fetcher.error_message))
    headers = {name: value for name, value in next_request.headers.items() if name in _CROSS_ORIGIN_HEADERS}
    try:
        redirect_request = build_request(
            str(next_request.url), next_request.method, headers, next_request.read().decode()
        )
    except ToolError as error:
        return ActionResult(f"{text}\n[The redirect was not followed. {error}]", is_error=True)
    return ActionResult(text, next_action=build_fetch_action(redirect_request, offset, cache, fetcher.redirect_count))


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(replace_lone_surrogates(text).strip())
        is_valid = (
            url.scheme in ("http", "https")
            and _HOST_PATTERN.fullmatch(url.raw_host)
            and 0 < (80 if url.port is None else url.port) < 65_536
        )
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"The URL is not valid: {truncate_line(str(error), 200)}") from None
    if not is_valid:
        raise ToolError("The URL must start with http:// or https:// and have a valid host and port.")
    return url


def _is_json(content: bytes) -> bool:
    try:
        return isinstance(json.loads(content), dict | list)
    except ValueError, RecursionError:
        return False
