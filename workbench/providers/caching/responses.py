"""Prompt caching in OpenAI Responses requests, from GPT-5.6 on."""

from collections.abc import Callable, Sequence, Sized
from functools import partial

from workbench.core.events import AGENT_PURPOSE
from workbench.core.messages import Json, Message
from workbench.core.request import CachePlan, ModelRequest
from workbench.providers.caching.boundary import find_boundary_index
from workbench.providers.caching.configuration import Configuration, ConfigurationChange, ConfigurationHistory
from workbench.providers.caching.features import CacheFeatures


def add_cache_options(body: Json, plan: CachePlan, features: CacheFeatures) -> None:
    """Set the lifetime, and mark the end of the masked history. The server marks the end of each request itself."""
    if not features.long_lifetime_s:
        return
    body["prompt_cache_options"] = {"ttl": "12h"} if plan.keeps_all else None
    items = body["input"]
    index = find_boundary_index(items, plan, lambda item: [item.get("call_id")])
    if index and items[index]["type"] != "apply_patch_call_output":  # its output is a string, with no breakpoint
        block = {"type": "input_text", "text": items[index]["output"]}  # a masked result has no images
        items[index] = items[index] | {"output": [block | {"prompt_cache_breakpoint": {"mode": "explicit"}}]}


def apply_updates(
    body: Json, request: ModelRequest, features: CacheFeatures, encode: Callable[[Sequence[Message]], Sized]
) -> ConfigurationHistory:
    """Restore the initial tools and effort in `body`, and insert each later change as an input item."""
    reasoning = dict(body["reasoning"] or {})
    current = Configuration.from_definitions(body.get("tools", ()), reasoning.pop("effort", None))
    takes_updates = features.updates_tools and request.purpose == AGENT_PURPOSE
    history = ConfigurationHistory(
        request.messages, current, partial(_encode_change, features) if takes_updates else None
    )
    if takes_updates and history.initial.tools:
        body["tools"] = list(history.initial.tools.values())
    body["reasoning"] = reasoning | ({"effort": history.initial.effort} if history.initial.effort else {}) or None
    history.insert_updates(body["input"], encode)
    return history


def _encode_change(features: CacheFeatures, change: ConfigurationChange) -> list[Json] | None:
    """Encode new tools as `additional_tools`, and the rest as a `configuration_update`, which needs GPT-6."""
    if any("name" not in tool for tool in (*change.added_tools, *change.redefined_tools, *change.removed_tools)):
        return None  # a hosted tool, such as web search
    definitions = [{"definition": tool} for tool in change.redefined_tools]
    references = [{"type": tool["type"], "name": tool["name"]} for tool in change.removed_tools]
    tool_update = {name: entries for name, entries in [("add", definitions), ("remove", references)] if entries}
    fields = {"reasoning": change.effort and {"effort": change.effort}, "tools": tool_update}
    update = {name: value for name, value in fields.items() if value}
    if update and not features.updates_effort:
        return None
    items = [{"type": "additional_tools", "role": "developer", "tools": change.added_tools}] * bool(change.added_tools)
    return items + [{"type": "configuration_update", **update}] * bool(update)
