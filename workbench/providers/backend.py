"""Sends single request attempts to one model, and remembers the limitations of its server."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled
from workbench.core.events import AGENT_PURPOSE, EventEmitter, RequestFinished, RequestStarted, StopReason
from workbench.core.messages import (
    AssistantMessage,
    ImageAttachment,
    Message,
    MessagePart,
    ReasoningPart,
    TextPart,
    ToolCall,
)
from workbench.core.redaction import mask_credentials
from workbench.core.request import ModelReply, ModelRequest
from workbench.core.text import generate_id, replace_lone_surrogates
from workbench.core.usage import RequestMetrics, TokenUsage
from workbench.providers.compat.history_repair import HistoryRepairer
from workbench.providers.compat.stale_reasoning import StaleReasoningFilter
from workbench.providers.compat.think_tags import get_think_tag
from workbench.providers.endpoint import ModelEndpoint
from workbench.providers.errors import AttemptError
from workbench.providers.images import collect_images, remove_rejected_images
from workbench.providers.pricing import prices, token_estimate
from workbench.providers.reply_builder import ReplyBuilder
from workbench.providers.server_models import ContextWindowLookup
from workbench.providers.wires.base import Wire, create_wire
lazy from workbench.providers.compat.leaked_calls import recover_leaked_calls
lazy from workbench.providers.compat.text_tools import emulate_system_role, emulate_tool_calls, emulate_tool_choice


class ModelBackend:
    """One model's wire, with the state that is kept between requests to it."""

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.unavailable_until = 0.0
        self.stale_reasoning = StaleReasoningFilter()
        self._history_repairer = self._create_history_repairer()
        self._rejected_images: frozenset[ImageAttachment] = frozenset()
        self._truncation_detector = token_estimate.TruncationDetector()
        self._price_record: prices.PriceRecord | None = None
        self._context_window: int | None = None  # observed from the server's responses
        self._may_truncate = wire.endpoint.model.vendor.local or not wire.endpoint.is_official
        self._context_window_lookup = ContextWindowLookup(wire.endpoint.model, self._may_truncate)

    @property
    def endpoint(self) -> ModelEndpoint:
        return self.wire.endpoint

    def preload_dependencies(self) -> None:
        self.wire.preload_dependencies()
        self.get_price_record()

    def set_endpoint(self, endpoint: ModelEndpoint) -> None:
        """Send later requests to `endpoint`, which may differ in its settings, quirks and protocol."""
        if endpoint.wire == self.endpoint.wire:
            self.wire.endpoint = endpoint
        else:
            self.wire = create_wire(endpoint)  # concurrent requests may still use the old one, so it stays open
        self._history_repairer = self._create_history_repairer()

    def exclude_images(self, request: ModelRequest) -> bool:
        """Omit the images of `request` from later attempts. Return False if all were already excluded.

        New images are still sent, because the server may have rejected only these.
        """
        previous_images = self._rejected_images
        self._rejected_images = previous_images.union(collect_images(request.messages))
        return self._rejected_images != previous_images

    def attempt_request(self, request: ModelRequest, emit: EventEmitter, cancel: CancelToken) -> ModelReply:
        """Send `request` once, emitting `RequestStarted` and exactly one `RequestFinished`."""
        model, attempt_id, started_at = self.endpoint.model, generate_id(), time.monotonic()
        prepared_request, builder = self._prepare_request(request, emit)

        def finish_attempt(stop: StopReason, parts: list[MessagePart] | None, error: str = "") -> ModelReply:
            builder.flush()
            message = AssistantMessage(tuple(parts or ()), model.spec)
            metrics = self._build_metrics(prepared_request, builder, stop, started_at)
            emit(RequestFinished(attempt_id, stop, metrics, None if parts is None else message, error, request.purpose))
            return ModelReply(message, stop, metrics)

        emit(RequestStarted(attempt_id, model.provider, model.name, request.purpose))
        try:
            self._send_request(prepared_request, builder, cancel)
            if request.tools and request.tool_choice != "none" and _may_hold_call_markup(builder):
                recover_leaked_calls(request, builder)
        except BaseException as error:
            if cancel.is_cancelled or not isinstance(error, Exception):
                finish_attempt(
                    "cancelled", [part for part in builder.build_parts() if isinstance(part, TextPart | ReasoningPart)]
                )
                raise Cancelled if isinstance(error, Exception) else error from None
            finish_attempt(
                "error",
                None,
                mask_credentials(
                    str(error.to_provider_error(self.endpoint) if isinstance(error, AttemptError) else error)
                ),
            )
            raise
        self.stale_reasoning.record_success()
        parts = list(_assign_unique_call_ids(builder.build_parts(), request))
        return finish_attempt(_infer_stop_reason(builder, parts), parts)

    def repair_history(self, request: ModelRequest) -> list[Message]:
        """Return the messages of `request` as they are sent, without what the server has rejected."""
        repairer = self._history_repairer if request.purpose == AGENT_PURPOSE else self._create_history_repairer()
        messages = self.stale_reasoning.filter_messages(request.messages)
        if self._rejected_images:
            messages = [remove_rejected_images(self._rejected_images, message) for message in messages]
        return repairer.repair_messages(messages)

    def _create_history_repairer(self) -> HistoryRepairer:
        return HistoryRepairer(self.endpoint.model.spec, self.endpoint.quirks, self.wire.supports_result_images)

    def _prepare_request(self, request: ModelRequest, emit: EventEmitter) -> tuple[ModelRequest, ReplyBuilder]:
        prepared_request = replace(
            request, system=replace_lone_surrogates(request.system), messages=self.repair_history(request)
        )
        if self.endpoint.search_tool_type:  # the provider's own search takes precedence, and has the same name
            prepared_request = replace(
                prepared_request, tools=[tool for tool in request.tools if tool.name != "web_search"]
            )
        uses_native_tools = self.endpoint.model.tool_mode != "text" and self.wire.can_send_tools(prepared_request)
        if (
            prepared_request.tools
            and prepared_request.tool_choice != "auto"
            and not (uses_native_tools and self.wire.can_send_tool_choice(prepared_request.tool_choice))
        ):
            prepared_request = emulate_tool_choice(prepared_request)
        think_tag = get_think_tag(self.endpoint.model.name)
        if uses_native_tools:
            builder = ReplyBuilder(emit, think_tag)
        else:
            prepared_request, builder = emulate_tool_calls(prepared_request, emit, think_tag)
        if self.endpoint.quirks.no_system_role and prepared_request.system:
            prepared_request = emulate_system_role(prepared_request)
        return prepared_request, builder

    def _send_request(self, request: ModelRequest, builder: ReplyBuilder, cancel: CancelToken) -> None:
        try:
            self.wire.exchange(request, builder, cancel)
            if builder.stop is None:
                raise AttemptError("interrupted", "the stream ended before the reply did")
            builder.finish_reply()
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise AttemptError("bad_reply", f"{type(error).__name__}: {error}") from error
        finally:
            self._context_window = builder.context_window or self._context_window
        if request.purpose == AGENT_PURPOSE and not (self._context_window or self.get_price_record().context_window):
            self._context_window_lookup.start()
        if self._may_truncate and builder.usage.input_tokens >= token_estimate.MIN_TRUNCATED_TOKENS:
            self._check_truncation(request, builder)

    def _check_truncation(self, request: ModelRequest, builder: ReplyBuilder) -> None:
        # A wire that sets `builder.context_window` chooses the window itself, and disables truncation.
        reported_window = None if builder.context_window else self._context_window_lookup.wait_for_tokens()
        known_window = reported_window or self.endpoint.model.context_window
        if window := self._truncation_detector.detect_truncation(request, builder.usage.input_tokens, known_window):
            self._context_window = window
            sent_tokens = token_estimate.estimate_prompt_tokens(request)
            raise AttemptError(
                "context_overflow", f"the server read {builder.usage.input_tokens:,} of about {sent_tokens:,} tokens"
            )

    def get_price_record(self) -> prices.PriceRecord:
        if self._price_record is None or self._price_record.is_expired:
            self._price_record = prices.get_price_record(self.endpoint.model)
        return self._price_record

    def _build_metrics(
        self, request: ModelRequest, builder: ReplyBuilder, stop: StopReason, started_at: float
    ) -> RequestMetrics:
        seconds, model, price_record = time.monotonic() - started_at, self.endpoint.model, self.get_price_record()
        usage = _resolve_usage(request, builder, stop)
        rates = price_record.select_rates(usage.input_tokens)
        cost = builder.reported_cost_usd
        return RequestMetrics(
            model.provider,
            model.name,
            usage,
            cost_usd=rates.compute_cost(usage, builder.search_count) if cost is None and rates else cost,
            cache_saved_usd=rates.compute_cache_savings(usage) if rates else 0.0,
            estimated=usage != builder.usage,
            seconds=seconds,
            first_token_s=builder.first_token_at and builder.first_token_at - started_at,
            context_window=self._context_window or price_record.context_window or self._context_window_lookup.tokens,
        )


def _resolve_usage(request: ModelRequest, builder: ReplyBuilder, stop: StopReason) -> TokenUsage:
    """Return the usage that the server reported, with estimates for the counts that are missing."""
    usage = builder.usage
    if (builder.stop and usage.input_tokens) or (stop == "error" and not builder.parts):
        return usage
    return replace(
        usage,
        input_tokens=usage.input_tokens or token_estimate.estimate_prompt_tokens(request),
        output_tokens=max(usage.output_tokens, token_estimate.estimate_tokens(builder.character_count)),
    )


def _may_hold_call_markup(builder: ReplyBuilder) -> bool:
    return builder.stop == "end_turn" and not any(part.kind == "call" and part.name for part in builder.parts)


def _infer_stop_reason(builder: ReplyBuilder, parts: list[MessagePart]) -> StopReason:
    """Derive the stop reason from `parts`, because servers report "stop" with calls and "tool_calls" without."""
    if builder.stop in ("max_tokens", "refusal"):
        return builder.stop
    return "tool_use" if any(isinstance(part, ToolCall) for part in parts) else "end_turn"


def _assign_unique_call_ids(parts: list[MessagePart], request: ModelRequest) -> Iterator[MessagePart]:
    replies = (message for message in request.messages if type(message) is AssistantMessage)
    used_ids = {"", *(part.id for reply in replies for part in reply.parts if type(part) is ToolCall)}
    for part in parts:
        if isinstance(part, ToolCall):
            part = replace(part, id=f"call_{generate_id()}") if part.id in used_ids else part
            used_ids.add(part.id)
        yield part
