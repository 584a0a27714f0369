"""Queries a server for its models and their context windows."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import replace
from urllib.parse import quote

from workbench.core.cancellation import CancelToken
from workbench.core.messages import Json
from workbench.core.text import replace_lone_surrogates
from workbench.providers.compat.claude import API_VERSION
from workbench.providers.endpoint import ModelEndpoint, locate
from workbench.providers.errors import AttemptError, ProviderError
from workbench.providers.http.transport import HttpTransport
from workbench.providers.model import Model
from workbench.providers.vendors import WireName
from workbench.providers.wires.usage import read_count
lazy from workbench.providers.sdk_models import fetch_sdk_entries

REQUEST_TIMEOUT_S = 15
WINDOW_LOOKUP_WAIT_S = 0.05  # enough for a server on this network; a slower answer serves later requests
_TRUNCATION_CHECK_TIMEOUT_S = 2
_MAX_MODEL_PAGES = 50
_SDK_PROTOCOLS = (("claude", "messages"), ("openai", "responses"))  # pairs of a vendor and a wire
_WINDOW_FIELDS = ("max_input_tokens", "context_length", "context_window", "max_context_length", "max_model_len")


class ContextWindowLookup:
    """The context window that the server reports, requested once on a background thread."""

    def __init__(self, model: Model, may_truncate: bool) -> None:
        self.tokens: int | None = None
        self._model, self._may_truncate = model, may_truncate
        self._is_started = model.vendor.quirks.no_model_list
        self._finished = threading.Event()
        self._deadline = 0.0

    def start(self) -> None:
        if not self._is_started:
            self._is_started, self._deadline = True, time.monotonic() + _TRUNCATION_CHECK_TIMEOUT_S
            threading.Thread(target=self._fetch_context_window, name="window", daemon=True).start()
            self._finished.wait(WINDOW_LOOKUP_WAIT_S)

    def wait_for_tokens(self) -> int | None:
        """Return the context window or None, waiting up to `_TRUNCATION_CHECK_TIMEOUT_S` from the lookup's start."""
        self.start()
        self._finished.wait(max(0, self._deadline - time.monotonic()))
        return self.tokens

    def _fetch_context_window(self) -> None:
        with suppress(ProviderError):
            entries = fetch_model_entries(self._model)
            matching_entries = [entry for entry in entries if get_model_id(entry) == self._model.name]
            fallback_entries = entries if len(entries) == 1 else []  # llama-server accepts any model name
            self.tokens = next(map(get_context_window, matching_entries or fallback_entries), None)
        if self._may_truncate and not self.tokens:
            self.tokens = _fetch_loaded_window(self._model)
        self._finished.set()


def _fetch_loaded_window(model: Model) -> int | None:
    """Return the loaded context length of `model` from the native API of Ollama or llama-server, or None."""
    with suppress(ProviderError), open_transport(model) as transport:
        for entry in transport.fetch_json("/../api/ps", None, CancelToken())["models"]:
            if get_model_id(entry) in (model.name, f"{model.name}:latest"):
                return get_context_window(entry)
    with suppress(ProviderError), open_transport(model) as transport:
        return (
            read_count(transport.fetch_json("/../props", None, CancelToken())["default_generation_settings"], "n_ctx")
            or None
        )
    return None


def fetch_model_entries(model: Model, may_load_sdk: bool = False) -> list[Json]:
    """Return the model list of the server of `model`. Pass `may_load_sdk` unless start-up or a request is waiting."""
    wire = _resolve_default_endpoint(model).wire
    with open_transport(model) as transport:
        if may_load_sdk and (model.vendor.name, wire) in _SDK_PROTOCOLS:
            entries = fetch_sdk_entries(transport, wire)
        else:
            entries = list(_iter_entries(transport, model, wire))
        return list({get_model_id(entry): entry for entry in entries if get_model_id(entry)}.values())


def _iter_entries(transport: HttpTransport, model: Model, wire: WireName) -> Iterator[Json]:
    default_path = {"ollama": "/api/tags", "messages": "/models?limit=1000"}.get(wire, "/models")
    headers = {"anthropic-version": API_VERSION} if wire == "messages" else None
    path, page_token = model.vendor.quirks.model_list_path or default_path, ""
    for _ in range(_MAX_MODEL_PAGES):
        query = page_token and f"?page_token={quote(page_token, safe='')}"
        response = transport.fetch_json(path + query, None, CancelToken(), headers)
        yield from (response["data"] if "data" in response else response["models"]) or ()
        previous_token, page_token = page_token, response.get("next_page_token") or ""  # Cohere's pagination
        if page_token in ("", previous_token):
            return


def get_model_id(entry: Json) -> str:
    return replace_lone_surrogates(entry.get("id") or entry.get("name") or "").removeprefix("models/")


def get_context_window(entry: Json) -> int | None:
    windows = (read_count(entry.get("meta"), "n_ctx"), *(read_count(entry, field) for field in _WINDOW_FIELDS))
    return next(filter(None, windows), None)


@contextmanager
def open_transport(model: Model) -> Iterator[HttpTransport]:
    endpoint = _resolve_default_endpoint(model)
    transport = HttpTransport(endpoint)
    try:
        yield transport
    except AttemptError as error:
        if error.kind == "unknown_model" or error.status == 404:
            message = f"{model.provider} lists no models at {endpoint.host}"
            raise ProviderError("unknown_model", f"{message}; check the address, or name a model yourself.") from None
        raise error.to_provider_error(endpoint) from None
    except LookupError, TypeError, AttributeError, RecursionError:
        raise AttemptError("bad_reply").to_provider_error(endpoint) from None
    finally:
        transport.close()


def _resolve_default_endpoint(model: Model) -> ModelEndpoint:
    """Resolve the endpoint of `model` without its name, which selects the vendor's default route."""
    return locate(replace(model, name="", idle_timeout_s=REQUEST_TIMEOUT_S))
