"""Observes the pauses between a conversation's requests, and chooses the cache lifetime that costs least."""

from collections import deque
from typing import NamedTuple

from workbench.core.events import RequestFinished
lazy from workbench.providers.caching.features import CacheFeatures
lazy from workbench.providers.pricing.prices import TokenRates

_MIN_PAUSE_S = 300  # the shortest lifetime of any vendor
_MAX_PAUSE_COUNT = 100


class _Pause(NamedTuple):
    seconds: float
    token_count: int  # the prompt tokens of the next request


class CacheUsage:
    """The timing and cache writes of the requests in one history."""

    def __init__(self) -> None:
        self._last_request_at: float | None = None
        self._was_long_lived = False
        self._pauses: deque[_Pause] = deque(maxlen=_MAX_PAUSE_COUNT)
        self._written_tokens = 0  # without the writes after a pause, which a long lifetime avoids

    def record_request(self, finished: RequestFinished) -> None:
        usage, started_at = finished.meter.usage, finished.at - finished.meter.seconds
        if (pause_s := self._get_idle_s(started_at)) > _MIN_PAUSE_S:
            self._pauses.append(_Pause(pause_s, usage.input_tokens))
        else:
            self._written_tokens += usage.cache_write_tokens
        self._last_request_at = started_at
        if usage.cache_write_tokens:
            self._was_long_lived = usage.long_cache_write_tokens == usage.cache_write_tokens

    def is_expired(self, features: CacheFeatures, now: float) -> bool:
        """Return whether the lifetime of the last request's cache entry has passed at the time `now`."""
        lifetime_s = features.long_lifetime_s if self._was_long_lived else features.lifetime_s
        return lifetime_s is not None and self._get_idle_s(now) > lifetime_s

    def list_bridged_pauses(self, features: CacheFeatures, now: float, token_count: int) -> list[int]:
        """Return the prompt size after each pause that only the long lifetime outlasts.

        The pause that ends at the time `now`, before a request of `token_count` tokens, is included.
        """
        if not (features.lifetime_s and features.long_lifetime_s):
            return []
        pauses = (*self._pauses, _Pause(self._get_idle_s(now), token_count))
        return [tokens for seconds, tokens in pauses if features.lifetime_s < seconds <= features.long_lifetime_s]

    def is_long_lifetime_cheaper(self, bridged_tokens: int, rates: TokenRates) -> bool:
        """Return whether reading `bridged_tokens` from the cache would have saved the surcharge on all writes."""
        savings = bridged_tokens * (rates.cache_write - rates.cache_read)
        return savings > self._written_tokens * (rates.long_cache_write - rates.cache_write)

    def _get_idle_s(self, now: float) -> float:
        return 0.0 if self._last_request_at is None else now - self._last_request_at
