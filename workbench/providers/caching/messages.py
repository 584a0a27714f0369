"""Prompt caching in Anthropic Messages requests."""

from collections.abc import Callable, Sequence, Sized
from functools import partial

lazy from anthropic.types.beta import BetaToolParam

from workbench.core.events import AGENT_PURPOSE
from workbench.core.messages import Json, Message
from workbench.core.request import CachePlan, ModelRequest
from workbench.providers.caching.boundary import find_boundary_index
from workbench.providers.caching.configuration import Configuration, ConfigurationChange, ConfigurationHistory
from workbench.providers.caching.features import CacheFeatures

_TOOL_UPDATES_BETA = "inline-tools-2026-09-15"
_EFFORT_UPDATES_BETA = "mid-conversation-output-config-2026-07-01"
# The API extends its own prompt once any tool is deferred or added later. This tool, which the model never sees,
# makes that happen in the first request, so that the first real change keeps the prefix.
_DEFERRED_TOOL: BetaToolParam = {"name": "reserved", "input_schema": {"type": "object"}, "defer_loading": True}


def add_breakpoints(body: Json, plan: CachePlan, features: CacheFeatures) -> None:
    """Mark the end of the system prompt, of the masked history, of the previous request and of this one."""
    long_ttl = {"ttl": "1h"} if features.long_lifetime_s else {}
    stable_ttl, recent_ttl = (long_ttl if is_long else {} for is_long in (plan.keeps_prefix, plan.keeps_all))
    turns = body["messages"]
    if "system" in body:
        body["system"] = _mark_last_block(body["system"], stable_ttl)
    ttl_by_index = dict.fromkeys(range(len(turns))[-3::2], recent_ttl)
    if boundary := find_boundary_index(turns, plan, lambda turn: (b.get("tool_use_id") for b in turn["content"])):
        ttl_by_index[boundary] = stable_ttl
    for index, ttl in ttl_by_index.items():
        turns[index] = turns[index] | {"content": _mark_last_block(turns[index]["content"], ttl)}


def apply_updates(
    body: Json, request: ModelRequest, features: CacheFeatures, encode: Callable[[Sequence[Message]], Sized]
) -> ConfigurationHistory:
    """Restore the initial tools and effort in `body`, and insert each later change as a system message."""
    current = Configuration.from_definitions(body.get("tools", ()), (body.get("output_config") or {}).get("effort"))
    takes_updates = features.updates_tools and request.purpose == AGENT_PURPOSE
    history = ConfigurationHistory(
        request.messages, current, partial(_encode_change, features) if takes_updates else None
    )
    if takes_updates and history.initial.tools:
        body["tools"] = [*history.initial.tools.values(), *[_DEFERRED_TOOL] * features.reserves_deferred_tool]
    body["output_config"] = {"effort": history.initial.effort} if history.initial.effort else None
    history.insert_updates(body["messages"], encode)
    return history


def list_update_betas(features: CacheFeatures) -> list[str]:
    return [_TOOL_UPDATES_BETA] * features.updates_tools + [_EFFORT_UPDATES_BETA] * features.updates_effort


def _mark_last_block(blocks: list[Json], ttl: Json) -> list[Json]:
    return [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral", **ttl}}]


def _encode_change(features: CacheFeatures, change: ConfigurationChange) -> list[Json] | None:
    if change.effort and not features.updates_effort:
        return None
    removals = [
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": tool["name"]}}
        for tool in change.removed_tools
    ]
    additions = [
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}
        for tool in (*change.added_tools, *change.redefined_tools)
    ]
    effort_fields = {"output_config": {"effort": change.effort}} if change.effort else {}
    return [{"role": "system", "content": [*removals, *additions], **effort_fields}]
