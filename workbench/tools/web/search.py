"""The `web_search` tool, which queries the SearXNG server or search API in the `search_engine` setting."""

import json
from functools import partial
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct

from workbench.config.schema import SearchEngineSettings
from workbench.core.actions import ActionResult, CallContext, FetchAction
from workbench.core.errors import ToolError
from workbench.core.text import encode_json, replace_lone_surrogates, truncate_line
from workbench.core.tool import Tool
lazy from workbench.config.keys import find_key
lazy from workbench.tools.web.client import HttpFetcher
lazy from workbench.tools.web.tools import build_request

MAX_RESULTS = 10
_MAX_TITLE_CHARS, _MAX_URL_CHARS, _MAX_SNIPPET_CHARS = 200, 2000, 500


class _SearchApi(Struct, frozen=True):
    base_url: str
    path: str
    method: str
    query_parameter: str
    parameters: dict[str, Any]
    key_header: str = "authorization"
    key_prefix: str = "Bearer "
    snippet_field: str = "content"


_API_BY_KIND = {
    "searxng": _SearchApi("", "/search", "GET", "q", {"format": "json"}),
    "brave": _SearchApi(
        "https://api.search.brave.com/res/v1",
        "/web/search",
        "GET",
        "q",
        {"count": MAX_RESULTS, "text_decorations": "false"},
        key_header="x-subscription-token",
        key_prefix="",
        snippet_field="description",
    ),
    "tavily": _SearchApi("https://api.tavily.com", "/search", "POST", "query", {"max_results": MAX_RESULTS}),
}


def create_web_search_tool(engine: SearchEngineSettings) -> Tool:
    return Tool.from_callable(partial(web_search, engine=engine))


def web_search(query: str, *, engine: SearchEngineSettings) -> FetchAction:
    """Search the web. Returns the title, URL and an excerpt of each result."""
    api = _API_BY_KIND[engine.kind or ""]
    if not (query := replace_lone_surrogates(query).strip()):
        raise ToolError("query is empty.")
    if not (base_url := engine.base_url or api.base_url):
        raise ToolError("The user must set search_engine.base_url to the URL of a SearXNG server.")
    url, parameters = (
        base_url.rstrip("/").removesuffix(api.path) + api.path,
        {api.query_parameter: query} | api.parameters,
    )
    url, body = (f"{url}?{urlencode(parameters)}", None) if api.method == "GET" else (url, encode_json(parameters))
    url = str(build_request(url, api.method, {}, body).url)  # as httpx parses it, so that the approved host receives it
    return FetchAction(api.method, url, partial(_send_query, engine, api, url, body), f"{api.method} {url}", query)


def _send_query(
    engine: SearchEngineSettings, api: _SearchApi, url: str, body: str | None, context: CallContext
) -> ActionResult:
    headers = {"accept": "application/json"}
    if key := find_key(engine.kind or "", engine.key_settings):
        headers[api.key_header] = api.key_prefix + key.value
    elif api.base_url:
        raise ToolError(f"There is no API key for {engine.kind}. The user must set {engine.key_settings.api_key_env}.")
    fetcher = HttpFetcher(build_request(url, api.method, headers, body))
    response = fetcher.fetch_response(context.cancel)  # it follows no redirect to another origin
    if not response.is_success:
        is_format_disabled = (engine.kind, response.status_code) == ("searxng", 403)
        reason = (
            "Its `search.formats` setting must include json."
            if is_format_disabled
            else fetcher.body.decode(errors="replace")
        )
        raise ToolError(
            f"{engine.kind} answered with HTTP {response.status_code}. {truncate_line(reason, 300)}".strip()
        )
    try:
        document = json.loads(fetcher.body)
        results = document.get("web", document).get("results", [])  # Brave groups its results by type
        entries = [_format_result(result, api) for result in results[:MAX_RESULTS]]
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        reason = fetcher.failure_reason or "Check search_engine.base_url"
        raise ToolError(f"The response from {engine.kind} is not a list of search results. {reason}.") from None
    return ActionResult("\n\n".join(entries) or "No results.")


def _format_result(result: dict[str, Any], api: _SearchApi) -> str:
    fields = (
        (result.get("title"), _MAX_TITLE_CHARS),
        (result["url"], _MAX_URL_CHARS),
        (result.get(api.snippet_field), _MAX_SNIPPET_CHARS),
    )
    return "\n".join(
        truncate_line(replace_lone_surrogates(" ".join(text.split())), limit) for text, limit in fields if text
    )
