"""How often a failed request is sent again, and after what delay."""

import random

from workbench.providers.errors import AttemptError, ErrorKind

# The attempts for a rate limit or an overloaded server. The delays between them add up to about 90 s and 5 minutes.
UNATTENDED_MAX_ATTEMPTS, INTERACTIVE_MAX_ATTEMPTS = 9, 16
INITIAL_RETRY_DELAY_S = 0.5
_MAX_BACKOFF_FACTOR = 60
_MAX_RETRY_AFTER_S = 120
_MAX_ATTEMPTS_FOR_STATUS_500 = 5  # the request itself often causes it
_MAX_ATTEMPTS_BY_KIND: dict[ErrorKind, int] = {
    "interrupted": 3,
    "unreachable": 3,
    "proxy": 3,
    "invalid_call": 3,
    "stalled": 2,
}


def count_allowed_attempts(error: AttemptError, max_attempts: int) -> int:
    """Return the number of attempts, at most `max_attempts`, for a request that fails with `error`."""
    if (error.retry_after_s or 0) > _MAX_RETRY_AFTER_S:
        return 1
    if error.kind in ("rate_limit", "overloaded"):
        return min(max_attempts, _MAX_ATTEMPTS_FOR_STATUS_500) if error.status == 500 else max_attempts
    return min(max_attempts, _MAX_ATTEMPTS_BY_KIND.get(error.kind, 1))


def compute_backoff_s(attempt: int) -> float:
    """Return the delay after the failed attempt number `attempt`, which counts from 1."""
    factor: int = min(2 ** (attempt - 1), _MAX_BACKOFF_FACTOR)
    return INITIAL_RETRY_DELAY_S * factor * random.uniform(0.8, 1.2)
