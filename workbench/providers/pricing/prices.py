"""Looks up token prices and computes costs. Rates are cached on disk, because genai-prices is slow to load."""

import importlib.util
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct
lazy from genai_prices.data import providers
lazy from genai_prices.data_snapshot import get_snapshot

from workbench.core.request import CostEstimate, ModelRequest
from workbench.core.usage import TokenUsage
from workbench.providers.model import Model, Price
from workbench.providers.pricing.token_estimate import estimate_prompt_tokens
from workbench.providers.vendors import VendorSpec
lazy from workbench.system.disk_cache import load_cached

DEFAULT_OUTPUT_TOKENS = 32_000
DEFAULT_CONTEXT_WINDOW = 1_000_000
_PROMPT_MARGIN = 2  # `estimate_prompt_tokens` undercounts dense text
_LONG_CACHE_WRITE_FACTOR = 2  # times the input price, for Anthropic's 1 hour and OpenAI's 12 hours
_MILLION = 1_000_000


class TokenRates(Struct, frozen=True):
    """US dollars per million tokens. They apply to the whole of a request with more than `above` input tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    per_search: float = 0.0
    above: int = -1

    @property
    def long_cache_write(self) -> float:
        return _LONG_CACHE_WRITE_FACTOR * self.input

    def compute_cost(self, usage: TokenUsage, search_count: int = 0) -> float:
        return (
            self._compute_prompt_cost(usage) + usage.output_tokens * self.output
        ) / _MILLION + search_count * self.per_search

    def compute_cache_savings(self, usage: TokenUsage) -> float:
        """Return the US dollars that caching saved for `usage`; negative if writes cost more than reads saved."""
        return (usage.input_tokens * self.input - self._compute_prompt_cost(usage)) / _MILLION

    def _compute_prompt_cost(self, usage: TokenUsage) -> float:
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        uncached = max(0, usage.input_tokens - read - written)
        surcharge = usage.long_cache_write_tokens * (self.long_cache_write - self.cache_write)
        return uncached * self.input + read * self.cache_read + written * self.cache_write + surcharge


class PriceRecord(Struct, frozen=True):
    tiers: tuple[TokenRates, ...] = ()  # empty if the price is unknown
    context_window: int | None = None
    expires_at: float | None = None  # some prices depend on the date or the hour

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()

    @property
    def base_tier_tokens(self) -> int | None:
        """The largest input that is billed at the lowest rates, or None if there is only one tier."""
        return self.tiers[1].above if self.tiers[1:] else None

    def select_rates(self, input_tokens: int = 0) -> TokenRates | None:
        return next((tier for tier in reversed(self.tiers) if input_tokens > tier.above), None)


FREE_PRICE_RECORD = PriceRecord((TokenRates(0, 0, 0, 0),))


def get_price_record(model: Model) -> PriceRecord:
    """Return the prices and context window of `model`. Configured values override published ones."""
    published = (
        PriceRecord() if model.price and model.context_window else _load_cached_price_record(model.vendor, model.name)
    )
    tiers = (_build_flat_rates(model.price),) if model.price else published.tiers
    return PriceRecord(tiers, model.context_window or published.context_window, published.expires_at)


def estimate_cost(request: ModelRequest, model: Model) -> CostEstimate:
    """Return a deliberately high estimate of the cost of `request`, for a budget to reserve."""
    prices = get_price_record(model)
    if not prices.tiers:
        return CostEstimate(model.spec, request.purpose, None)
    output_tokens = model.max_output_tokens or DEFAULT_OUTPUT_TOKENS
    context_window = prices.context_window or DEFAULT_CONTEXT_WINDOW
    return CostEstimate(
        model.spec,
        request.purpose,
        _compute_uncached_cost(prices, request, _PROMPT_MARGIN * estimate_prompt_tokens(request), output_tokens),
        maximum_usd=_compute_uncached_cost(prices, request, context_window, model.max_output_tokens or context_window),
    )


def _compute_uncached_cost(prices: PriceRecord, request: ModelRequest, input_tokens: int, output_tokens: int) -> float:
    rates = prices.select_rates(input_tokens)
    assert rates
    cache_write_tokens = input_tokens if rates.cache_write > rates.input else 0
    long_tokens = cache_write_tokens if request.cache_plan.keeps_prefix else 0
    return rates.compute_cost(
        TokenUsage(input_tokens, 0, cache_write_tokens, output_tokens, long_cache_write_tokens=long_tokens)
    )


def _build_flat_rates(price: Price) -> TokenRates:
    read, write = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
    return TokenRates(price.input, price.output, read, write)


def load_published_prices(price_list: str) -> dict[str, PriceRecord]:
    models = (model for provider in providers if provider.id == price_list for model in provider.models)
    # "regional." marks a Bedrock price, and is no part of the name that is sent.
    return {model.id.removeprefix("regional."): _build_price_record(model) for model in models if not model.deprecated}


def find_price_record(vendor: VendorSpec, name: str) -> PriceRecord:
    if _can_have_published_price(vendor, name):
        name = vendor.price_aliases.get(name, name)
        for reference in (name, name.rpartition("/")[2]):  # Vertex puts the publisher first
            with suppress(LookupError):
                return _build_price_record(
                    get_snapshot().find_provider_model(reference, None, vendor.price_list, None)[1]
                )
    return FREE_PRICE_RECORD if vendor.local else PriceRecord()


def _can_have_published_price(vendor: VendorSpec, name: str) -> bool:
    return bool(vendor.price_list and re.search(vendor.priced_models, name, re.IGNORECASE))


def _load_cached_price_record(vendor: VendorSpec, name: str) -> PriceRecord:
    if not _can_have_published_price(vendor, name):
        return find_price_record(vendor, name)
    package = importlib.util.find_spec("genai_prices")
    assert package and package.origin
    data_stat = Path(package.origin).with_name("data.py").stat()  # identifies the release faster than package metadata
    key = (vendor.price_list, vendor.price_aliases.get(name, name), data_stat.st_size, data_stat.st_mtime_ns)
    return load_cached(
        "prices", key, PriceRecord, lambda: find_price_record(vendor, name), lambda record: record.is_expired
    )


def _build_price_record(model: Any) -> PriceRecord:
    prices = model.get_prices(datetime.now(UTC))
    published_prices = {
        unit: getattr(prices, f"{unit}_mtok", None) for unit in ("input", "output", "cache_read", "cache_write")
    }
    if published_prices["input"] is None or published_prices["output"] is None:
        return PriceRecord((), model.context_window)
    per_token = {
        unit: published_prices["input"] if price is None else price for unit, price in published_prices.items()
    }
    per_search = float(getattr(prices, "web_searches_kcount", None) or 0) / 1000
    thresholds = sorted({-1, *(tier.start for price in per_token.values() for tier in getattr(price, "tiers", ()))})
    rates = tuple(
        TokenRates(
            **{unit: _get_tier_rate(price, start) for unit, price in per_token.items()},
            per_search=per_search,
            above=start,
        )
        for start in thresholds
    )
    return PriceRecord(rates, model.context_window, _compute_expiry_time(model.prices))


def _get_tier_rate(price: Any, threshold_tokens: int) -> float:
    applicable_rates = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= threshold_tokens]
    return float(applicable_rates[-1] if applicable_rates else getattr(price, "base", price))


def _compute_expiry_time(prices: Any) -> float | None:
    if not isinstance(prices, list):
        return None
    period_s = 1800 if any(hasattr(price.constraint, "start_time") for price in prices) else 86400
    return (time.time() // period_s + 1) * period_s
