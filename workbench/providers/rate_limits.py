"""Shares the wait after a rate limit among all clients of this process, so that they do not prolong it."""

import time

from workbench.core.cancellation import CancelToken
from workbench.core.events import EventEmitter, Notice
from workbench.providers.model import Model

_retry_times: dict[tuple[str, str, str, str], float] = {}  # on the monotonic clock


def record_rate_limit(model: Model, delay_s: float) -> None:
    """Make new requests to `model` wait for at least `delay_s`."""
    key = _get_limit_key(model)
    _retry_times[key] = max(_retry_times.get(key, 0.0), time.monotonic() + delay_s)


def wait_for_rate_limit(model: Model, emit: EventEmitter, cancel: CancelToken) -> None:
    """Sleep for the rest of the delay that another request to `model` has recorded, if there is any."""
    if (delay_s := _retry_times.get(_get_limit_key(model), 0.0) - time.monotonic()) > 0:
        if delay_s >= 1:
            emit(Notice(f"Another request reached the rate limit of {model.spec}. Waiting {delay_s:.0f}s.", "warning"))
        cancel.sleep(delay_s)


def _get_limit_key(model: Model) -> tuple[str, str, str, str]:
    """Return the scope of a provider's rate limit: one model, for one API key."""
    return model.provider, model.url, model.name, model.api_token
