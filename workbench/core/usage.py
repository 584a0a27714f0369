"""The token usage and cost of one model request."""

from typing import Self

from msgspec import Struct
from msgspec.structs import astuple


class TokenUsage(Struct, frozen=True, omit_defaults=True):
    input_tokens: int = 0  # the whole prompt, including cache reads and writes
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0  # including reasoning tokens
    reasoning_tokens: int = 0
    long_cache_write_tokens: int = 0  # the part of `cache_write_tokens` that has the vendor's longer lifetime

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class RequestMetrics(Struct, frozen=True, omit_defaults=True):
    """The usage, cost and timing of one request. The cost is final: later price changes do not affect it."""

    provider: str
    model: str
    usage: TokenUsage = TokenUsage()
    cost_usd: float | None = None  # None is unknown; 0 is free
    cache_saved_usd: float = 0.0
    estimated: bool = False  # the provider sent no counts, as when a stream is cancelled
    seconds: float = 0.0
    first_token_s: float | None = None
    context_window: int | None = None
