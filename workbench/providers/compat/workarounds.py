"""Disables the features that a server rejects, for all later requests to it."""

import re
from copy import replace
from typing import Any, get_args

from workbench.core.events import AGENT_PURPOSE, EventEmitter, Notice
from workbench.core.request import ModelRequest
from workbench.core.text import truncate_line
from workbench.providers.backend import ModelBackend
from workbench.providers.caching.features import CACHE_OPTIONS, CONFIGURATION_UPDATES
from workbench.providers.compat.claude import BINDING_FEATURE
from workbench.providers.compat.tool_formats import GRAMMAR_FEATURE, STRICT_FEATURE
from workbench.providers.endpoint import ModelEndpoint
from workbench.providers.errors import AttemptError
from workbench.providers.vendors import ReasoningEffort

_BETA_ERROR_PATTERN = r"invalid beta|(unsupported|unknown) (anthropic.)?beta"  # it does not name the beta
_OPTIONAL_FIELD_PATTERNS = {
    "stream_options": "stream_options",
    "parallel_tool_calls": "parallel_tool_calls",
    "prompt_cache_key": "prompt_cache_key",
    "tool_choice": "tool_choice",
    "store": r"\bstore\b",
    "reasoning.summary": "reasoning.summar",
    "include": "encrypted content is not supported",
    "eager_input_streaming": f"eager_input_streaming|fine-grained-tool|{_BETA_ERROR_PATTERN}",
    STRICT_FEATURE: r"\bstrict\b|invalid schema for function|schema is too complex|grammar is too large",
    GRAMMAR_FEATURE: r"['\"]custom['\"]|custom tool|\blark\b|tools\[\d+\]\.(type|format)",
    BINDING_FEATURE: rf"block_binding|thinking-binding|{_BETA_ERROR_PATTERN}",
    CACHE_OPTIONS: r"prompt_cache_(options|breakpoint)|cache_control.{0,30}ttl",
    CONFIGURATION_UPDATES: (
        r"configuration_update|additional_tools|tool_(addition|removal)|defer_loading|inline-tools|mid-conversation"
        r"|messages\.\d+\.output_config|role.{1,3}system|" + _BETA_ERROR_PATTERN
    ),
}
_STREAMING_ERROR_PATTERN = re.compile(
    r"stream.{0,40}(not (supported|available|allowed)|unsupported)|(support|verified to) stream"
)
_EFFORT_ERROR_PATTERN = re.compile(
    "effort|not support thinking|think(ing)? (value|level)|only works in think|reasoning is mand"
)
_EFFORT_LEVELS: tuple[str, ...] = get_args(ReasoningEffort)
_IMAGE_ERROR_PATTERN = re.compile(
    r"image|\bvision\b|multi.?modal|content.{0,20}must be a string|(request|entity|payload).too.large|maximum size|413$"
)


def disable_unsupported_search(backend: ModelBackend, request: ModelRequest, emit: EventEmitter) -> None:
    endpoint = backend.endpoint
    if endpoint.model.web_search and not endpoint.search_tool_type and request.purpose == AGENT_PURPOSE:
        if not any(tool.name == "web_search" for tool in request.tools):
            emit(Notice(f"{endpoint.model.spec} has no web search of its own. Set search_engine to give it one."))
        _update_model_settings(backend, endpoint, web_search=False)


def drop_rejected_images(error: AttemptError, backend: ModelBackend, request: ModelRequest, emit: EventEmitter) -> bool:
    """Exclude the images of `request` if `error` rejects one, and return whether to retry.

    This matches the error text, because servers reject images with status 400, 404, 413 or 500.
    """
    model = backend.endpoint.model
    error_text = re.sub(rf"\b{re.escape(model.name.lower())}\b", "", error.detail.lower())
    if error.kind in ("auth", "quota", "rate_limit") or not (
        _IMAGE_ERROR_PATTERN.search(error_text) and backend.exclude_images(request)
    ):
        return False
    emit(
        Notice(
            f"{model.spec} refused an image ({truncate_line(error.detail, 160)}), so the image was omitted.", "warning"
        )
    )
    return True


def apply_workaround(
    error: AttemptError, backend: ModelBackend, failed_endpoint: ModelEndpoint, emit: EventEmitter
) -> bool:
    """Disable the feature of `failed_endpoint` that `error` rejects, and return whether to retry immediately."""
    model, error_text = failed_endpoint.model, error.detail.lower()
    rejected_fields = [name for name, pattern in _OPTIONAL_FIELD_PATTERNS.items() if re.search(pattern, error_text)]
    if error.kind == "no_tools" and model.tool_mode != "text":
        emit(Notice(f"{model.spec} has no native tool calls, so it will mark them in its text."))
        _update_model_settings(backend, failed_endpoint, tool_mode="text")
    elif error.kind != "bad_request":
        return False
    elif new_fields := set(rejected_fields).difference(failed_endpoint.quirks.rejects):
        _update_model_settings(backend, _add_rejected_fields(failed_endpoint, *new_fields))
    elif model.effort and _EFFORT_ERROR_PATTERN.search(error_text):
        failed_endpoint = _add_rejected_fields(failed_endpoint, model.effort)
        nearest = _find_nearest_effort(model.effort, error_text, failed_endpoint.quirks.rejects)
        replacement = repr(nearest) if nearest else "its default"
        emit(Notice(f"{model.spec} does not take the effort {model.effort!r}, so it will use {replacement}."))
        _update_model_settings(backend, failed_endpoint, effort=nearest)
    elif model.stream and _STREAMING_ERROR_PATTERN.search(error_text):
        emit(Notice(f"{model.spec} cannot stream, so each reply will appear when it is complete."))
        _update_model_settings(backend, failed_endpoint, stream=False)
    else:
        return False
    return True


def _find_nearest_effort(effort: str, error_text: str, rejected_levels: tuple[str, ...]) -> str | None:
    """Return the level closest to `effort` that is not in `rejected_levels`, or None if there is none.

    The candidates are the other levels that `error_text` names or, failing that, those from `effort` to "medium".
    """
    get_rank, medium_rank = _EFFORT_LEVELS.index, _EFFORT_LEVELS.index("medium")
    named_levels = set(re.findall(r"\w+", error_text)).intersection(_EFFORT_LEVELS)
    low, high = sorted((get_rank(effort), medium_rank))
    levels_toward_medium = _EFFORT_LEVELS[low : high + 1] if named_levels or effort == "none" else ()
    candidates = set(named_levels - {effort} or levels_toward_medium).difference(rejected_levels)
    return min(
        candidates,
        key=lambda level: (abs(get_rank(level) - get_rank(effort)), abs(get_rank(level) - medium_rank), level),
        default=None,
    )


def _add_rejected_fields(endpoint: ModelEndpoint, *names: str) -> ModelEndpoint:
    return replace(endpoint, quirks=replace(endpoint.quirks, rejects=(*endpoint.quirks.rejects, *names)))


def _update_model_settings(backend: ModelBackend, endpoint: ModelEndpoint, **settings: Any) -> None:
    backend.set_endpoint(replace(endpoint, model=replace(endpoint.model, **settings)))
