"""Posts an event to the URL of an `http` hook."""

import re
from collections.abc import Mapping

from workbench.core.cancellation import CancelToken
from workbench.core.errors import ToolError
from workbench.session.hooks.hook import HttpHandler
from workbench.tools.web.client import HttpFetcher
from workbench.tools.web.tools import build_request

_VARIABLE_PATTERN = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


def post_event(
    handler: HttpHandler, event_json: str, variables: Mapping[str, str], timeout_s: float, cancel: CancelToken
) -> str:
    """Return the body of the response. Raise `ToolError` unless it is complete and has a 2xx status."""

    def expand_variable(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return variables.get(name, "") if name in handler.allowed_env_vars else ""

    headers = {name: _VARIABLE_PATTERN.sub(expand_variable, value) for name, value in handler.headers.items()}
    request = build_request(handler.url, "POST", {"accept": "application/json", **headers}, event_json)
    fetcher = HttpFetcher(request, timeout_s=timeout_s)
    response = fetcher.fetch_response(cancel)
    if fetcher.failure_reason or not response.is_success:
        raise ToolError(f"{fetcher.failure_reason or f'The server answered with status {response.status_code}'}.")
    return fetcher.body.decode(errors="replace").strip()
