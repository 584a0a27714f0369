"""The model client, which retries, falls back to other models, and emits events for each attempt."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Self

from workbench.core.cancellation import CancelToken
from workbench.core.events import EventEmitter, Notice, Retrying
from workbench.core.messages import Json
from workbench.core.request import ModelReply, ModelRequest
from workbench.providers.backend import ModelBackend
from workbench.providers.compat.adaptations import adapt_endpoint, drop_stale_reasoning
from workbench.providers.compat.workarounds import apply_workaround, disable_unsupported_search, drop_rejected_images
from workbench.providers.endpoint import ModelEndpoint, locate
from workbench.providers.errors import AttemptError, ErrorKind, ProviderError
from workbench.providers.model import Model
from workbench.providers.pricing.prices import PriceRecord, estimate_cost
from workbench.providers.rate_limits import record_rate_limit, wait_for_rate_limit
from workbench.providers.retry_policy import UNATTENDED_MAX_ATTEMPTS, compute_backoff_s, count_allowed_attempts
from workbench.providers.wires.base import Wire, create_wire
lazy from workbench.providers import openai_format

_MAX_ATTEMPTS_BEFORE_FALLBACK = 2
_FALLBACK_ERROR_KINDS: set[ErrorKind] = {
    *("rate_limit", "overloaded", "quota", "interrupted", "stalled"),
    *("unreachable", "proxy", "insecure", "network_settings"),
}
_COOLDOWN_S = 300  # how long a failed provider is tried last


class Client:
    """A thread-safe client for `model` and its `fallbacks`. If given, `wire` replaces the protocol of `model`.

    A request is sent at most `max_attempts` times to a server that is overloaded or limits the rate.
    """

    def __init__(
        self,
        model: Model,
        fallbacks: Sequence[Model] = (),
        *,
        wire: Wire | None = None,
        max_attempts: int = UNATTENDED_MAX_ATTEMPTS,
    ) -> None:
        self.model, self.fallbacks, self.max_attempts = model, fallbacks, max_attempts
        self._custom_wire = wire
        wires = [wire or create_wire(locate(model)), *(create_wire(locate(other)) for other in fallbacks)]
        self._backends = [ModelBackend(model_wire) for model_wire in wires]

    @property
    def endpoint(self) -> ModelEndpoint:
        return self._backends[0].endpoint

    def clone(self) -> Client:
        """Return a client with the same configuration and its own connections. A `wire` that was given is shared."""
        return Client(self.model, self.fallbacks, wire=self._custom_wire, max_attempts=self.max_attempts)

    def get_price_record(self) -> PriceRecord:
        return self._backends[0].get_price_record()

    def preload_dependencies(self) -> None:
        """Run the slow imports ahead of time, without network access. The first request reports any failure."""
        with suppress(AttemptError):
            self._backends[0].preload_dependencies()

    def close(self) -> None:
        for backend in self._backends:
            backend.wire.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def send_request(self, request: ModelRequest, emit: EventEmitter, cancel: CancelToken) -> ModelReply:
        """Send `request`, with retries and fallbacks, and return the reply.

        `Cancelled` or `ProviderError` is raised only after the attempt's `RequestFinished` is emitted.
        """
        backends = sorted(self._backends, key=lambda backend: backend.unavailable_until > time.monotonic())
        for backend, next_backend in pairwise(backends):
            try:
                return _send_with_retries(backend, request, emit, cancel, _MAX_ATTEMPTS_BEFORE_FALLBACK)
            except ProviderError as error:
                if error.kind not in _FALLBACK_ERROR_KINDS:
                    raise
                backend.unavailable_until = time.monotonic() + _COOLDOWN_S
                emit(Notice(f"{next_backend.endpoint.model.spec} takes over. {error}", "warning"))
        return _send_with_retries(backends[-1], request, emit, cancel, self.max_attempts)

    def call_model(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json] | None = None,
        tool_choice: str | Json | None = "auto",
        parallel_tool_calls: bool = True,
    ) -> Json:
        """Send one request with OpenAI-style `messages` and `tools`, and return the assistant message as a dict."""
        system, history = openai_format.from_dicts(messages)
        specs = [openai_format.parse_tool_spec(tool) for tool in tools or ()]
        request = ModelRequest(
            system, history, specs, openai_format.parse_tool_choice(tool_choice), parallel_tool_calls
        )
        return openai_format.to_dict(self.send_request(request, lambda _: None, CancelToken()).message)


def _send_with_retries(
    backend: ModelBackend, request: ModelRequest, emit: EventEmitter, cancel: CancelToken, max_attempts: int
) -> ModelReply:
    disable_unsupported_search(backend, request, emit)
    wait_for_rate_limit(backend.endpoint.model, emit, cancel)
    attempt = 1
    while True:
        cancel.raise_if_cancelled()
        attempted_endpoint = backend.endpoint
        try:
            return _attempt_within_budget(backend, request, emit, cancel)
        except AttemptError as attempt_error:
            if (
                adapt_endpoint(attempt_error, backend, attempted_endpoint, emit)
                or drop_rejected_images(attempt_error, backend, request, emit)
                or apply_workaround(attempt_error, backend, attempted_endpoint, emit)
                or drop_stale_reasoning(attempt_error, backend, request)
            ):
                continue
            error = attempt_error.to_provider_error(attempted_endpoint)
            allowed_attempts = count_allowed_attempts(attempt_error, max_attempts)
            if attempt >= allowed_attempts:
                raise error from None
            retry_after_s = attempt_error.retry_after_s
        delay_s = compute_backoff_s(attempt) if retry_after_s is None else retry_after_s
        if error.kind == "rate_limit":
            record_rate_limit(attempted_endpoint.model, delay_s)
        attempt += 1
        emit(Retrying(str(error).rpartition("; ")[0] + ".", attempt, allowed_attempts, delay_s))
        cancel.sleep(delay_s)


def _attempt_within_budget(
    backend: ModelBackend, request: ModelRequest, emit: EventEmitter, cancel: CancelToken
) -> ModelReply:
    if request.spending_guard is None:
        return backend.attempt_request(request, emit, cancel)
    with request.spending_guard(estimate_cost(request, backend.endpoint.model), emit, cancel) as metered_emit:
        return backend.attempt_request(request, metered_emit, cancel)
