"""Parses the token counts and costs that providers report."""

from collections.abc import Iterable, Sequence
from typing import Any

from workbench.core.messages import Json
from workbench.core.usage import TokenUsage
from workbench.providers.reply_builder import ReplyBuilder

_TICKS_PER_USD = 10**10
_MAX_TOKEN_COUNT = 10**15
# Vendors use any of these names, in the usage object or in its input details.
_CACHE_READ_FIELDS = ("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_CACHE_WRITE_FIELDS = ("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens")


def read_count(counts: Json | None, name: str) -> int:
    value = (counts or {}).get(name)
    return int(value) if isinstance(value, int | float) and 0 < value < _MAX_TOKEN_COUNT else 0


def _read_first_count(sources: Iterable[Json | None], names: Sequence[str]) -> int:
    return next(filter(None, (read_count(counts, name) for counts in sources for name in names)), 0)


def read_openai_usage(usage: Json, builder: ReplyBuilder, input_prefix: str, output_prefix: str) -> None:
    """Store `usage` in `builder`, replacing earlier counts, because they are running totals.

    `input_prefix` and `output_prefix` select the field names of Chat Completions or of Responses.
    """
    details = usage.get(f"{input_prefix}_tokens_details") or usage.get(f"{input_prefix}_token_details")
    input_tokens, output_tokens = (
        read_count(usage, f"{input_prefix}_tokens"),
        read_count(usage, f"{output_prefix}_tokens"),
    )
    unlisted_tokens = (
        max(0, read_count(usage, "total_tokens") - input_tokens - output_tokens) if input_tokens else 0
    )  # Gemini's reasoning
    builder.usage = TokenUsage(
        input_tokens=input_tokens or builder.usage.input_tokens,
        cache_read_tokens=_read_first_count((details, usage), _CACHE_READ_FIELDS),
        cache_write_tokens=_read_first_count((details, usage), _CACHE_WRITE_FIELDS),
        output_tokens=output_tokens + unlisted_tokens or builder.usage.output_tokens,
        reasoning_tokens=read_count(usage.get(f"{output_prefix}_tokens_details"), "reasoning_tokens")
        or unlisted_tokens,
        long_cache_write_tokens=read_count((details or {}).get("cache_write_tokens_details"), "ttl_12h_tokens"),
    )
    if (cost := _parse_reported_cost(usage)) is not None:
        builder.reported_cost_usd = cost


def _parse_reported_cost(usage: Json) -> float | None:
    if "cost_in_usd_ticks" in usage:
        return read_count(usage, "cost_in_usd_ticks") / _TICKS_PER_USD
    cost: Any = usage.get("cost")
    cost = cost.get("total_cost") if isinstance(cost, dict) else cost
    if not isinstance(cost, int | float) or not 0 <= cost < float("inf"):
        return None
    # With the user's own upstream key, OpenRouter's figure is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return float(cost + (upstream or 0))
