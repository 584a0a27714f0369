"""The time limits of one response."""

import time

from workbench.core.messages import Json
from workbench.providers.errors import AttemptError

KEEPALIVE_TIMEOUT_FACTOR = 6


class StallTimer:
    """Expires after `idle_timeout_s` without an event, or `KEEPALIVE_TIMEOUT_FACTOR` times that without content.

    With `ignores_empty_deltas`, a Chat Completions chunk without content does not count as an event.
    """

    def __init__(self, idle_timeout_s: float, ignores_empty_deltas: bool = False) -> None:
        self._idle_timeout_s = idle_timeout_s
        self._content_timeout_s = idle_timeout_s * KEEPALIVE_TIMEOUT_FACTOR
        self._ignores_empty_deltas = ignores_empty_deltas
        self.restart()

    def restart(self) -> None:
        """Restart both limits, when a request is sent or content arrives."""
        self._last_event_at = self._last_content_at = time.monotonic()

    def record_event(self, event: Json) -> None:
        if not (self._ignores_empty_deltas and "choices" in event):
            self._last_event_at = time.monotonic()

    @property
    def remaining_s(self) -> float:
        deadline = min(self._last_event_at + self._idle_timeout_s, self._last_content_at + self._content_timeout_s)
        return deadline - time.monotonic()

    def detect_stall(self) -> AttemptError | None:
        if self.remaining_s > 0:
            return None
        if time.monotonic() - self._last_event_at >= self._idle_timeout_s:
            return AttemptError("stalled", f"no content for {self._idle_timeout_s:g} s")
        return AttemptError("stalled", f"only keep-alives for {self._content_timeout_s:g} s")
