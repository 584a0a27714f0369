"""Changes the protocol, the message roles or the output limit for a server that rejects them."""

import re
from copy import replace
from typing import Any

from workbench.core.events import EventEmitter, Notice
from workbench.core.request import ModelRequest
from workbench.providers.backend import ModelBackend
from workbench.providers.endpoint import ModelEndpoint, locate
from workbench.providers.errors import AttemptError

_RESPONSES_ONLY_PATTERN = re.compile(r"v1/responses|responses api|not accessible via the /chat/completions")
_STALE_REASONING_PATTERN = re.compile(r"signature|encrypted.content|thinking.{0,30}block", re.IGNORECASE)
_OUTPUT_LIMIT_PATTERN = re.compile(r"max_(new_|completion_|output_)?tokens", re.IGNORECASE)
_TOKEN_RATE_PATTERN = re.compile(r"Limit (\d+), Requested (\d+)")
_MIN_OUTPUT_TOKENS = 2000


def adapt_endpoint(error: AttemptError, backend: ModelBackend, endpoint: ModelEndpoint, emit: EventEmitter) -> bool:
    """Replace `endpoint`, which failed with `error`, for all later requests. Return whether to retry immediately."""
    model, error_text = endpoint.model, error.detail.lower()
    default_limit = None if model.max_output_tokens else endpoint.quirks.default_max_output_tokens
    if endpoint.wire == "chat" and not model.wire and _RESPONSES_ONLY_PATTERN.search(error_text):
        emit(Notice(f"{model.spec} needs the Responses protocol, so it will be used."))
        backend.set_endpoint(locate(replace(model, wire="responses")))
    elif error.kind == "role_order":
        return _adapt_message_roles(error_text, backend, endpoint, emit)
    elif "use 'max_completion_tokens'" in error_text and not endpoint.quirks.max_completion_tokens:
        _update_quirks(backend, endpoint, max_completion_tokens=True)
    elif default_limit and (lower_limit := _find_lower_output_limit(error, default_limit)):
        _update_quirks(backend, endpoint, default_max_output_tokens=lower_limit)
    elif error.kind == "bad_request" and endpoint.search_tool_type and re.search("web.search", error_text):
        backend.set_endpoint(replace(endpoint, model=replace(model, web_search=False)))
        emit(Notice(f"{model.spec} has no web search of its own."))
    else:
        return False
    return True


def drop_stale_reasoning(error: AttemptError, backend: ModelBackend, request: ModelRequest) -> bool:
    """Exclude the signed reasoning in `request` that `error` rejects, and return whether to retry."""
    if error.kind != "bad_request" or not _STALE_REASONING_PATTERN.search(error.detail):
        return False
    return backend.stale_reasoning.exclude_replies(error.detail, backend.repair_history(request))


def _adapt_message_roles(error_text: str, backend: ModelBackend, endpoint: ModelEndpoint, emit: EventEmitter) -> bool:
    """Take the next step toward a history of strictly alternating user and assistant messages, if any is left."""
    rejects_system_role = bool(re.search("system role|support .system", error_text))
    if not (rejects_system_role or endpoint.quirks.no_user_after_tool):
        _update_quirks(backend, endpoint, no_user_after_tool=True)
    elif not rejects_system_role and endpoint.model.tool_mode != "text":
        emit(Notice(f"{endpoint.model.spec} takes no tool messages, so it will mark its calls in its text."))
        backend.set_endpoint(replace(endpoint, model=replace(endpoint.model, tool_mode="text")))
    elif not endpoint.quirks.no_system_role:
        _update_quirks(backend, endpoint, no_system_role=True)
    else:
        return False
    return True


def _update_quirks(backend: ModelBackend, endpoint: ModelEndpoint, **quirks: Any) -> None:
    backend.set_endpoint(replace(endpoint, quirks=replace(endpoint.quirks, **quirks)))


def _find_lower_output_limit(error: AttemptError, output_tokens: int) -> int | None:
    """Return the limit to send instead of `output_tokens`, or None if a lower limit cannot resolve `error`."""
    if error.kind not in ("bad_request", "context_overflow"):
        return None
    if rate := _TOKEN_RATE_PATTERN.search(error.detail):  # Groq counts the output limit against the tokens per minute
        prompt_tokens = int(rate[2]) - output_tokens
        lower_limit = (int(rate[1]) - prompt_tokens) // 2 if prompt_tokens > 0 else 0  # the rest lets the prompt grow
    else:
        lower_limit = output_tokens // 2 if _OUTPUT_LIMIT_PATTERN.search(error.detail) else 0
    return lower_limit if _MIN_OUTPUT_TOKENS <= lower_limit < output_tokens else None
