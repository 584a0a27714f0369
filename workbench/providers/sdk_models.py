"""Lists Claude's and OpenAI's models through their SDKs, which are too slow to import at start-up or for a request."""

import json
from collections.abc import Iterable
from itertools import islice

import httpx2
lazy import anthropic
lazy import openai

from workbench.core.cancellation import CancelToken
from workbench.core.messages import Json
from workbench.providers.errors import AttemptError
from workbench.providers.http.transport import HttpTransport
from workbench.providers.vendors import WireName

# `_TransportAdapter` replaces both with the endpoint's own.
_PLACEHOLDER_URL, _PLACEHOLDER_KEY = "http://endpoint.invalid", "unused"
_PAGE_SIZE = 1000
_MAX_MODEL_COUNT = 10_000


class _TransportAdapter(httpx2.BaseTransport):
    """Sends an SDK's GET requests through `transport`, with the proxy, credentials and errors of a model request."""

    def __init__(self, transport: HttpTransport) -> None:
        self._transport = transport
        self._requested_paths: set[str] = set()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        path = request.url.raw_path.decode().removeprefix("/v1")
        if path in self._requested_paths:  # the server ignores the pagination cursor
            return httpx2.Response(200, json={"data": []})
        self._requested_paths.add(path)
        headers = {name: value for name, value in request.headers.items() if name == "anthropic-version"}
        page = self._transport.fetch_json(path, None, CancelToken(), headers)
        return httpx2.Response(200, text=json.dumps(page), headers={"Content-Type": "application/json"})


def fetch_sdk_entries(transport: HttpTransport, wire: WireName) -> list[Json]:
    """Return every page of the model list, through the SDK of `wire`. Raise `AttemptError` on failure."""
    sdk = anthropic if wire == "messages" else openai
    models: Iterable[anthropic.types.ModelInfo | openai.types.Model]
    with httpx2.Client(transport=_TransportAdapter(transport), trust_env=False) as http_client:
        options: Json = {"base_url": _PLACEHOLDER_URL, "api_key": _PLACEHOLDER_KEY, "max_retries": 0}
        try:
            if wire == "messages":
                models = anthropic.Anthropic(http_client=http_client, **options).models.list(limit=_PAGE_SIZE)
            else:
                models = openai.OpenAI(http_client=http_client, **options).models.list()
            return [model.model_dump(warnings=False) for model in islice(models, _MAX_MODEL_COUNT)]
        except sdk.APIError as error:  # it wraps the error of the transport
            raise error.__cause__ or AttemptError("bad_reply", str(error)) from None
