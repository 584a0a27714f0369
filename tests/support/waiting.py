"""The one way for a test to poll, always with a timeout."""

import asyncio
import os
import time

TIMEOUT_S = float(os.environ.get("OMD_TEST_TIMEOUT_S", 60))
_MIN_INTERVAL_S, _MAX_INTERVAL_S = 0.01, 0.05


def _poll(condition, timeout_s, describe_state):
    """Yield growing intervals, because a condition that renders the screen takes CPU time from the awaited work."""
    deadline, interval_s = time.monotonic() + timeout_s, _MIN_INTERVAL_S
    while not condition():
        assert time.monotonic() < deadline, f"Timed out after {timeout_s:g} s.\n{describe_state()}"
        yield interval_s
        interval_s = min(interval_s * 1.3, _MAX_INTERVAL_S)


def wait_until(condition, timeout_s=TIMEOUT_S, describe_state=str, sleep=time.sleep):
    """Block until `condition()` is true. On a timeout, fail with the text that `describe_state()` returns."""
    for interval_s in _poll(condition, timeout_s, describe_state):
        sleep(interval_s)


async def wait_until_async(condition, timeout_s=TIMEOUT_S, describe_state=str):
    """Wait like `wait_until`, while the event loop keeps running."""
    for interval_s in _poll(condition, timeout_s, describe_state):
        await asyncio.sleep(interval_s)
