"""The features of each Claude generation, for all protocols that serve Claude."""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from workbench.providers.vendors import ReasoningEffort

if TYPE_CHECKING:
    from anthropic.types import beta

    class ThinkingFields(TypedDict, total=False):
        thinking: beta.BetaThinkingConfigParam
        output_config: beta.BetaOutputConfigParam


ModelGeneration = tuple[int, int]

API_VERSION = "2026-10-21"
EAGER_STREAMING_SINCE = (4, 5)  # without eager streaming, nothing arrives until a call's arguments are complete
ADAPTIVE_THINKING_SINCE = (4, 6)
DEFAULT_THINKING_SINCE = (5, 0)
THINKING_BINDING_SINCE = (5, 5)  # thinking is bound to the preceding history, and no tool call can be forced
BINDING_FEATURE = "block_binding"  # in a vendor's `rejects`, this turns the feature off
_THINKING_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}


def parse_generation(name: str) -> ModelGeneration:
    """Return the (major, minor) generation of the Claude model `name`, or (0, 0) for any other model."""
    match = re.search(r"claude-([a-z]+)-(\d+)(?:[-.](\d\d?)(?!\d))?", name)
    if not match:
        return 0, 0
    generation = int(match[2]), int(match[3] or 0)
    is_newer_family = match[1] in ("fable", "mythos") and generation >= (5, 1)
    return max(generation, THINKING_BINDING_SINCE) if is_newer_family else generation


def get_max_output_tokens(name: str) -> int | None:
    """Return an output limit that fits thinking and a large edit, or None if model `name` may not allow it."""
    return 64_000 if parse_generation(name) >= (4, 5) else None


def build_thinking_fields(
    name: str, effort: ReasoningEffort | None, max_tokens: int, rejects: Collection[str]
) -> ThinkingFields:
    """Return the request fields that make the model `name` think at `effort`, within `max_tokens` of output."""
    generation = parse_generation(name)
    if generation < ADAPTIVE_THINKING_SINCE:
        budget = min(_THINKING_BUDGETS.get(effort or "", 0), max_tokens // 2)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1024 else {}
    if effort == "none" and generation < DEFAULT_THINKING_SINCE:
        return {}
    thinking: beta.BetaThinkingConfigAdaptiveParam = {"type": "adaptive", "display": "summarized"}
    if generation >= THINKING_BINDING_SINCE and BINDING_FEATURE not in rejects:
        thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    if effort:
        return {"thinking": thinking, "output_config": {"effort": normalize_effort(effort)}}
    return {"thinking": thinking}


def can_stream_eagerly(name: str, rejects: Collection[str]) -> bool:
    return parse_generation(name) >= EAGER_STREAMING_SINCE and "eager_input_streaming" not in rejects


def list_thinking_betas(fields: Mapping[str, Any]) -> list[str]:
    """Return the betas that the thinking settings in the request `fields` require."""
    return [_THINKING_BINDING_BETA] if "block_binding" in fields.get("thinking", {}) else []


def normalize_effort(effort: ReasoningEffort) -> Literal["low", "medium", "high", "xhigh", "max"]:
    return "low" if effort in ("none", "minimal") else effort
