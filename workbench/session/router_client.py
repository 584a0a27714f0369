"""The client for `skills.router_model`."""

import threading
from copy import replace

from workbench.config.loader import Settings
from workbench.core.cancellation import CancelToken
from workbench.core.errors import WorkbenchError
from workbench.core.events import EventEmitter, Notice
from workbench.core.redaction import mask_credentials
from workbench.core.request import ModelReply, ModelRequest
from workbench.providers.client import Client
from workbench.providers.endpoint import locate
from workbench.providers.model import Model
from workbench.providers.vendors import ReasoningEffort
from workbench.providers.wires.base import OPENAI_REASONING_MODEL_PATTERN
from workbench.session.model_resolution import resolve_model

_MAX_OUTPUT_TOKENS = 1000  # the answer needs about 50, but reasoning tokens also count


class RouterClient:
    """A client that resolves its model at the first request, on the router's thread, as that may run a key command."""

    def __init__(self, settings: Settings) -> None:
        self.spec = settings.skills.router_model
        self._settings = settings
        self._lock = threading.Lock()
        self._cached_client: Client | WorkbenchError | None = None
        self._has_warned = False

    def send_request(self, request: ModelRequest, emit: EventEmitter, cancel: CancelToken) -> ModelReply:
        try:
            return self._get_client().send_request(request, emit, cancel)
        except WorkbenchError as error:
            if not self._has_warned:
                self._has_warned = True
                emit(Notice(mask_credentials(f"skills.router_model ({self.spec}) picked no skill. {error}"), "warning"))
            raise

    def close(self) -> None:
        if isinstance(self._cached_client, Client):
            self._cached_client.close()

    def _get_client(self) -> Client:
        with self._lock:
            try:
                self._cached_client = self._cached_client or Client(
                    _tune_for_routing(resolve_model(self._settings, self.spec))
                )
            except WorkbenchError as error:
                self._cached_client = error
        if isinstance(self._cached_client, WorkbenchError):
            raise self._cached_client
        return self._cached_client


def _tune_for_routing(model: Model) -> Model:
    limit = min(model.max_output_tokens or _MAX_OUTPUT_TOKENS, _MAX_OUTPUT_TOKENS)
    return replace(model, effort=_get_lowest_effort(model), max_output_tokens=limit, web_search=False)


def _get_lowest_effort(model: Model) -> ReasoningEffort | None:
    """Return the lowest reasoning effort for `model`, or None if it is not a known reasoning model.

    Sending "low" would enable reasoning in a model that does not reason by default.
    """
    if locate(model).wire in ("messages", "ollama"):
        return "none"
    if model.effort in ("none", "minimal"):
        return model.effort
    if model.effort or OPENAI_REASONING_MODEL_PATTERN.search(model.name) or model.vendor.name == "gemini":
        return "low"
    return None
